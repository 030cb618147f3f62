"""What can be wrong with one face's labels: against its photo, and against the other faces."""

from collections.abc import Iterator, Sequence

import numpy as np

from facefit.data.orientation import turn_points
from facefit.data.sample import Problem, Sample
from facefit.data.scheme import Scheme
from facefit.data.shapes import align, as_complex, extent, mean_shape, misfit, rms
from facefit.inference.images import Header

# Faults so plain that the face would teach the model something false. It is left out until it is corrected.
LEFT_OUT = frozenset({"swapped", "stray-point", "scrambled", "no-extent"})

# In RMS radii of the mean shape, of which a face is about three wide.
_FAR, _STRAY = 1.5, 2.5
_BATCH = 4096


def _share_inside(points: np.ndarray, box: Sequence[float] | np.ndarray) -> float:
    known = points[~np.isnan(points[:, 0])]
    return float(((known >= box[:2]) & (known <= box[2:])).all(axis=1).mean())


def _stored_pixels(sample: Sample) -> Problem:
    message = (
        f"the labels fit {sample.name} only as it is stored, before its EXIF rotation. State the stored "
        "width and height in the label file, or remove the photo's orientation tag"
    )
    return Problem(sample.source, "orientation", message)


def photo_faults(sample: Sample, header: Header) -> Iterator[Problem]:
    """Labels that do not belong on this photo. A few points beyond its edge are normal, and are kept."""
    source, (width, height) = sample.source, header.displayed
    inside = _share_inside(sample.points, (-1, -1, width, height))
    as_stored = _share_inside(sample.points, (-1, -1, header.width, header.height)) if inside < 1 else 0
    own = extent(sample.points)
    if sample.size and sample.size != (width, height):
        message = f"labelled at {sample.size[0]}×{sample.size[1]}, but {sample.name} is {width}×{height}"
        yield Problem(source, "wrong-size", message + ": was it resized since?")
    elif sample.size is None and as_stored == 1 and inside < 0.75:
        yield _stored_pixels(sample)
    elif inside == 0:
        yield Problem(source, "off-photo", f"every point is outside {sample.name}, which is {width}×{height}")
    elif np.abs(own).max() <= 1.5 and own.any():
        yield Problem(source, "not-pixels", "the coordinates look like fractions of the photo; give pixels")
    elif (own[2:] - own[:2]).max() < 2 or (sample.box is None and (own[2:] == own[:2]).any()):
        yield Problem(source, "no-extent", "the labelled points are in one spot or one line", "warning")
    elif inside < 0.5:
        yield Problem(source, "off-photo", f"most points are outside {sample.name}", "warning")

    if sample.box is not None:
        shown = ", ".join(f"{value:g}" for value in sample.box)
        if not (sample.box[2:] > sample.box[:2]).all():
            yield Problem(source, "bad-box", f"the box ({shown}) has no area as x1, y1, x2, y2")
        elif (
            _share_inside(sample.points, sample.box) == 0
            and not ((own[:2] < sample.box[2:]) & (own[2:] > sample.box[:2])).all()
        ):
            yield Problem(source, "bad-box", f"the box ({shown}) is nowhere near the points")


def rotation_faults(
    samples: Sequence[Sample], headers: Sequence[Header], scheme: Scheme | None
) -> Iterator[Problem]:
    """Faces that lie on their side or head, and would be upright but for the photo's EXIF rotation."""
    turned = [(s, h) for s, h in zip(samples, headers, strict=True) if h.orientation in (3, 6, 8)]
    plain = [s.points for s, h in zip(samples, headers, strict=True) if h.orientation == 1]
    if turned and scheme and scheme.shape is None:
        upright = scheme.named_shape()
    elif turned and plain:
        upright = mean_shape(np.array(plain))
    else:
        return
    for sample, header in turned:
        now, then = (
            align(as_complex(p), upright)[1] for p in (sample.points, turn_points(sample.points, header))
        )
        # A stated size has already settled a quarter turn. It cannot settle a half turn, or a square photo.
        undecided = sample.size is None or header.displayed == (header.width, header.height)
        if undecided and abs(now) > 60 and abs(then) < 30:
            yield _stored_pixels(sample)


