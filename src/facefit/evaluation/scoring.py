"""Running a model over labelled faces, and summing up how it did."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from facefit.errors import FacefitError
from facefit.evaluation import metrics
from facefit.inference.images import read_image
from facefit.inference.parallel import ordered_map

if TYPE_CHECKING:
    from facefit.data.snapshot import Snapshot
    from facefit.evaluation.in_place import InPlace
    from facefit.inference.landmarker import Face, Landmarker

    Labelled = Snapshot | InPlace


@dataclass(frozen=True)
class Predictions:
    """A model's answers for the faces `indices` of a dataset, in that order."""

    indices: np.ndarray
    points: np.ndarray  # (F, N, 2)
    confidence: np.ndarray | None  # (F, N)
    pose: np.ndarray | None  # (F, 3)
    box_source: str | None = None  # None: the dataset's own boxes.


def predict_faces(
    landmarker: Landmarker,
    snapshot: Labelled,
    indices: Sequence[int] | np.ndarray,
    boxes: np.ndarray | None = None,
    *,
    box_source: str = "given",
    load: Callable[[int], np.ndarray] | None = None,
) -> Predictions:
    """Decode each photo once, and run its faces as one batch.

    `boxes`, one per index, replace the dataset's. `load` gives a face's photo where that is not a file.
    """
    rows = np.asarray(indices, int)
    if not len(rows):
        raise FacefitError("there are no faces to score")
    used = snapshot.boxes[rows] if boxes is None else np.asarray(boxes)
    images = snapshot.images
    photos: dict[Hashable, list[int]] = defaultdict(list)
    for position, index in enumerate(rows):
        photos[images[index] or position].append(position)

    def run(positions: list[int]) -> list[Face]:
        index = rows[positions[0]]
        try:
            return landmarker.predict(load(index) if load else read_image(images[index]), used[positions])
        except ValueError as error:
            raise FacefitError(f"cannot score {snapshot.names[index]}: {error}") from error

    found: dict[int, Face] = {}
    for positions, faces in zip(photos.values(), ordered_map(run, photos.values()), strict=True):
        found.update(zip(positions, faces, strict=True))
    points, confidence, pose = (
        None
        if getattr(found[0], field) is None
        else np.stack([getattr(found[i], field) for i in range(len(rows))])
        for field in ("points", "confidence", "pose")
    )
    assert points is not None
    return Predictions(rows, points, confidence, pose, None if boxes is None else box_source)


def mean_shape(snapshot: Labelled) -> np.ndarray:
    """(N, 2) in 0-1 of the box, over the training faces, or over all where there are none."""
    train = snapshot.indices("train")
    rows = train if len(train) else slice(None)
    corner, size = _corners_and_sizes(snapshot.boxes[rows])
    return np.nan_to_num(metrics.known_mean((snapshot.points[rows] - corner) / size, axis=0), nan=0.5)


def mean_shape_points(snapshot: Labelled, indices: Sequence[int] | np.ndarray) -> np.ndarray:
    """(F, N, 2): the answer of a model that never looks at the photo, which any real one must beat."""
    corner, size = _corners_and_sizes(snapshot.boxes[np.asarray(indices, int)])
    return corner + size * mean_shape(snapshot)


def _corners_and_sizes(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return boxes[:, None, :2], np.maximum(boxes[:, None, 2:] - boxes[:, None, :2], 1e-6)


def errors_of(
    snapshot: Labelled, indices: np.ndarray, points: np.ndarray, kind: metrics.Kind = "interocular"
) -> np.ndarray:
    """(F, N) errors. The dataset's boxes normalise, so that other boxes cannot change the scale."""
    return metrics.point_errors(
        points, snapshot.points[indices], snapshot.scheme, snapshot.boxes[indices], kind
    )


def score(snapshot: Labelled, predictions: Predictions) -> dict[str, Any]:
    """Every figure, safe for JSON. `unscored` counts the faces that lack a normalising distance."""
    indices, confidence = predictions.indices, predictions.confidence
    per_point = errors_of(snapshot, indices, predictions.points)
    errors = metrics.known_mean(per_point, axis=1)
    pupil = np.full(len(indices), np.nan)
    if snapshot.scheme.interpupil:
        pupil = metrics.known_mean(errors_of(snapshot, indices, predictions.points, "interpupil"), axis=1)
    baseline = metrics.known_mean(errors_of(snapshot, indices, mean_shape_points(snapshot, indices)), axis=1)
    subsets = {name: members[indices] & ~np.isnan(errors) for name, members in snapshot.subsets.items()}
    return {
        **_summary(errors, pupil),
        "unscored": int(np.isnan(errors).sum()),
        "normaliser": metrics.normaliser_name(snapshot.scheme),
        "boxes": predictions.box_source or snapshot.box_source,
        "mean_shape_nme": metrics.nme(baseline),
        "confidence_correlation": None
        if confidence is None
        else metrics.rank_correlation(confidence, per_point),
        "subsets": {
            name: _summary(errors[rows], pupil[rows]) for name, rows in subsets.items() if rows.any()
        },
    }


def _summary(errors: np.ndarray, pupil: np.ndarray) -> dict[str, Any]:
    return {
        "nme": metrics.nme(errors),
        "nme_interpupil": None if np.isnan(pupil).all() else metrics.nme(pupil),
        "failure_rate": metrics.failure_rate(errors),
        "auc": metrics.auc(errors),
        "faces": len(metrics.scorable(errors)),
    }
