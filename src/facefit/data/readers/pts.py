"""iBUG's .pts files, one to a face, each beside its photo. They count pixels from 1."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from facefit.data.readers.folder import Folder
from facefit.data.text import MAX_SMALL_BYTES, LabelError, number, read_lines

_FACE_NUMBER = re.compile(r"\s*_\d+$")


def read(folder: Folder, files: list[Path]) -> None:
    for file in files:
        with folder.reading(file, 1) as source:
            points = _points(file)
            # NAME_2.pts may be the second face of NAME.jpg.
            stems = file.stem, _FACE_NUMBER.sub("", file.stem)
            photo = folder.photo_called(file.parent, stems[0]) or folder.photo_called(file.parent, stems[1])
            photo = photo or folder.photo_in_twin(file) or file.with_suffix(".jpg")
            folder.add(source, photo, points, **_place_in_300w(file))


def _points(file: Path) -> np.ndarray:
    stated, line = None, 1
    rows: list[tuple[float, float]] = []
    for line, text in read_lines(file, MAX_SMALL_BYTES):
        key, colon, value = text.partition(":")
        try:
            if colon and not rows:
                stated = number(value.strip(), "n_points") if key.strip().lower() == "n_points" else stated
            elif fields := text.strip("{}").split():
                if len(fields) != 2:
                    raise LabelError(f"expected a point as `x y`, found {text[:40]!r}")
                rows.append((number(fields[0], "x"), number(fields[1], "y")))
        except LabelError as error:
            raise LabelError(error.message, line) from None
    if not rows or stated not in (None, len(rows)):
        promised = "" if stated is None else f", but its n_points says {stated:g}"
        raise LabelError(f"the file has {len(rows)} points{promised}", line)
    points = np.array(rows)
    points[(points == -1).all(axis=1)] = np.nan  # the usual mark for a point that is not labelled
    return points - 1


def _place_in_300w(file: Path) -> dict[str, Any]:
    """300W's splits, subsets and photos with several faces, which only its folders' names tell."""
    parent, grandparent = file.parent.name.lower(), file.parent.parent.name.lower()
    collection = parent if parent in ("afw", "ibug") else grandparent
    if parent == "ibug":
        place = {"split": "test", "subsets": ("challenging",)}
    elif collection in ("helen", "lfpw") and parent == "testset":
        place = {"split": "test", "subsets": ("common",)}
    elif parent == "afw" or (collection in ("helen", "lfpw") and parent == "trainset"):
        place = {"split": "train"}
    else:
        return {}
    # NAME_1 and NAME_2 are faces of one photo. Elsewhere, such names say nothing: face_1, face_2...
    photo = re.fullmatch(r"(\d+|image_\d+)\s*_\d+", file.stem)
    return {**place, "group": f"{collection}/{photo[1]}" if photo else None}
