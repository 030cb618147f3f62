"""What a set of labelled shapes says about the face: its mean, and which points lie together."""

import numpy as np

from facefit.data.scheme import Scheme
from facefit.inference.crop import extent

# An inter-ocular distance, as a share of the diagonal of the labels' extent.
_EYES_PER_DIAGONAL = 0.42


def complete(points: np.ndarray, training: np.ndarray) -> np.ndarray:
    """(F, N, 2) points with each NaN replaced by the `training` faces' mean shape, fitted to that face.

    The filled points only place crops and priors. No loss or score counts them.
    """
    labelled = np.isfinite(points).all(-1)
    if labelled.all():
        return points
    shapes = np.where(labelled, points[..., 0] + 1j * points[..., 1], 0)
    counts = labelled[training].sum(0)
    mean = shapes[training].sum(0) / counts.clip(1)
    mean[counts == 0] = mean[counts > 0].mean()
    # A similarity transform is one complex factor about the labelled points' centres.
    source = mean - (mean * labelled).sum(1, keepdims=True) / labelled.sum(1, keepdims=True)
    centre = shapes.sum(1, keepdims=True) / labelled.sum(1, keepdims=True)
    spread = (abs(source) ** 2 * labelled).sum(1, keepdims=True)
    factor = (source.conj() * (shapes - centre) * labelled).sum(1, keepdims=True) / spread.clip(1e-12)
    filled = np.where(labelled, shapes, source * np.where(spread > 1e-12, factor, 1) + centre)
    return np.stack([filled.real, filled.imag], -1).astype(points.dtype)


def eye_distance(points: np.ndarray, scheme: Scheme) -> np.ndarray:
    """(..., N, 2) points to the unit that losses are measured in.

    A scheme with no eye corners gets a length of the same order. So does a face in profile, whose corners
    nearly meet, and which would otherwise drown its batch.
    """
    box = extent(points)
    typical = _EYES_PER_DIAGONAL * np.linalg.norm(box[..., 2:] - box[..., :2], axis=-1)
    if scheme.interocular is None:
        return typical
    left, right = (points[..., side, :].mean(-2) for side in scheme.interocular)
    return np.maximum(np.linalg.norm(left - right, axis=-1), typical / 2)


def neighbours(mean: np.ndarray, count: int) -> np.ndarray:
    """(N, count): each point's nearest others on the (N, 2) mean shape."""
    distances = np.linalg.norm(mean[:, None] - mean, axis=-1)
    np.fill_diagonal(distances, np.inf)
    return distances.argsort(1, kind="stable")[:, :count]
