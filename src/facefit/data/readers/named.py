"""Faces put together from named points, for the tools that store each point, or run of points, by itself."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facefit.data.readers.folder import Folder, in_order
from facefit.data.sample import MAX_POINTS, MIN_POINTS
from facefit.data.text import LabelError

Parts = dict[str, np.ndarray]  # name -> (K, 2), where K is 1 for a single point


class Mark(NamedTuple):
    """Something drawn on a photo: points, or a box's two corners."""

    label: str
    points: np.ndarray
    group: str | None = None
    line: int | None = None


@dataclass
class Draft:
    """A face whose points are not yet in order."""

    file: Path
    line: int | str | None
    parts: Parts
    group: str | None = None
    box: np.ndarray | None = None
    fields: dict[str, Any] = field(default_factory=dict)  # for `Folder.add`


def by_name(marks: list[Mark]) -> Parts:
    parts = {}
    for mark in marks:
        name = mark.label.strip()
        name = str(int(name)) if name.isdecimal() else name  # 07 is 7
        if name in parts:
            raise LabelError(
                f"one face has two points called {mark.label!r}. Give each point its own name, and each "
                "face of a photo its own group id",
                mark.line,
            )
        parts[name] = mark.points
    return parts


def gather(file: Path, marks: list[Mark], boxes: list[Mark]) -> list[Draft]:
    """Sort one photo's marks into faces: by group id, else by the box that they are in."""
    faces: dict[tuple[str | None, int], list[Mark]] = defaultdict(list)
    loose = [mark for mark in marks if mark.group is None]
    whole = len({mark.label for mark in loose}) == 1 and all(len(mark.points) >= MIN_POINTS for mark in loose)
    repeated = len({mark.label for mark in loose}) < len(loose)
    for index, mark in enumerate(marks):
        which = 0
        if mark.group is None and whole:
            which = index
        elif mark.group is None and repeated and boxes:
            if len(around := _around(mark.points, boxes)) != 1:
                message = f"cannot tell which face {mark.label!r} is on; give each face its own group id"
                raise LabelError(message, mark.line)
            which = around[0]
        faces[mark.group, which].append(mark)
    return [
        Draft(file, own[0].line or (group and f"group {group}"), by_name(own), group)
        for (group, _), own in faces.items()
    ]


def _around(points: np.ndarray, boxes: list[Mark]) -> list[int]:
    """The boxes that hold most of the labelled points."""
    labelled = points[~np.isnan(points[:, 0])]
    inside = (
        ((labelled >= box.points.min(0)) & (labelled <= box.points.max(0))).all(axis=1) for box in boxes
    )
    return [index for index, held in enumerate(inside) if 2 * held.sum() > len(labelled)]


def give_boxes(drafts: list[Draft], boxes: list[Mark]) -> None:
    """A face's box is the one in its group, else the one around it. Of several, the one labelled a face."""
    for draft in drafts:
        own = [box for box in boxes if box.group is not None and box.group == draft.group]
        loose = [box for box in boxes if box.group is None]
        own = own or [loose[index] for index in _around(np.concatenate(list(draft.parts.values())), loose)]
        own = [box for box in own if "face" in box.label.lower()] or own
        if len(own) == 1:
            draft.box = np.concatenate([own[0].points.min(axis=0), own[0].points.max(axis=0)])


def add_drafts(folder: Folder, drafts: list[Draft], declared: list[str] | None = None) -> None:
    """Give all faces the same points in the same order. A name that a face lacks is a point not labelled."""
    lengths: dict[str, Counter[int]] = defaultdict(Counter)
    for draft in drafts:
        for name, points in draft.parts.items():
            lengths[name][len(points)] += 1
    usual = {name: counts.most_common(1)[0][0] for name, counts in lengths.items()}
    # A name on one face alone is a slip of the keyboard, and would add a point to every face.
    slips = {name for name, counts in lengths.items() if counts.total() == 1 and len(drafts) >= 5}
    order = _order(usual.keys() - slips, declared)
    if (count := sum(usual.get(name, 1) for name in order)) > MAX_POINTS:
        raise LabelError(f"{count} points is over the limit of {MAX_POINTS}", path=drafts[0].file)
    for draft in drafts:
        with folder.reading(draft.file, draft.line) as source:
            for name, points in draft.parts.items():
                if name in slips and name not in order:
                    raise LabelError(f"no other face has a point called {name!r}: is it misspelt?")
                if len(points) != usual[name]:
                    raise LabelError(
                        f"{name!r} has {len(points)} points, where other faces have {usual[name]}"
                    )
            runs = [draft.parts.get(name, np.full((usual.get(name, 1), 2), np.nan)) for name in order]
            folder.add(source, points=np.concatenate(runs), box=draft.box, **draft.fields)


def _order(names: set[str], declared: list[str] | None) -> list[str]:
    if declared and names <= set(declared):
        return in_order(declared) if all(name.isdecimal() for name in declared) else declared
    if names and all(name.isdecimal() for name in names):
        first, last = min(map(int, names)), max(map(int, names))
        if first <= 1 and len(names) >= 0.75 * (last - first + 1):  # a gap is a point that nobody labelled
            return [str(index) for index in range(first, last + 1)]
    return in_order(names)
