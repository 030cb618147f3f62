"""Should the challenger replace the champion? A pure function of their errors on the same faces."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

RESAMPLES = 4000


class GateSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    confidence: float = Field(
        default=0.95, ge=0.5, lt=1, description="One-sided, that the challenger is better"
    )
    min_faces: int = Field(
        default=10, ge=2, description="Fewer decide nothing. Faces of one group count once"
    )
    min_subset_faces: int = Field(default=5, ge=1, description="A smaller subset cannot block a promotion")
    max_subset_increase: float = Field(
        default=0.05, ge=0, description="As a fraction of the champion's NME there"
    )
    failure_nme: float = Field(
        default=10.0, gt=0, description="A face above this NME, in percent, is a failure"
    )
    max_failure_increase: float = Field(default=0.01, ge=0, description="As a fraction of the faces")
    max_latency_ratio: float = Field(default=1.5, gt=0, description="Challenger's time over champion's")
    latency_slack_ms: float = Field(
        default=1.0, ge=0, description="A smaller slow-down never blocks a promotion"
    )


@dataclass(frozen=True)
class Scores:
    """One model's NME on each face, in percent, and its time for one face."""

    errors: np.ndarray
    latency_ms: float = 0.0


@dataclass(frozen=True)
class Decision:
    promoted: bool
    reason: str
    figures: dict[str, Any] = field(default_factory=dict)


SMOKE = Decision(False, "A smoke run only proves the wiring, so it never becomes the champion.")
OTHER_SCHEME = Decision(False, "Its points are not the champion's points. Train it under another --name.")


def decide(
    challenger: Scores,
    champion: Scores | None,
    *,
    mean_shape: np.ndarray,
    groups: np.ndarray,
    subsets: Mapping[str, np.ndarray],
    settings: GateSettings,
) -> Decision:
    """Rule on a challenger. Every array has one entry for each face that neither model trained on."""
    figures: dict[str, Any] = {"faces": len(groups), "groups": len(np.unique(groups))}
    needed = 1 if champion is None else settings.min_faces
    if figures["groups"] < needed:
        models = "it has not" if champion is None else "neither model has"
        return Decision(
            False,
            f"Too few faces to judge: {figures['groups']} independent test faces that {models} trained on, "
            f"and the gate needs {needed}.",
            figures,
        )
    for role, scores in {"challenger": challenger, "champion": champion}.items():
        if scores is not None and (broken := np.count_nonzero(~np.isfinite(scores.errors))):
            return Decision(False, f"The {role}'s error is not a number on {broken} test faces.", figures)

    nme, baseline = float(challenger.errors.mean()), float(mean_shape.mean())
    figures |= {"challenger_nme": nme, "mean_shape_nme": baseline}
    if champion is not None:
        return _compare(challenger, champion, groups, subsets, settings, figures)
    against = f"NME {nme:.2f} against {baseline:.2f} on {len(groups)} test faces"
    if nme < baseline:
        return Decision(True, f"It is the first model to beat the mean shape: {against}.", figures)
    return Decision(False, f"It does not beat the mean shape: {against}.", figures)


def _compare(
    challenger: Scores,
    champion: Scores,
    groups: np.ndarray,
    subsets: Mapping[str, np.ndarray],
    settings: GateSettings,
    figures: dict[str, Any],
) -> Decision:
    new, old = challenger.errors, champion.errors
    least_gain = least_mean(old - new, groups, settings.confidence)
    new_failures, old_failures = (float(np.mean(errors > settings.failure_nme)) for errors in (new, old))
    by_subset = {
        name: {
            "faces": int(mask.sum()),
            "challenger_nme": float(new[mask].mean()),
            "champion_nme": float(old[mask].mean()),
        }
        for name, mask in subsets.items()
        if mask.any()
    }
    figures = figures | {
        "champion_nme": float(old.mean()),
        "least_gain": least_gain,
        "confidence": settings.confidence,
        "challenger_failure_rate": 100 * new_failures,
        "champion_failure_rate": 100 * old_failures,
        "challenger_latency_ms": challenger.latency_ms,
        "champion_latency_ms": champion.latency_ms,
        "subsets": by_subset,
    }
    against = f"NME {new.mean():.2f} against {old.mean():.2f} on {len(new)} test faces"
    if new.mean() >= old.mean():
        return Decision(False, f"It is no better than the champion: {against}.", figures)
    if least_gain <= 0:
        doubt = f"its lead could be chance, at {settings.confidence:.0%} confidence"
        return Decision(
            False, f"It is not clearly better than the champion: {against}, but {doubt}.", figures
        )

    faults = [
        f"on the subset {name!r} its NME is {row['challenger_nme']:.2f} against {row['champion_nme']:.2f} "
        "(gate.max_subset_increase)"
        for name, row in by_subset.items()
        if row["faces"] >= settings.min_subset_faces
        and row["challenger_nme"] > row["champion_nme"] * (1 + settings.max_subset_increase)
    ]
    # Rounded, so that a rise of exactly the limit is not lost to floating point.
    if round(new_failures - old_failures, 9) > settings.max_failure_increase:
        faults.append(
            f"it fails on {new_failures:.1%} of faces against {old_failures:.1%} (gate.max_failure_increase)"
        )
    time, before = challenger.latency_ms, champion.latency_ms
    if time > max(before * settings.max_latency_ratio, before + settings.latency_slack_ms):
        faults.append(f"it takes {time:.1f} ms a face against {before:.1f} (gate.max_latency_ratio)")
    if faults:
        return Decision(False, f"It is better overall, {against}, but {'; and '.join(faults)}.", figures)
    margin = f"by at least {least_gain:.2g} at {settings.confidence:.0%} confidence"
    return Decision(True, f"It is better than the champion: {against}, {margin}.", figures)


def least_mean(values: np.ndarray, groups: np.ndarray, confidence: float) -> float:
    """A one-sided lower bound on the mean of `values`, by bootstrap.

    Whole groups are drawn, because a hundred frames of one video are one piece of evidence and not a hundred.
    The seed is fixed, so the same errors always get the same ruling.
    """
    _, member = np.unique(groups, return_inverse=True)
    sums, sizes = np.bincount(member, values), np.bincount(member)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    return float(np.quantile([sums[draw].sum() / sizes[draw].sum() for draw in draws], 1 - confidence))
