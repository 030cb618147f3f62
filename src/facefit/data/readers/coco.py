"""COCO keypoints: x, y, v triples, where v = 0 is a point that is not labelled, and boxes as x, y, w, h."""

from pathlib import Path
from typing import Any

import numpy as np

from facefit.data.readers.folder import Folder, face_class
from facefit.data.text import LabelError, numbers, read_json


def claims(file: Path, head: str) -> bool:
    # A list is a model's results, not a dataset.
    return not head.lstrip().startswith("[") and '"keypoints"' in head and '"shapes"' not in head


def read(folder: Folder, files: list[Path]) -> None:
    first_names: list[str] = []
    for file in files:
        with folder.reading(file):
            document = read_json(file)
            photos = {str(image["id"]): image for image in document["images"]}
            if len(photos) < len(document["images"]):
                raise LabelError("two images have the same id")
            categories = {str(category["id"]): category for category in document.get("categories") or []}
            faces = [
                (place, face)
                for place, face in enumerate(document["annotations"])
                if face.get("keypoints") and face.get("iscrowd") not in (1, "1")
            ]
            used = {str(face.get("category_id")) for _, face in faces}
            chosen = face_class({key: str(categories.get(key, {}).get("name", key)) for key in used})
            names = categories.get(chosen, {}).get("keypoints") or []
            first_names = first_names or names
            if names != first_names and len(names) == len(first_names):
                raise LabelError(f"its keypoints are not those of {folder.name(files[0])}, in the same order")
            for place, face in faces:
                if str(face.get("category_id")) == chosen:
                    with folder.reading(file, f"annotation {face.get('id', place)}") as source:
                        _add(folder, file, source, face, photos, len(names))


def _add(folder: Folder, file: Path, source: str, face: dict, photos: dict[str, Any], named: int) -> None:
    if (photo := photos.get(str(face["image_id"]))) is None:
        raise LabelError(f"image_id {face['image_id']} is not among the images")
    # COCO-WholeBody's `keypoints` are the body's.
    points_key, box_key = ("face_kpts", "face_box") if "face_kpts" in face else ("keypoints", "bbox")
    values = numbers([np.nan if value is None else value for value in face[points_key]], "a keypoint")
    if len(values) % 3 or (points_key == "keypoints" and named and len(values) != 3 * named):
        expected = f"the {named} points that its category names" if named else "each point"
        raise LabelError(f"keypoints has {len(values)} numbers, where x, y and v are needed for {expected}")
    triples = values.reshape(-1, 3)
    box = numbers(face.get(box_key) or [0, 0, 0, 0], box_key)
    if len(box) != 4:
        raise LabelError(f"{box_key} has {len(box)} numbers, not x, y, width and height")
    folder.add(
        source,
        folder.photo(photo["file_name"], file),
        np.where(triples[:, 2:] > 0, triples[:, :2], np.nan),
        [*box[:2], *(box[:2] + box[2:])] if box.any() else None,
        split=folder.split_of(file),
        size=[photo.get("width"), photo.get("height")],
    )
