"""Ultralytics YOLO pose: a line is `class cx cy w h` and then the points, all as fractions of the photo."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from facefit.data.orientation import photo_header
from facefit.data.readers.folder import Folder, face_class, folder_split
from facefit.data.text import LabelError, numbers, read_lines, read_yaml

Rows = list[tuple[int, np.ndarray]]


def claims(file: Path, head: str) -> bool:
    if file.suffix.lower() != ".txt":
        return "kpt_shape" in head
    return (
        re.match(r"\s*\d+(\.0*)?([ \t]+-?[0-2](\.\d*)?(e-?\d+)?){12,}[ \t]*(\r|\n|$)", head[:200_000])
        is not None
    )


def read(folder: Folder, files: list[Path]) -> None:
    configs = [file for file in files if file.suffix.lower() != ".txt"]
    labels = _read_labels(folder, set(files), whole=bool(configs) or folder.only is None)
    with folder.reading((configs or files)[0]):
        config = read_yaml(configs[0]) if configs else {}
        rows = [values for own in labels.values() for _, values in own]
        count, width = config.get("kpt_shape") or (None, _guess_width(rows))
        if width not in (2, 3):
            raise LabelError("kpt_shape must be [points, 2] or [points, 3]")
        if (order := config.get("flip_idx")) and order != sorted(order):
            count = count or len(order)
            if sorted(order) != list(range(count)) or any(order[j] != i for i, j in enumerate(order)):
                raise LabelError(f"flip_idx must list all {count} points, swapped in pairs")
            folder.mirror = [(i, j) for i, j in enumerate(order) if i < j]
        names = config.get("names") or {}
        names = dict(enumerate(names)) if isinstance(names, list) else names
        chosen = face_class({f"{row[0]:g}": str(names.get(row[0], f"{row[0]:g}")) for row in rows})
        split_of = _splitter(folder, config, configs[0].parent if configs else folder.root)

        for file, own in labels.items():
            for line, values in own:
                if f"{values[0]:g}" == chosen:
                    with folder.reading(file, line) as source:
                        photo, size = _photo(folder, file)
                        points = _points(values[5:], count, width) * size
                        centre, half = values[1:3] * size, values[3:5] * size / 2
                        box = [*(centre - half), *(centre + half)] if half.any() else None
                        folder.add(source, photo, points, box, split=split_of(photo))


def _find_photo(folder: Folder, file: Path) -> Path | None:
    return folder.photo_in_twin(file) or folder.photo_called(file.parent, file.stem)


def _photo(folder: Folder, file: Path) -> tuple[Path, np.ndarray]:
    if (photo := _find_photo(folder, file)) is None:
        raise LabelError(f"no such photo: {file.stem}.* is neither beside it nor in a parallel images folder")
    try:
        return photo, np.array(photo_header(photo).displayed)
    except (ValueError, OSError) as error:
        raise LabelError(f"{folder.name(photo)}: {error}") from None


def _read_labels(folder: Folder, claimed: set[Path], whole: bool) -> dict[Path, Rows]:
    """The claimed files, and those that are labels by their place, however broken they are."""
    labels: dict[Path, Rows] = {}
    for file in folder.files:
        if file.suffix.lower() != ".txt" or file.name == "classes.txt":
            continue
        with folder.reading(file):
            placed = whole and ("/labels/" in f"/{folder.name(file)}" or _find_photo(folder, file))
            for line, text in read_lines(file) if placed or file in claimed else []:
                with folder.reading(file, line):
                    labels.setdefault(file, []).append((line, numbers(text.split(), "a field")))
    return labels


def _guess_width(rows: list[np.ndarray]) -> int:
    """With no data.yaml: points have a visibility if every third number is 0, 1 or 2."""
    flagged = sum(len(row) % 3 == 2 and bool(np.isin(row[7::3], (0, 1, 2)).all()) for row in rows)
    return 3 if 2 * flagged > len(rows) else 2


def _points(values: np.ndarray, count: int | None, width: int) -> np.ndarray:
    if not values.size or values.size % width or (count and values.size != count * width):
        wanted = f"kpt_shape asks for {count * width}" if count else f"each point takes {width}"
        raise LabelError(f"{values.size} numbers follow the box, but {wanted}")
    rows = values.reshape(-1, width)
    points = rows[:, :2]
    labelled = rows[:, 2] > 0 if width == 3 else ~((points == 0).all(axis=1) | (points == -1).all(axis=1))
    if (np.abs(points[labelled]) > 3).any():
        raise LabelError("YOLO coordinates are fractions of the photo's size, but these look like pixels")
    return np.where(labelled[:, None], points, np.nan)


def _splitter(folder: Folder, config: dict[str, Any], home: Path) -> Callable[[Path], str | None]:
    """A photo's split, from the folders or the lists of photos that data.yaml names."""
    places: dict[str, set[str]] = {}
    for split in ("train", "val", "test"):
        entries = config.get(split) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            listed = home / entry
            if listed in folder.files and listed.suffix == ".txt":
                names = [folder.name(folder.photo(text, listed)) for _, text in read_lines(listed)]
            else:
                names = ["/".join(part for part in re.split(r"[/\\]", entry) if part.strip("."))]
            for name in names:
                places.setdefault(name, set()).add(split)

    def split_of(photo: Path) -> str | None:
        name = folder.name(photo)
        parts = name.split("/")
        runs = ("/".join(parts[start:end]) for end in range(len(parts), 0, -1) for start in range(end))
        splits = next((places[run] for run in runs if run in places), set())
        # `val` often just repeats `train`.
        return next(iter(splits)) if len(splits) == 1 else folder_split(name)

    return split_of
