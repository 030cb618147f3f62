"""Geometry of sets of points. A shape is a complex array, x + iy, with NaN where a point is not labelled."""

import numpy as np

_MOST_FACES = 2000  # enough for a steady mean


def as_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def extent(points: np.ndarray) -> np.ndarray:
    """The xyxy box around the labelled points: (..., N, 2) -> (..., 4)."""
    return np.concatenate([np.fmin.reduce(points, axis=-2), np.fmax.reduce(points, axis=-2)], axis=-1)


def _average(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """`np.nanmean` with the axis kept, and no warning where nothing is known."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(axis, keepdims=True) / known.sum(axis, keepdims=True)


def rms(distances: np.ndarray) -> np.ndarray:
    return np.sqrt(_average(np.abs(distances) ** 2))[..., 0]


def normalise(shapes: np.ndarray) -> np.ndarray:
    """Centre each shape and give it an RMS radius of 1. A whole face is then about 3 wide."""
    centred = shapes - _average(shapes)
    with np.errstate(invalid="ignore", divide="ignore"):
        return centred / rms(centred)[..., None]


def align(shapes: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move, turn and scale `shapes` onto `target`, by the points that both have.

    Gives the moved shapes, and the turn in degrees. Sizes are matched, where least squares would shrink
    a shape that fits badly and so hide how badly.
    """
    shared = np.isfinite(shapes) & np.isfinite(target)
    ours, theirs = np.where(shared, shapes, np.nan), np.where(shared, target, np.nan)
    our_centre, their_centre = _average(ours), _average(theirs)
    ours, theirs = ours - our_centre, theirs - their_centre
    turn = np.angle(_average(theirs * ours.conj()))
    with np.errstate(invalid="ignore", divide="ignore"):
        scale = (rms(theirs) / rms(ours))[..., None]
        return (shapes - our_centre) * scale * np.exp(1j * turn) + their_centre, np.degrees(turn[..., 0])


def misfit(shapes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """RMS distance from `target` after alignment, in the target's units."""
    return rms(align(shapes, target)[0] - target)


def mean_shape(points: np.ndarray) -> np.ndarray:
    """The normalised Procrustes mean of (F, N, 2) faces, leaning as they do on average.

    Faces that fit far worse than the rest get no say, so a few bad labels do not bend it.
    """
    shapes = normalise(as_complex(points[:: max(1, len(points) // _MOST_FACES)].astype(float)))
    mean = upright = normalise(_average(shapes, axis=0)[0])
    for _ in range(4):
        aligned = align(shapes, mean)[0]
        errors = rms(aligned - mean)
        if not np.isfinite(errors).any():
            break
        typical = _average(aligned[errors <= 3 * np.nanmedian(errors) + 1e-9], axis=0)[0]
        mean = normalise(np.where(np.isfinite(typical), typical, _average(aligned, axis=0)[0]))
    return align(mean, upright)[0]
