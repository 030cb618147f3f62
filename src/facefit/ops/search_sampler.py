"""Choosing the next trial's values, which are never those of an earlier one."""

import json
import math
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from facefit.ops.search import Range, Space

_RANDOM_TRIALS, _ATTEMPTS = 8, 10


def distribution(dimension: Range | list[Any]) -> BaseDistribution:
    if isinstance(dimension, list):  # as JSON, because Optuna's choices cannot be lists
        return CategoricalDistribution([json.dumps(choice) for choice in dimension])
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, int(dimension.high), dimension.log, int(dimension.step or 1))
    return FloatDistribution(dimension.low, dimension.high, dimension.log, dimension.step)


def contains(dimension: Range | list[Any], value: Any) -> bool:
    if isinstance(dimension, list):
        return value in dimension
    if not isinstance(value, int | float) or not dimension.low <= value <= dimension.high:
        return False
    return not dimension.step or abs(math.remainder((value - dimension.low) / dimension.step, 1)) < 1e-9


def as_trial(space: Space, params: dict[str, Any], **fields: Any) -> FrozenTrial:
    """Optuna's form of a trial. A starting value may lie outside the space, and is then left out."""
    inside = [key for key in space if contains(space[key], params[key])]
    return optuna.create_trial(
        params={
            key: json.dumps(params[key]) if isinstance(space[key], list) else params[key] for key in inside
        },
        distributions={key: distribution(space[key]) for key in inside},
        **fields,
    )


def propose(
    space: Space, history: list[FrozenTrial], tried: list[dict[str, Any]], seed: int
) -> dict[str, Any]:
    """TPE's choice, on a copy of the study so that a duplicate can be dropped. `space` must have room."""
    distributions = {key: distribution(dimension) for key, dimension in space.items()}
    # Seeded by the trial's number: workers that share one seed would repeat each other.
    seed = (seed * 100_003 + len(tried)) % 2**32
    copy = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed))
    for trial in history:
        if trial.state == TrialState.FAIL:  # TPE would ignore it, and go back to values that diverge
            trial = optuna.create_trial(
                params=trial.params, distributions=trial.distributions, value=math.inf
            )
        if trial.distributions == distributions:
            copy.add_trial(trial)
    attempts = 0
    while True:
        params = {key: _value(space[key], value) for key, value in copy.ask(distributions).params.items()}
        if params not in tried:
            return params
        if (attempts := attempts + 1) == _ATTEMPTS:
            copy = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))


def _value(dimension: Range | list[Any], value: Any) -> Any:
    if isinstance(dimension, list):
        return json.loads(value)
    if isinstance(value, int):
        return value
    # Rounded, so that 0.1 + 0.2 is 0.3, and a recipe file is fit to read.
    digits = 12 if dimension.step or dimension.high - dimension.low < dimension.high / 10 else 6
    return min(max(float(f"{value:.{digits}g}"), dimension.low), dimension.high)
