"""Results as JSON, CSV or COCO. Each writer is given one photo at a time, and keeps no points in memory."""

import csv
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from facefit.prediction.photos import Result, absolute
from facefit.stored import FORMAT

Write = Callable[[Result], None]

POSE = ("yaw_degrees", "pitch_degrees", "roll_degrees")


def describe_faces(result: Result) -> list[dict[str, Any]]:
    return [
        {
            "box": _rounded(result.boxes[index]),
            "box_score": None if result.scores is None else _rounded(result.scores[index]),
            "points": _rounded(face.points),
            "confidence": None if face.confidence is None else _rounded(face.confidence),
            "pose": None if face.pose is None else dict(zip(POSE, _rounded(face.pose), strict=True)),
        }
        for index, face in enumerate(result.faces)
    ]


def _rounded(values: np.ndarray) -> Any:
    # Not three places: a spreadsheet's 12.345 could also be twelve thousand.
    return np.asarray(values, np.float64).round(4).tolist()


@contextmanager
def _json_list(
    stream: TextIO, head: dict[str, Any], key: str, tail: dict[str, Any]
) -> Iterator[Callable[[Any], None]]:
    """One JSON object: `head`, a list under `key` that grows an item a line, then `tail` as it is by then."""
    stream.write(f'{json.dumps(head)[:-1]}, "{key}": [')
    separator = "\n"

    def append(item: Any) -> None:
        nonlocal separator
        stream.write(separator + json.dumps(item, allow_nan=False))
        separator = ",\n"

    yield append
    stream.write("\n]" + (f", {json.dumps(tail)[1:]}" if tail else "}") + "\n")


@contextmanager
def json_writer(stream: TextIO, about: dict[str, Any]) -> Iterator[Write]:
    def write(result: Result) -> None:
        width, height = result.size or (None, None)
        photo = {"image": str(result.path), "width": width, "height": height, "error": result.error}
        append(photo | {"faces": describe_faces(result)})

    with _json_list(stream, {"format": FORMAT, **about}, "photos", {}) as append:
        yield write


@contextmanager
def coco_writer(path: Path, scheme: dict[str, Any]) -> Iterator[Write]:
    """COCO keypoints, as pre-labels. A photo with no face is listed, so that a labelling tool shows it."""
    count, faces = scheme["points"], 0
    images: list[dict[str, Any]] = []
    head = {
        "info": {"description": "Predicted by facefit; not checked by a person", "format": FORMAT},
        "categories": [{"id": 1, "name": "face", "keypoints": [*map(str, range(count))], "skeleton": []}],
    }

    def write(result: Result) -> None:
        nonlocal faces
        if result.size is None:
            return
        width, height = result.size
        images.append(
            {"id": len(images) + 1, "file_name": _name(result, path), "width": width, "height": height}
        )
        for face in describe_faces(result):
            x1, y1, x2, y2 = face["box"]
            faces += 1
            append(
                {
                    "id": faces,
                    "image_id": len(images),
                    "category_id": 1,
                    "bbox": [x1, y1, round(x2 - x1, 4), round(y2 - y1, 4)],
                    "area": round((x2 - x1) * (y2 - y1), 2),
                    "iscrowd": 0,
                    "num_keypoints": count,
                    "keypoints": [value for point in face["points"] for value in (*point, 2)],
                }
            )

    with (
        _whole(path, "utf-8") as stream,
        _json_list(stream, head, "annotations", {"images": images}) as append,
    ):
        yield write


@contextmanager
def csv_writer(path: Path, scheme: dict[str, Any]) -> Iterator[Write]:
    """A row for each face, and a row with no points for a photo that has none."""
    points = range(scheme["points"])
    header = [
        "image",
        "error",
        "image_width",
        "image_height",
        "box_x1",
        "box_y1",
        "box_x2",
        "box_y2",
        "box_score",
    ]
    header += [*POSE, *(f"{axis}{index}" for index in points for axis in "xy")]
    header += [f"confidence{index}" for index in points]

    def write(result: Result) -> None:
        name = _name(result, path)
        # A spreadsheet runs a cell that starts with =, +, - or @. With ./ before it, it is the same path.
        photo = [
            name if name[0].isalnum() or name[0] == "." else f"./{name}",
            result.error,
            *(result.size or ()),
        ]
        for face in describe_faces(result) or [{}]:
            row = photo.copy()
            if face:
                row += [*face["box"], face["box_score"], *(face["pose"] or dict.fromkeys(POSE)).values()]
                row += [value for point in face["points"] for value in point] + (face["confidence"] or [])
            rows.writerow(row + [None] * (len(header) - len(row)))

    # Excel needs the byte-order mark to read accents. Quotes keep a name whole under any delimiter.
    with _whole(path, "utf-8-sig") as stream:
        rows = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
        rows.writerow(header)
        yield write


def _name(result: Result, output: Path) -> str:
    """The photo's path from the output file, which is where a reader looks for it."""
    return Path(os.path.relpath(absolute(result.path), output.parent.resolve())).as_posix()


@contextmanager
def _whole(path: Path, encoding: str) -> Iterator[TextIO]:
    """A file that appears only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("w", encoding=encoding, errors="replace", newline="") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
