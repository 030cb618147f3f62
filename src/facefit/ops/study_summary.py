"""What a study found: its best trial, whether the gain is real, what mattered, and what pruning saved."""

import math
from statistics import fmean, median, stdev
from typing import Any

import optuna
from scipy import stats

from facefit.errors import FacefitError
from facefit.ops.search import Space
from facefit.ops.search_sampler import as_trial, contains
from facefit.ops.study import Trial, best_trial


def summarise(space: Space, trials: list[Trial], repeats: list[Trial]) -> dict[str, Any]:
    if (best := best_trial(trials)) is None:
        raise FacefitError(f"all {len(trials)} trials failed. The first: {trials[0].error}")
    repeats = sorted((r for r in repeats if r.number in (0, best.number)), key=lambda r: (r.number, r.seed))

    def shown(trial: Trial) -> dict[str, Any]:
        return trial.model_dump(mode="json", exclude={"repeat", "attempts"})

    return {
        "best": shown(best),
        "trials": [shown(trial) for trial in trials],
        "repeats": [shown(repeat) for repeat in repeats],
        "verdict": verdict(best.number, repeats),
        "importance": importance(space, trials),
        "pruning": pruning(trials),
        "overhead_seconds": median(trial.overhead_seconds for trial in trials if trial.state != "failed"),
    }


def verdict(best: int, repeats: list[Trial]) -> dict[str, Any]:
    """A one-sided paired t-test at 95%. A seed fixes the batches, so both sides share much of their luck."""
    start, tuned = (
        {r.seed: r.value for r in repeats if r.number == n and r.value is not None} for n in (0, best)
    )
    failed = {repeat.number for repeat in repeats if repeat.state == "failed"}
    seeds = sorted(start.keys() & tuned.keys())
    found: dict[str, Any] = dict.fromkeys(["start_nme", "best_nme", "gain", "noise"]) | {"beats_noise": False}
    if len(seeds) >= 2:
        found |= {"start_nme": fmean(start[s] for s in seeds), "best_nme": fmean(tuned[s] for s in seeds)}
    if best == 0:
        text = "No trial beat the starting values."
        if len(seeds) >= 2:
            spread = stdev(start.values())
            text += f" Over {len(seeds)} new seeds they score {found['start_nme']:.3f} ± {spread:.3f}."
    elif best in failed:
        text = "The best trial's values failed with another seed: do not rely on them."
    elif len(seeds) < 2 and failed:
        text = "The starting values failed with other seeds, and the best trial's did not."
    elif len(seeds) < 2:
        text = "The gain was not compared with the noise: run again with --repeats 3."
    else:
        gains = [start[seed] - tuned[seed] for seed in seeds]
        gain = fmean(gains)
        noise = float(stats.t.ppf(0.95, len(gains) - 1)) * stdev(gains) / math.sqrt(len(gains))
        found |= {"gain": gain, "noise": noise, "beats_noise": gain > noise}
        text = (
            f"Over {len(seeds)} new seeds the starting values score {found['start_nme']:.3f}, "
            f"and the best trial's {found['best_nme']:.3f}. "
        )
        if gain > noise:
            text += f"The gain, {gain:.3f}, is larger than the noise, {noise:.3f}."
        elif gain > 0:
            text += (
                f"The gain, {gain:.3f}, is not larger than the noise, {noise:.3f}: keep the starting values."
            )
        else:
            text += f"There is no gain, and the noise is {noise:.3f}: keep the starting values."
    return found | {"text": text}


def projected(trials: list[Trial]) -> dict[int, float]:
    """Each trial's final NME by its number. A pruned one is taken to go on as the complete ones did."""
    values = {trial.number: trial.value for trial in trials if trial.value is not None}
    for trial in trials:
        if trial.state == "pruned":
            at = max(trial.curve)
            if ratios := [t.value / t.curve[at] for t in trials if t.value is not None and t.curve.get(at)]:
                values[trial.number] = trial.curve[at] * median(ratios)
    return values


def importance(space: Space, trials: list[Trial]) -> dict[str, float]:
    """Shares that add up to 1, by fANOVA. Pruned trials count, or harmful values would not show."""
    values, study = projected(trials), optuna.create_study()
    for trial in trials:
        if trial.number in values and all(contains(space[key], trial.params[key]) for key in space):
            study.add_trial(as_trial(space, trial.params, value=values[trial.number]))
    if len({trial.value for trial in study.trials}) < 4:
        return {}
    evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=32, seed=0)
    shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {key: float(share) for key, share in shares.items()}


def pruning(trials: list[Trial]) -> dict[str, Any]:
    """A pruned trial is taken to have needed the complete trials' median time in the training loop."""
    pruned = [trial for trial in trials if trial.state == "pruned"]
    whole = median(trial.seconds - trial.overhead_seconds for trial in trials if trial.state == "complete")
    return {
        "trials": len(pruned),
        "steps_trained": sum(trial.steps for trial in trials),
        "steps_saved": sum(trial.planned_steps - trial.steps for trial in pruned),
        "seconds_spent": sum(trial.seconds for trial in trials),
        "seconds_saved": sum(max(0.0, whole - trial.seconds + trial.overhead_seconds) for trial in pruned),
    }
