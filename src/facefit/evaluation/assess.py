"""Everything that a run shows about its model: scores, charts, and the faces worth a look."""

from base64 import b64encode
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from facefit.errors import FacefitError
from facefit.evaluation import metrics
from facefit.evaluation.drawing import GREEN, MAGENTA, face_tile, save_sheet
from facefit.evaluation.plots import plot_ced, plot_point_errors
from facefit.evaluation.scoring import (
    Predictions,
    errors_of,
    mean_shape,
    mean_shape_points,
    predict_faces,
    score,
)
from facefit.inference.images import read_image
from facefit.inference.landmarker import Landmarker
from facefit.inference.parallel import ordered_map
from facefit.stored import write_document

if TYPE_CHECKING:
    from facefit.data.snapshot import Snapshot

SHOWN = 12
MAX_REVIEWED = 2000
# Faces times model size: a large model reviews fewer, so that this stays a small part of a run.
REVIEW_BYTES = 2 * 10**10
# A label looks wrong when the model misses it by this many times what is usual on training faces.
SUSPECT_RATIO = 3.0


def assess(onnx: Path, snapshot: Snapshot, split: str, folder: Path, review: bool = True) -> dict[str, Any]:
    """Score a split through the file that ships, and fill `folder` with what `write_report` needs."""
    indices = snapshot.indices(split)
    if not len(indices):
        raise FacefitError(f"the data has no {split} faces to score: add more faces")
    folder.mkdir(parents=True, exist_ok=True)
    landmarker = Landmarker.load(onnx, threads=1)  # Photos run in parallel instead.
    predictions = predict_faces(landmarker, snapshot, indices)
    scores = score(snapshot, predictions)
    per_point = errors_of(snapshot, indices, predictions.points)
    errors = metrics.known_mean(per_point, axis=1)

    baseline = metrics.known_mean(errors_of(snapshot, indices, mean_shape_points(snapshot, indices)), axis=1)
    subsets = {name: errors[snapshot.subsets[name][indices]] for name in scores["subsets"]}
    plot_ced(errors, subsets, baseline, scores["normaliser"], folder / "ced.png")
    box_size = np.median(snapshot.boxes[:, 2:] - snapshot.boxes[:, :2], axis=0)
    by_point = metrics.known_mean(per_point, axis=0)
    plot_point_errors(
        mean_shape(snapshot) * box_size, by_point, scores["normaliser"], folder / "point_errors.png"
    )

    ranked = np.argsort(errors)[: scores["faces"]]  # NaN sorts last.
    affordable = min(MAX_REVIEWED, REVIEW_BYTES // onnx.stat().st_size) if review else SHOWN
    reviewed = predict_faces(landmarker, snapshot, _worth_reviewing(snapshot, affordable))
    suspects = _suspects(errors_of(snapshot, reviewed.indices, reviewed.points))
    details = {
        "split": split,
        "notes": snapshot.notes,
        "parts": _part_errors(per_point, snapshot.scheme.parts),
        "best": _show(snapshot, predictions, ranked[:SHOWN], folder / "best.png"),
        "worst": _show(snapshot, predictions, ranked[::-1][:SHOWN], folder / "worst.png"),
        "suspects": _show(snapshot, reviewed, suspects[:SHOWN], folder / "suspect_labels.png"),
        "suspect_names": [snapshot.names[index] for index in reviewed.indices[suspects]],
        "reviewed": len(reviewed.indices),
    }
    write_document(folder / "metrics.json", scores)
    write_document(folder / "details.json", details)
    return scores


def _part_errors(per_point: np.ndarray, parts: dict[str, list[int]]) -> dict[str, float]:
    errors = {name: per_point[:, members] for name, members in parts.items()}
    return {name: metrics.nme(values) for name, values in errors.items() if not np.isnan(values).all()}


def _worth_reviewing(snapshot: Snapshot, most: int) -> np.ndarray:
    """The training faces; of a large set, those furthest from the mean shape, where slips gather."""
    train = snapshot.indices("train")
    oddness = np.nan_to_num(errors_of(snapshot, train, mean_shape_points(snapshot, train))).max(axis=1)
    return np.sort(train[np.argsort(-oddness)[:most]])


def _suspects(per_point: np.ndarray) -> np.ndarray:
    """Rows, worst first, that the model could not fit though it was trained to: whole, or at one point."""
    errors = np.nan_to_num([metrics.known_mean(per_point, axis=1), np.fmax.reduce(per_point, axis=1)])
    ratio = (errors / np.maximum(np.median(errors, axis=1, keepdims=True), 1e-3)).max(axis=0)
    return np.argsort(-ratio)[: (ratio > SUSPECT_RATIO).sum()]


def _show(snapshot: Snapshot, predictions: Predictions, rows: np.ndarray, path: Path) -> list[dict[str, Any]]:
    """Save a sheet of these faces, and describe each for the report."""
    indices, points = predictions.indices[rows], predictions.points[rows]
    per_point = errors_of(snapshot, indices, points)

    def draw(row: int) -> np.ndarray:
        index = indices[row]
        layers = [(snapshot.points[index], GREEN), (points[row], MAGENTA)]
        return face_tile(read_image(snapshot.images[index]), snapshot.boxes[index], layers, size=256)

    tiles = list(ordered_map(draw, range(len(rows))))
    faces = [
        {
            "name": snapshot.names[index],
            "error": metrics.nme(errors),
            "worst_point": int(np.nanargmax(errors)),
            "worst_point_error": float(np.nanmax(errors)),
            "jpeg": b64encode(
                cv2.imencode(".jpg", tile[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1].data
            ).decode(),
        }
        for index, errors, tile in zip(indices, per_point, tiles, strict=True)
    ]
    if faces:
        captions = [f"{face['error']:.2f}%  (green: label, pink: model)\n{face['name']}" for face in faces]
        save_sheet(tiles, path, captions, columns=4)
    return faces
