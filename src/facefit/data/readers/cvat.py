"""CVAT for images 1.1: a face is a skeleton, one `points` shape, or a group of named points."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from facefit.data.readers.folder import SPLITS, Folder
from facefit.data.readers.named import Draft, Mark, add_drafts, by_name, gather, give_boxes
from facefit.data.text import LabelError, attributes, line_of, numbers, read_xml


def claims(file: Path, head: str) -> bool:
    return "<annotations" in head and any(
        tag in head for tag in ("<points", "<skeleton", "<polyline", "<meta")
    )


def read(folder: Folder, files: list[Path]) -> None:
    drafts: list[Draft] = []
    declared: list[str] = []
    for file in files:
        with folder.reading(file):
            root = read_xml(file)
            if (track := root.find("track")) is not None:
                raise LabelError(
                    "these are video tracks; export the task as `CVAT for images`", line_of(track)
                )
            # A skeleton's points are labels with a parent, listed in their order.
            labels = [label for label in root.iterfind("meta//label") if label.findtext("parent")]
            declared = declared or list(dict.fromkeys(label.findtext("name", "").strip() for label in labels))
            has_points = root.find("image//points") is not None
            if has_points and (line := root.find("image/polyline")) is not None:
                folder.warn(
                    folder.source(file, line_of(line)), "ignored", "polylines beside points are not read"
                )
            for image in root.iterfind("image"):
                with folder.reading(file, line_of(image)):
                    drafts += _faces(folder, file, image, "points" if has_points else "polyline")
    add_drafts(folder, drafts, declared)


def _faces(folder: Folder, file: Path, image: Element, tag: str) -> list[Draft]:
    boxes = [
        Mark(box.get("label", ""), attributes(box, "xtl", "ytl", "xbr", "ybr").reshape(2, 2), _group(box))
        for box in image.iterfind("box")
    ]
    drafts = [
        Draft(file, line_of(skeleton), by_name(marks), _group(skeleton))
        for skeleton in image.iterfind("skeleton")
        if (marks := [_mark(point) for point in skeleton.iterfind("points")])
    ]
    drafts += gather(file, [_mark(shape) for shape in image.iterfind(tag)], boxes)
    give_boxes(drafts, boxes)
    name, subset = image.attrib["name"], image.get("subset", "")
    # A project's export keeps each subset's photos in a folder of their own.
    in_subset = f"images/{subset}/{name}"
    for draft in drafts:
        draft.fields = {
            "image": folder.photo(
                in_subset if subset and (file.parent / in_subset).is_file() else name, file
            ),
            "split": SPLITS.get(subset.lower()) or folder.split_of(file),
            "size": [image.get("width"), image.get("height")],
        }
    return drafts


def _group(shape: Element) -> str | None:
    return None if shape.get("group_id", "0") == "0" else shape.get("group_id")


def _mark(shape: Element) -> Mark:
    pairs = [pair.split(",") for pair in shape.attrib["points"].strip("; ").split(";")]
    if any(len(pair) != 2 for pair in pairs):
        raise LabelError("points must be written as x,y;x,y", line_of(shape))
    points = np.array([numbers(pair) for pair in pairs])
    if shape.get("outside") == "1":  # an occluded point is still labelled; one marked outside is not
        points[:] = np.nan
    return Mark(shape.get("label", ""), points, _group(shape), line_of(shape))
