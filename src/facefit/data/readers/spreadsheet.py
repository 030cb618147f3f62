"""Labels in a CSV file: one face to a row, with its columns found by name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facefit.data.readers.folder import SPLITS, Folder, in_order
from facefit.data.readers.table import Row, find_header, read_table
from facefit.data.text import LabelError

# Other names for a column, the most telling first.
_PHOTO = (
    *("image_path", "imagepath", "img_path", "file_path", "filepath", "path", "image", "image_file"),
    *(
        "image_name",
        "imagename",
        "file_name",
        "filename",
        "file",
        "photo",
        "img",
        "picture",
        "name",
        "image_id",
    ),
)
_SPLIT = ("split", "set", "partition")
_GROUP = ("group", "person", "person_id", "subject", "subject_id", "identity", "video", "video_id")
_SIZES = [(f"{prefix}width", f"{prefix}height") for prefix in ("image_", "img_", "photo_", "")]
_CORNERS = (
    "x1 y1 x2 y2",
    "x0 y0 x1 y1",
    "xmin ymin xmax ymax",
    "x_min y_min x_max y_max",
    "left top right bottom",
)
_CORNER_AND_SIZE = ("x y w h", "x y width height", "left top width height")
_SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "average", "mean")
_AXES = {"x": "x", "y": "y", **dict.fromkeys(["v", "vis", "visible", "visibility"], "v")}


def claims(file: Path, head: str) -> bool:
    return file.name.lower() != "groups.csv" and find_header(head, _is_header) is not None


def _is_header(names: list[str]) -> bool:
    # Two pairs are only a box.
    return sum("x" in axes and "y" in axes for axes in _point_columns(names).values()) > 2


def _first(names: Iterable[str], columns: list[str]) -> str | None:
    return next((name for name in names if name in columns), None)


def _point_columns(columns: list[str]) -> dict[str, dict[str, list[str]]]:
    """Each point's columns by axis: `x3`, `3_x`, `nose_x`, `x_nose`, `px3` and `noseX` all name an x."""
    points: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    known = set(columns)
    for column in columns:
        words = re.findall(r"\d{1,18}|[^\W\d_]+", column)
        words = [str(int(word)) if word.isdecimal() else word for word in words]
        if (at := next((i for i, word in enumerate(words) if word in _AXES), None)) is not None:
            points["_".join(words[:at] + words[at + 1 :])][_AXES[words[at]]].append(column)
        elif (joined := re.fullmatch(r"(\w+?)([xy])(_?\d*)", column)) and all(
            joined[1] + axis + joined[3] in known for axis in "xy"
        ):
            points[joined[1] + joined[3]][joined[2]].append(column)
    return {name: axes for name, axes in points.items() if "x" in axes or "y" in axes}


def _box_columns(columns: list[str]) -> tuple[list[str], bool]:
    """The box's four columns, if any, and whether the last two are a width and a height."""
    bare = sum(bool(re.fullmatch(r"[xy]\d+", column)) for column in columns)
    for prefix in ("box_", "bbox_", "face_", "rect_", "bb_", ""):
        for spelling in (*_CORNERS, *_CORNER_AND_SIZE):
            names = [prefix + word for word in spelling.split()]
            # Numbered corners are a box only where they are not part of a longer run of points.
            run = f"{prefix}x3" in columns or (not prefix and bare > 4)
            if set(names) <= set(columns) and not (run and spelling[1].isdigit()):
                return names, spelling in _CORNER_AND_SIZE
    return [], False


def read(folder: Folder, files: list[Path]) -> None:
    order: list[str] = []
    for file in files:
        with folder.reading(file):
            table = read_table(file, _is_header)
            box, sized = _box_columns(table.columns)
            rest = [column for column in table.columns if column not in box]
            points = _points(rest, table.line)
            if (photo := _first(_PHOTO, rest)) is None:
                raise LabelError("no column names the photo; call it `image`", table.line)
            if sorted(points) != sorted(order):  # files that name the same points share the first one's order
                numbered = len({re.sub(r"\d+", "", name) for name in points}) == 1
                if order and not numbered:
                    raise LabelError(f"its points are not those of {folder.name(files[0])}", table.line)
                order = in_order(points) if numbered else list(points)
            size = next((pair for pair in _SIZES if set(pair) <= set(rest)), ())
            split, group, file_split = _first(_SPLIT, rest), _first(_GROUP, rest), folder.split_of(file)
            for row in table:
                with folder.reading(file, row.line) as source:
                    if row.text(photo).lower().rstrip(":") in _SUMMARY_ROWS:
                        continue
                    folder.add(
                        source,
                        folder.photo(row.text(photo), file),
                        [_point(row, *points[name]) for name in order],
                        _box(row, box, sized),
                        size=[row.number(column) for column in size],
                        group=row.text(group) or None,
                        **_splits(row, split, file_split),
                    )


def _points(columns: list[str], line: int) -> dict[str, list[str]]:
    points = {}
    for name, axes in _point_columns(columns).items():
        if twice := next((found for found in axes.values() if len(found) > 1), None):
            raise LabelError(
                f"columns {' and '.join(twice)} name the same point; call a box's box_x1...", line
            )
        if "x" not in axes or "y" not in axes:
            (column,) = axes.get("x") or axes["y"]
            raise LabelError(f"column {column} has no {'y' if 'x' in axes else 'x'} to go with it", line)
        points[name] = axes["x"] + axes["y"] + axes.get("v", [])
    return points


def _point(row: Row, x: str, y: str, visible: str | None = None) -> tuple[float, float]:
    point = row.number(x), row.number(y)
    hidden = visible is not None and row.text(visible).lower() in ("0", "0.0", "0,0", "false", "no")
    return (np.nan, np.nan) if hidden or point == (-1, -1) else point


def _box(row: Row, columns: list[str], sized: bool) -> np.ndarray | None:
    box = np.array([row.number(column) for column in columns])
    if np.isnan(box).all():
        return None
    return np.concatenate([box[:2], box[:2] + box[2:]]) if sized else box


def _splits(row: Row, column: str | None, default: str | None) -> dict[str, Any]:
    stated = row.text(column).lower()
    if stated and stated not in SPLITS:
        raise row.error(f"{column} is {stated!r}; it must be train, val, test or empty")
    subsets = re.findall(r"[^\s;,|]+", row.text("subsets") or row.text("subset"))
    if not stated and len(subsets) == 1 and subsets[0].lower() in SPLITS:  # some tools call a split a subset
        stated = subsets.pop().lower()
    return {"split": SPLITS.get(stated, default), "subsets": tuple(subsets)}


def apply_groups(folder: Folder) -> None:
    """`groups.csv`, with the columns `image` and `group`, names groups for labels in any format."""
    file = next((path for path in folder.files if folder.name(path).lower() == "groups.csv"), None)
    if file is None:
        return
    groups: dict[str, str] = {}
    labelled = {sample.name for sample in folder.samples}
    with folder.reading(file):
        for row in read_table(file, ["image", "group"]):
            with folder.reading(file, row.line):
                photo, group = folder.photo(row.text("image"), file), row.text("group")
                if (name := folder.name(photo)) not in labelled and not photo.is_file():
                    raise row.error(f"{name}: no such photo")
                if group and groups.setdefault(name, group) != group:
                    raise row.error(f"{name} is already in group {groups[name]}")
    folder.samples = [replace(face, group=groups.get(face.name, face.group)) for face in folder.samples]