def shape_faults(
    samples: Sequence[Sample], mean: np.ndarray, scheme: Scheme
) -> Iterator[tuple[int, Problem]]:
    """Faces unlike the others. These are judgements, so they are warnings."""
    for start in range(0, len(samples), _BATCH):
        batch = samples[start : start + _BATCH]
        shapes = as_complex(np.array([sample.points for sample in batch]))
        for face, kind, message in _odd_shapes(shapes, mean, scheme):
            yield start + face, Problem(batch[face].source, kind, message, "warning")


def _odd_shapes(shapes: np.ndarray, mean: np.ndarray, scheme: Scheme) -> Iterator[tuple[int, str, str]]:
    for name, ends in (("eye corners", scheme.interocular), ("pupils", scheme.interpupil)):
        if ends:
            distance = np.abs(shapes[:, ends[0]].mean(axis=1) - shapes[:, ends[1]].mean(axis=1))
            for face in np.flatnonzero(distance < 1).tolist():
                yield face, "eyes-coincide", f"the {name} coincide, so no error can be measured against them"

    judged = np.isfinite(shapes).sum(axis=1) >= 4
    aligned = align(shapes, mean)[0]
    errors = rms(aligned - mean)
    mirrored = misfit(-shapes.conj(), mean)
    swapped = judged & (errors > 0.4) & (mirrored < 0.5 * errors)
    for face in np.flatnonzero(swapped).tolist():
        yield face, "swapped", "left and right are swapped"

    # A stray point drags the fit with it, so the face is placed again without its worst points.
    gaps = np.nan_to_num(np.abs(aligned - mean), nan=-1)
    spread = np.nan_to_num(np.abs(shapes - _middle(shapes)), nan=-1)
    fits = [_fit_without(shapes, mean, badness) for badness in (gaps, spread)]
    better = np.nan_to_num(_middle(fits[0]).real, nan=np.inf) <= _middle(fits[1]).real
    gaps = np.nan_to_num(np.where(better, *fits))
    for face in np.flatnonzero(judged & ~swapped).tolist():
        far = np.flatnonzero(gaps[face] > _FAR)
        if gaps[face].max() < 0.6 and errors[face] < 0.4:
            continue
        if pairs := _crossed(aligned[face], mean, scheme):
            yield face, "swapped", f"left and right are swapped for points {pairs}"
        elif errors[face] > 0.9 and np.median(gaps[face]) > 0.8:
            yield (
                face,
                "scrambled",
                "the points do not form a face like the others: are they in another order?",
            )
        elif far.size:
            listed = ", ".join(map(str, far[:6])) + ("…" if len(far) > 6 else "")
            subject = f"points {listed} are" if len(far) > 1 else f"point {listed} is"
            if gaps[face].max() > _STRAY:
                yield face, "stray-point", f"{subject} far off the face"
            else:
                yield face, "odd-point", f"{subject} far from the usual place (a strong pose can do this)"


def _middle(shapes: np.ndarray) -> np.ndarray:
    """The median of each row's labelled entries, as a column."""
    parts = (
        np.ma.median(np.ma.masked_invalid(part), axis=1).filled(np.nan) for part in (shapes.real, shapes.imag)
    )
    return (next(parts) + 1j * next(parts))[:, None]


def _fit_without(shapes: np.ndarray, mean: np.ndarray, badness: np.ndarray) -> np.ndarray:
    """Each point's distance from the mean shape, when the worst tenth have no say in the fit."""
    target = np.tile(mean, (len(shapes), 1))
    worst = np.argsort(-badness, axis=1)[:, : max(1, len(mean) // 10)]
    np.put_along_axis(target, worst, np.nan, axis=1)
    return np.abs(align(shapes, target)[0] - mean)


def _crossed(shape: np.ndarray, mean: np.ndarray, scheme: Scheme) -> str:
    """Mirror pairs that point against the face's other pairs, if exchanging them makes an ordinary face."""
    left, right = np.array(scheme.mirror or [], dtype=int).reshape(-1, 2).T
    usual = mean[right] - mean[left]
    crossed = (((shape[right] - shape[left]) / usual).real < -0.4) & (np.abs(usual) > 0.3)
    mended = shape.copy()
    mended[left[crossed]], mended[right[crossed]] = shape[right[crossed]], shape[left[crossed]]
    # In a profile the far side of the face crosses over too, but no exchange makes that face ordinary.
    if not crossed.any() or misfit(mended, mean) > min(0.3, 0.75 * misfit(shape, mean)):
        return ""
    return ", ".join(f"{a} and {b}" for a, b in zip(left[crossed][:4], right[crossed][:4], strict=True))
