"""Scoring a model on a dataset where it lies: nothing is copied, versioned or split."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facefit.data.groups import group_faces
from facefit.data.photos import look_at
from facefit.data.readers import read_dataset
from facefit.data.sample import Sample
from facefit.data.scheme import Scheme
from facefit.data.shapes import extent
from facefit.data.snapshot import Record
from facefit.errors import FacefitError
from facefit.evaluation.scoring import predict_faces, score
from facefit.inference.detector import area
from facefit.inference.landmarker import Landmarker
from facefit.prediction.boxes import boxes_for_faces, read_boxes


class InPlace:
    """A dataset's faces, with what scoring needs of a `Snapshot`."""

    def __init__(self, samples: Sequence[Sample], scheme: Scheme) -> None:
        for sample in samples:
            if len(sample.points) != scheme.points:
                raise FacefitError(
                    f"{sample.source}: this face has {len(sample.points)} points, "
                    f"and the model predicts {scheme.points}"
                )
        self.samples, self.scheme = samples, scheme
        self.points = np.array([sample.points for sample in samples], np.float32)
        self.boxes = np.array([extent(s.points) if s.box is None else s.box for s in samples], np.float32)
        self.box_source = "dataset" if any(sample.box is not None for sample in samples) else "labels' extent"
        self.images = [sample.image for sample in samples]
        self.names = [sample.name for sample in samples]
        self.photos = [sample.image or Path(sample.name) for sample in samples]
        self.splits = np.array([sample.split or "" for sample in samples])
        self.subsets = {
            name: np.array([name in sample.subsets for sample in samples])
            for name in sorted({name for sample in samples for name in sample.subsets})
        }

    def indices(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.splits == split)

    def unseen(self, indices: np.ndarray, identities: set[str]) -> np.ndarray:
        """Those of `indices` whose whole group is new to a model. Only their photos are opened."""
        samples, looks = [self.samples[index] for index in indices], []
        for sample, look in zip(samples, look_at(samples), strict=True):
            if isinstance(look, str):
                raise FacefitError(f"{sample.source}: {sample.name}: {look}")
            looks.append(look)
        records = [
            Record(
                name=s.name,
                photo=f"{look.digest}.{look.header.kind}",
                group=group,
                split="test",
                named=s.group,
            )
            for s, look, group in zip(samples, looks, group_faces(samples, looks).groups, strict=True)
        ]
        seen = {record.group for record in records if not identities.isdisjoint(record.identities())}
        return indices[[record.group not in seen for record in records]]


def evaluate(
    landmarker: Landmarker, data: Path, trained_on: set[str], boxes_file: Path | None = None
) -> dict[str, Any]:
    """`score`'s figures on the test split, or on all faces where there is none, less those trained on.

    `split`, `left_out` and `notes` say which faces these were.
    """
    faces = InPlace(read_dataset(data), Scheme.model_validate(landmarker.scheme))
    split = "test" if len(faces.indices("test")) else "all"
    chosen = faces.indices("test") if split == "test" else np.arange(len(faces.names))
    left_out: dict[str, int] = {"trained_on": 0, "no_box": 0}
    notes = ["The dataset has no test split."] if split == "all" else []

    if trained_on:
        unseen = faces.unseen(chosen, trained_on)
        if not len(unseen):
            raise FacefitError(
                f"the model was trained on all {len(chosen)} {'test ' * (split == 'test')}faces of {data}, "
                "so a score on them would flatter it. Evaluate it on faces that it has not seen"
            )
        left_out["trained_on"], chosen = len(chosen) - len(unseen), unseen
        if left_out["trained_on"]:
            notes.append(f"Left out, because the model was trained on them: {left_out['trained_on']} faces.")
    elif split == "all":
        notes.append(
            "No trained_on.json is beside the model. If it trained on these faces, this is no test score."
        )

    boxes = faces.boxes[chosen]
    if boxes_file:
        given = read_boxes(boxes_file, faces.photos, [data if data.is_dir() else data.parent])
        boxes = boxes_for_faces(given, faces.photos, faces.boxes)[chosen]
    usable = area(boxes) > 0
    if not usable.any():
        raise FacefitError(f"{boxes_file or data} has a box for none of the {len(chosen)} faces to score")
    if missing := int((~usable).sum()):
        left_out["no_box"] = missing
        notes.append(f"Left out, because {boxes_file or data} has no box on them: {missing} faces.")

    predictions = predict_faces(
        landmarker,
        faces,
        chosen[usable],
        boxes[usable],
        box_source=boxes_file.name if boxes_file else faces.box_source,
        load=lambda index: faces.samples[index].load(),
    )
    scores = score(faces, predictions)
    if scores["unscored"]:
        notes.append(
            f"Left out, because their normalising points are missing or coincide: {scores['unscored']}."
        )
    if scores["nme"] > 2 * scores["mean_shape_nme"] > 0:
        notes.append("The model does far worse than the mean shape. Are the points in the model's order?")
    return {"split": split, **scores, "left_out": left_out, "notes": notes}
