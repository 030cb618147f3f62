"""Boxes that the user gives, and which photo and face each belongs to."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from facefit.data.readers.folder import fold
from facefit.data.readers.table import Row, read_table
from facefit.errors import FacefitError
from facefit.inference.detector import area, overlap
from facefit.prediction.photos import absolute

CORNERS = ("x1", "y1", "x2", "y2")
# Below this intersection over union, a box is on something other than the labelled face.
MIN_IOU = 0.1


def read_boxes(file: Path, photos: Sequence[Path], roots: Sequence[Path]) -> dict[Path, np.ndarray]:
    """Each photo's (B, 4) boxes, in the file's order. Rows for other photos are passed over.

    A name is a path from one of `roots`, from the file or from the working directory; else it is the end of
    one photo's path. A name that fits two photos is refused.
    """
    places = {photo: absolute(photo) for photo in photos}
    by_name: dict[str, list[Path]] = defaultdict(list)
    for photo in places:
        by_name[fold(photo.name)].append(photo)
    bases = list(dict.fromkeys(base.resolve() for base in (*roots, file.parent, Path())))

    @cache
    def fitting(name: str) -> list[Path]:
        namesakes = by_name.get(fold(name.rpartition("/")[2]), [])
        wanted = {absolute(base / name) for base in bases} if namesakes else set()
        ending = "/" + fold(os.path.normpath(name))
        exact = [photo for photo in namesakes if places[photo] in wanted]
        return exact or [photo for photo in namesakes if fold(places[photo].as_posix()).endswith(ending)]

    boxes: dict[Path, list[list[float]]] = {photo: [] for photo in places}
    matched = False
    for row in read_table(file, ["image", *CORNERS]):
        name, box = row.text("image").replace("\\", "/"), _box(row)
        if len(found := fitting(name)) > 1:
            raise row.error(f"{name} could be {found[0]} or {found[1]}: give more of its path")
        for photo in found:
            matched = True
            boxes[photo] += [box] if box else []
    if not matched:
        raise FacefitError(f"{file} names none of these photos, such as {photos[0]}: check its image column")
    return {photo: np.reshape(own, (-1, 4)) for photo, own in boxes.items()}


def _box(row: Row) -> list[float] | None:
    """None for a row with no corners, which says that the photo has no face."""
    x1, y1, x2, y2 = box = [row.number(column) for column in CORNERS]
    if np.isnan(box).all():
        return None
    if not (x1 < x2 and y1 < y2):
        raise row.error(
            f"{box} is no box: give two corners, with x1 < x2 and y1 < y2, not a width and height"
        )
    return box


def boxes_for_faces(
    given: Mapping[Path, np.ndarray], photos: Sequence[Path], labelled: np.ndarray
) -> np.ndarray:
    """(F, 4): for each labelled face, the given box that fits it best, or NaN. No box serves two faces."""
    faces_of: dict[Path, list[int]] = defaultdict(list)
    for face, photo in enumerate(photos):
        faces_of[photo].append(face)
    chosen = np.full((len(photos), 4), np.nan)
    for photo, faces in faces_of.items():
        ours, theirs = labelled[faces][:, None], given.get(photo, np.zeros((0, 4)))
        shared = overlap(ours, theirs)
        iou = np.nan_to_num(shared / (area(ours) + area(theirs) - shared))
        while iou.max(initial=0) >= MIN_IOU:
            row, column = np.unravel_index(iou.argmax(), iou.shape)
            chosen[faces[row]] = theirs[column]
            iou[row] = iou[:, column] = 0
    return chosen
