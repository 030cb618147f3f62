"""One trial: the stages of a shortened recipe, in the worker's own process, with nothing written to disk."""

import math
import time
from collections.abc import Callable

import numpy as np
import torch

from facefit.data.crops import Crops
from facefit.errors import FacefitError, RecipeError
from facefit.ops.events import Progress
from facefit.ops.packaging import WEIGHTS
from facefit.ops.study import Trial
from facefit.ops.study_job import StudyPlan, schedule
from facefit.recipes.schema import StageName
from facefit.steps.context import Context, starter_is_gone
from facefit.steps.prepare import PRIORS, make_crops, make_priors
from facefit.training.callback import Callback, DivergedError
from facefit.training.stages import train_stage
from facefit.training.weights import Weights

# Percent of the schedule. Few, so that validation stays cheap, and early, so that pruning saves the most.
CHECKS = (15, 25, 40, 60)


class _Pruned(Exception):
    pass


class _Judge(Callback):
    """Asks for validation at the same shares of every trial, whatever its stages and batch size."""

    def __init__(self, trial: Trial, should_prune: Callable[[Trial], bool]) -> None:
        self.trial, self.should_prune, self.bar = trial, should_prune, Progress(trial.label)
        checks = {math.ceil(trial.planned_steps * percent / 100): percent for percent in CHECKS}
        self.checks = {step: percent for step, percent in checks.items() if step < trial.planned_steps}
        self.scores: list[float] = []
        self.loop_seconds = self._clock = 0.0

    def progress(self, step: int, steps: int) -> None:
        if step == 1:
            self.scores, self._clock = [], time.monotonic()
        self.trial.steps += 1
        self._tick()
        self.bar(self.trial.steps, self.trial.planned_steps)

    def wants_validation(self) -> bool:
        return self.trial.steps in self.checks

    def metrics(self, step: int, values: dict[str, float]) -> None:
        self._tick()
        if (nme := values.get("val_nme")) is None:
            return
        if not math.isfinite(nme):
            raise DivergedError(f"the validation NME is not a number at step {self.trial.steps}")
        self.scores.append(nme)
        self.bar.text = f"validation NME {nme:.2f}"
        if self.wants_validation():
            self.trial.curve[self.checks[self.trial.steps]] = nme
            if self.should_prune(self.trial):
                raise _Pruned

    def should_stop(self) -> bool:
        return starter_is_gone()

    def _tick(self) -> None:
        before, self._clock = self._clock, time.monotonic()
        self.loop_seconds += self._clock - before


def run_trial(plan: StudyPlan, claimed: Trial, should_prune: Callable[[Trial], bool], began: float) -> Trial:
    """The trial with its outcome. It fails only through its own values: any other error is the worker's."""
    trial = claimed.model_copy(deep=True)
    try:
        context = Context(trial.label, plan.trial(trial.params, trial.seed))
    except FacefitError as error:  # values that cannot go together
        return trial.model_copy(update={"state": "failed", "error": str(error)})
    stages = schedule(context.recipe)
    trial.planned_steps = sum(stages.values())
    judge = _Judge(trial, should_prune)
    try:
        _train(context, list(stages), judge)
        trial.value = min(judge.scores) if context.recipe.train.keep == "best" else judge.scores[-1]
        trial.state, trial.curve[100] = "complete", trial.value
    except _Pruned:
        trial.state = "pruned"
    except (DivergedError, RecipeError, torch.OutOfMemoryError) as error:
        trial.state, trial.error = "failed", str(error)
    trial.seconds = time.monotonic() - began
    trial.overhead_seconds = trial.seconds - judge.loop_seconds
    return trial


def _train(context: Context, stages: list[StageName], judge: _Judge) -> None:
    # Both are in the store already, unless this trial's values or seed change their keys.
    make_crops(context)
    make_priors(context)
    crops, priors = Crops.open(context.result("crops")), np.load(context.result("priors") / PRIORS)
    start = Weights.load(context.store.require(context.plan.start) / WEIGHTS) if context.plan.start else None
    weights = None
    for stage in stages:
        weights = train_stage(context.recipe, stage, crops, priors, weights, start, judge)
