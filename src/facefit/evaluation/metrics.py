"""The field's scores. Errors are in percent of a per-face distance, and NaN means "cannot be scored"."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from facefit.errors import FacefitError

if TYPE_CHECKING:
    from facefit.data.scheme import Scheme

Kind = Literal["interocular", "interpupil"]

FAILURE_THRESHOLD = 10.0
# Eyes closer than this share of the box's diagonal are a labelling slip, and would swamp the mean.
MIN_EYE_DISTANCE = 0.01


def normaliser_name(scheme: Scheme) -> str:
    return "inter-ocular" if scheme.interocular else "box diagonal"


def normalisers(
    truth: np.ndarray, scheme: Scheme, boxes: np.ndarray, kind: Kind = "interocular"
) -> np.ndarray:
    """(F,) distances in pixels: between the scheme's pair, or the box's diagonal where it has none."""
    boxes = np.asarray(boxes, np.float64)
    distance = diagonal = np.linalg.norm(boxes[:, 2:] - boxes[:, :2], axis=1)
    if pair := getattr(scheme, kind):
        left, right = (np.asarray(truth, np.float64)[:, list(side)].mean(axis=1) for side in pair)
        distance = np.linalg.norm(left - right, axis=1)
    return np.where(distance > MIN_EYE_DISTANCE * diagonal, distance, np.nan)


def point_errors(
    predicted: np.ndarray, truth: np.ndarray, scheme: Scheme, boxes: np.ndarray, kind: Kind = "interocular"
) -> np.ndarray:
    """(F, N) errors of (F, N, 2) points. NaN where a point has no label, or its face no normaliser."""
    if np.shape(predicted) != np.shape(truth):
        raise FacefitError(f"the predictions have shape {np.shape(predicted)}, the labels {np.shape(truth)}")
    # Left in, these would pass for unlabelled points, and a broken model would score well.
    if broken := int((~np.isfinite(predicted).all(axis=(1, 2))).sum()):
        raise FacefitError(f"the model gave NaN or infinite points for {broken} of {len(truth)} faces")
    distances = np.linalg.norm(np.asarray(predicted, np.float64) - truth, axis=2)
    return 100 * distances / normalisers(truth, scheme, boxes, kind)[:, None]


def face_errors(
    predicted: np.ndarray, truth: np.ndarray, scheme: Scheme, boxes: np.ndarray, kind: Kind = "interocular"
) -> np.ndarray:
    """(F,) mean error over each face's labelled points."""
    return known_mean(point_errors(predicted, truth, scheme, boxes, kind), axis=1)


def known_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """`np.nanmean`, without its warning for a slice that is all NaN."""
    count = (~np.isnan(values)).sum(axis=axis)
    return np.nansum(values, axis=axis) / np.where(count, count, np.nan)


def scorable(errors: np.ndarray) -> np.ndarray:
    known = errors[~np.isnan(errors)]
    if not len(known):
        raise FacefitError("no face can be scored: each needs its normalising points labelled, and apart")
    return known


def nme(errors: np.ndarray) -> float:
    return float(scorable(errors).mean())


def failure_rate(errors: np.ndarray, threshold: float = FAILURE_THRESHOLD) -> float:
    """The percentage of faces whose error is above the threshold."""
    return float(100 * (scorable(errors) > threshold).mean())


def auc(errors: np.ndarray, threshold: float = FAILURE_THRESHOLD) -> float:
    """The exact area under the cumulative error distribution up to the threshold, from 0 to 1."""
    return float(np.clip(1 - scorable(errors) / threshold, 0, 1).mean())


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    """Spearman's, over the entries that both have. None where either is constant.

    Importing scipy.stats for this would take longer than scoring a small dataset.
    """
    known = ~(np.isnan(first) | np.isnan(second))
    ranks = []
    for values in (first[known], second[known]):
        distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(distinct) < 2:
            return None
        ranks.append((np.cumsum(counts) - counts / 2)[which])
    return float(np.asarray(np.corrcoef(ranks))[0, 1])
