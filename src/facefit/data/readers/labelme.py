"""LabelMe: one JSON file to a photo, with named points, and a group id for each face."""

import base64
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from facefit.data.readers.folder import Folder
from facefit.data.readers.named import Draft, Mark, add_drafts, gather, give_boxes
from facefit.data.text import LabelError, numbers, read_json

_POINTS = ("point", "points")
_LINES = ("linestrip", "line", "polygon")


def claims(file: Path, head: str) -> bool:
    return '"shapes"' in head


def read(folder: Folder, files: list[Path]) -> None:
    documents = {}
    kinds = set()
    for file in files:
        with folder.reading(file):
            document = read_json(file)
            kinds |= {_kind(shape) for shape in document["shapes"]}
            # Photos inside the files would not all fit in memory: they are read again when needed.
            documents[file] = document | {"imageData": bool(document.get("imageData"))}
    has_points = not kinds.isdisjoint(_POINTS)
    if has_points and not kinds.isdisjoint(_LINES):
        folder.warn("", "ignored", "lines and polygons beside points are not read")
    drafts = []
    for file, document in documents.items():
        with folder.reading(file):
            drafts += _faces(folder, file, document, _POINTS if has_points else _LINES)
    add_drafts(folder, drafts)


def _kind(shape: dict[str, Any]) -> str:
    return shape.get("shape_type") or "polygon"


def _mark(shape: dict[str, Any]) -> Mark:
    label, group = str(shape["label"]), shape.get("group_id")
    if not shape["points"] or any(len(point) != 2 for point in shape["points"]):
        raise LabelError(f"the points of {label!r} must be a list of [x, y]")
    points = np.array([numbers(point, f"a coordinate of {label!r}") for point in shape["points"]])
    return Mark(label, points, None if group is None else str(group))


def _faces(folder: Folder, file: Path, document: dict[str, Any], kinds: tuple[str, ...]) -> list[Draft]:
    boxes = [_mark(shape) for shape in document["shapes"] if _kind(shape) == "rectangle"]
    drafts = gather(file, [_mark(shape) for shape in document["shapes"] if _kind(shape) in kinds], boxes)
    give_boxes(drafts, boxes)
    photo = folder.photo(document.get("imagePath") or f"{file.stem}.jpg", file)
    if not photo.is_file():
        photo = folder.photo_called(file.parent, file.stem) or photo
    fields: dict[str, Any] = {
        "image": photo,
        "size": [document.get("imageWidth"), document.get("imageHeight")],
    }
    if document["imageData"] and not (photo.is_file() and photo.is_relative_to(folder.root)):
        fields |= {"image": None, "name": folder.name(file), "embedded": partial(_embedded, file)}
    for draft in drafts:
        draft.fields = fields
    return drafts


def _embedded(file: Path) -> bytes:
    return base64.b64decode(str(read_json(file)["imageData"]))
