"""Settle a dataset's scheme: the user's, a built-in one that the faces agree with, or one inferred."""

from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from facefit.data.scheme import BUILT_IN, Scheme, load_scheme
from facefit.data.shapes import align, misfit, rms
from facefit.errors import FacefitError

Pairs = list[tuple[int, int]]

# Distances are in RMS radii of the mean shape. On a whole face, an eye is about 0.4 wide.
_SAME_PLACE = 0.06
_SYMMETRIC = 0.2
_FAR = 0.9


def settle_scheme(
    mean: np.ndarray, given: str | Path | None = None, pairs: Pairs | None = None, known: Scheme | None = None
) -> Scheme:
    """The scheme for faces with this mean shape.

    `given` is the user's choice, `pairs` are the label file's own mirror pairs, and `known` is the scheme
    of the data's previous version, which is kept while it fits.
    """
    shape = [(round(z.real, 2), round(z.imag, 2)) if np.isfinite(z) else None for z in mean.tolist()]
    if given is not None:
        scheme = load_scheme(given, len(mean))
        if scheme.points != len(mean):
            raise FacefitError(f"{given} describes {scheme.points} points, but the faces have {len(mean)}")
        if "mirror" not in scheme.model_fields_set:
            scheme = scheme.model_copy(update={"mirror": pairs or infer_mirror(mean)})
        if fault := disagreement(scheme, mean):
            raise FacefitError(f"{given}: {fault}")
        return scheme if str(given).lower() in BUILT_IN else scheme.model_copy(update={"shape": shape})

    name = f"inferred-{len(mean)}"
    inferred = Scheme(name=name, points=len(mean), mirror=pairs or infer_mirror(mean), shape=shape)
    if pairs and (fault := disagreement(inferred, mean)):
        raise FacefitError(f"flip_idx: {fault}")
    candidates = [load_scheme(name) for name in BUILT_IN]
    if known and known.shape and known.compatible(inferred) and (known.name != name or known.mirror):
        candidates.insert(0, known)
    fitting = (one for one in candidates if one.points == len(mean) and not disagreement(one, mean))
    return next(fitting, inferred)


def disagreement(scheme: Scheme, mean: np.ndarray) -> str | None:
    """How the scheme contradicts the mean shape, if it does."""
    if (order := scheme.flip_order()) is not None:
        if (pairs := infer_mirror(mean)) is not None:
            found = scheme.model_copy(update={"mirror": pairs}).flip_order() or order
            wrong = np.flatnonzero(np.abs(mean[order] - mean[found]) > 1.5 * _SAME_PLACE)
            faults = [f"point {i} mirrors {found[i]}, not {order[i]}" for i in wrong]
        else:  # the faces lean one way, or are few: only a gross fault shows
            gaps = np.abs(align(-mean.conj()[order], mean)[0] - mean)
            gross = gaps > (_FAR / 2 if rms(gaps) > _FAR / 2 else _FAR)
            faults = [f"point {i} does not mirror {order[i]}" for i in np.flatnonzero(gross)]
        if faults:
            listed = "; ".join(faults[:4]) + (f"; and {len(faults) - 4} more" if len(faults) > 4 else "")
            return (
                f"the mirror pairs contradict the faces: {listed}. Correct them, or omit them to be inferred"
            )
    if len(scheme.pose) >= 4 and misfit(mean, scheme.named_shape()) > 0.35:
        return "the named points are not where they are on a face (left and right are as seen in the picture)"
    return None


def infer_mirror(mean: np.ndarray) -> Pairs | None:
    """The pairs of points that swap when the mean shape is mirrored, or None when that is not clear."""
    if not np.isfinite(mean).all():
        return None
    tilts = np.radians([0, -8, 8, -16, 16, -24, 24])
    order, gaps = min((_match(mean, tilt) for tilt in tilts), key=lambda match: _cost(*match))
    own = np.arange(len(mean))
    residual = gaps[own, order]
    # A rival is nearly as close as the chosen partner, and is somewhere else on the face.
    rivals = (gaps < 1.5 * residual[:, None]) & (np.abs(mean[order][:, None] - mean) > 1.5 * _SAME_PLACE)
    if (order[order] != own).any() or residual.max() > _SYMMETRIC or rivals.any():
        return None
    return [(i, j) for i, j in enumerate(order.tolist()) if i < j] or None


def _cost(order: np.ndarray, gaps: np.ndarray) -> float:
    return round(float(rms(gaps[np.arange(len(order)), order])), 6)


def _match(mean: np.ndarray, tilt: float) -> tuple[np.ndarray, np.ndarray]:
    """Pair each point with one of the shape's mirror image, refining the axis from `tilt`."""
    mirrored = -mean.conj() * np.exp(2j * tilt)
    for _ in range(3):
        gaps = np.abs(mirrored[:, None] - mean)
        order = linear_sum_assignment(gaps**2)[1]
        mirrored = align(mirrored, mean[order])[0]
    return order, gaps
