"""Judge a dataset in one pass, and work out its scheme, groups and splits."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from facefit.data.faults import LEFT_OUT, photo_faults, rotation_faults, shape_faults
from facefit.data.groups import Grouping, group_faces
from facefit.data.infer import settle_scheme
from facefit.data.photos import Look, look_at
from facefit.data.readers import read_folder
from facefit.data.readers.folder import Folder, natural
from facefit.data.sample import MIN_POINTS, Problem, Sample
from facefit.data.scheme import Scheme, load_scheme
from facefit.data.shapes import extent, mean_shape
from facefit.data.snapshot import MANIFEST, Record, Snapshot
from facefit.data.splits import assign_splits, outranked
from facefit.errors import FacefitError


@dataclass
class Checked:
    """`samples` are the faces with a usable photo and point count; `records` place each of them."""

    format: str
    faces: int
    problems: list[Problem]
    scheme: Scheme | None = None
    samples: list[Sample] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(problem.severity != "error" for problem in self.problems)


def check_dataset(path: Path, scheme: str | Path | None = None, previous: Snapshot | None = None) -> Checked:
    folder = read_folder(path)
    checked = Checked(folder.format, len(folder.samples), folder.problems)
    labelled = {sample.image for sample in folder.samples}
    if checked.ok and not folder.only and (bare := [path for path in folder.photos if path not in labelled]):
        others = f", nor have {len(bare) - 1} others" if len(bare) > 1 else ""
        folder.warn(folder.name(bare[0]), "no-labels", f"this photo has no labelled face{others}")
    samples, looks = _usable(folder, scheme)
    if samples:
        if (folder.root / MANIFEST).is_file():
            previous = previous or Snapshot.open(folder.root)
        faults = [(i, p) for i, s in enumerate(samples) for p in photo_faults(s, looks[i].header)]
        mean = mean_shape(np.array([sample.points for sample in samples], dtype=np.float32))
        try:
            checked.scheme = settle_scheme(mean, scheme, folder.mirror, previous.scheme if previous else None)
        except FacefitError as error:
            checked.problems.append(Problem("", "scheme", str(error)))
        faults += shape_faults(samples, mean, checked.scheme or settle_scheme(mean))
        checked.problems += rotation_faults(samples, [look.header for look in looks], checked.scheme)
        if never := np.flatnonzero(
            np.logical_and.reduce([np.isnan(s.points[:, 0]) for s in samples])
        ).tolist():
            message = f"no face labels point {', '.join(map(str, never[:10]))}, so the model cannot learn it"
            checked.problems.append(Problem("", "never-labelled", message, "warning"))
        checked.samples = samples
        _place(checked, looks, group_faces(samples, looks, previous), faults)
    unique = dict.fromkeys(checked.problems)
    checked.problems = sorted(unique, key=lambda problem: (problem.severity, natural(problem.source)))
    return checked


def _usable(folder: Folder, scheme: str | Path | None) -> tuple[list[Sample], list[Look]]:
    """The faces with the right number of points and a photo that decodes. The rest become problems."""
    if not folder.samples:
        return [], []
    problems, counts = folder.problems, Counter(len(sample.points) for sample in folder.samples)
    count, faces = counts.most_common(1)[0]
    if count < MIN_POINTS:
        message = f"the faces have {count} points, and facefit needs at least {MIN_POINTS}"
        problems.append(Problem(folder.samples[0].source, "point-count", message))
        return [], []
    if scheme is not None and (stated := load_scheme(scheme, count).points) in counts:
        count, faces = stated, counts[stated]

    real_folder, local = cache(Path.resolve), []
    for sample in folder.samples:
        if len(sample.points) != count:
            message = f"{len(sample.points)} points, where {faces} other faces have {count}"
            problems.append(Problem(sample.source, "point-count", message))
        if (image := sample.image) and os.path.lexists(image):
            real = Path(os.path.realpath(image)) if image.is_symlink() else real_folder(image.parent)
            if not real.is_relative_to(folder.root):
                message = (
                    f"{sample.name} leads outside the dataset, and facefit copies nothing from there. "
                    "Copy the photo in, or name a folder that holds both labels and photos"
                )
                problems.append(Problem(sample.source, "outside-dataset", message))
                continue
        local.append(sample)

    samples, looks = [], []
    for sample, look in zip(local, look_at(local), strict=True):
        if isinstance(look, str):
            kind = "missing-photo" if look == "no such photo" else "broken-photo"
            problems.append(Problem(sample.source, kind, f"{sample.name}: {look}"))
        elif len(sample.points) == count:
            samples.append(sample)
            looks.append(look)
    return samples, looks


def _place(
    checked: Checked, looks: list[Look], grouping: Grouping, faults: list[tuple[int, Problem]]
) -> None:
    """Split the faces, leave out those that would leak or mislead, and say what was done."""
    samples, groups = checked.samples, grouping.groups
    splits = assign_splits(groups, [sample.split for sample in samples], grouping.past)
    faulty = set()
    for face, problem in faults:
        # A dataset's own test set stays whole, so that scores on it compare with other people's.
        if problem.kind in LEFT_OUT and (samples[face].split != "test" or problem.kind == "no-extent"):
            faulty.add(face)
            problem = replace(problem, message=f"{problem.message}; the face is left out")
        checked.problems.append(problem)

    leaks = outranked(groups, splits)
    for face, other in leaks.items():
        twin = samples[other]
        named = twin.group and twin.group == samples[face].group
        relation = f"is in group {twin.group} with" if named else "shares its photo, or a copy, with"
        message = f"left out: this {splits[face]} face {relation} {splits[other]} face {twin.source}"
        checked.problems.append(Problem(samples[face].source, "shared-between-splits", message, "warning"))
    copies = {later: first for first, later in reversed(grouping.copies) if not leaks.keys() & {first, later}}
    for later, first in copies.items():
        message = f"{samples[later].name} is a near-copy of {samples[first].name}; they share a split"
        checked.problems.append(Problem(samples[later].source, "near-copy", message, "warning"))
    for later, first in _duplicates(samples, looks):
        if not leaks.keys() & {first, later}:
            message = f"the same face of the same photo as {samples[first].source}"
            checked.problems.append(Problem(samples[later].source, "duplicate", message, "warning"))

    checked.records = [
        Record.model_validate(
            {
                "name": sample.name,
                "photo": f"{look.digest}.{look.header.kind}",
                "group": groups[face],
                "split": splits[face],
                "excluded": face in faulty or face in leaks,
                "stated": sample.split,
                "named": sample.group,
                "subsets": sample.subsets,
            }
        )
        for face, (sample, look) in enumerate(zip(samples, looks, strict=True))
    ]
    checked.notes = list(_notes(checked, len(leaks), len(faulty - leaks.keys())))


def _duplicates(samples: list[Sample], looks: list[Look]) -> Iterator[tuple[int, int]]:
    """Faces labelled twice on one photo, each with the first."""
    boxes = np.array([extent(sample.points) for sample in samples])
    earlier: dict[str, list[int]] = defaultdict(list)
    for face, look in enumerate(looks):
        if others := earlier[look.digest]:
            gaps = np.abs(boxes[others] - boxes[face]).max(axis=1)
            if gaps.min() <= 0.1 * (boxes[face, 2:] - boxes[face, :2]).max():
                yield face, others[int(gaps.argmin())]
                continue
        others.append(face)


def _notes(checked: Checked, leaks: int, faulty: int) -> Iterator[str]:
    if scheme := checked.scheme:
        if scheme.mirror is None:
            yield "Flipping is off: the scheme has no mirror pairs. A scheme file can list them."
        if scheme.interocular is None:
            yield "Errors are relative to the box's diagonal: a scheme file can name the interocular points."
    if leaks:
        yield f"Left out, as copies of validation or test faces or in a group with them: {leaks}."
    if faulty:
        yield f"Left out for faulty labels, which `facefit data check` names: {faulty}."
    if 0 < (boxless := sum(sample.box is None for sample in checked.samples)) < len(checked.samples):
        yield f"Faces with no box, for which the labels' extent stands in: {boxless}."
    filled = {record.split for record in checked.records if not record.excluded}
    if empty := [split for split in ("train", "val", "test") if split not in filled]:
        yield f"No {' or '.join(empty)} faces: training needs three unrelated photos not marked as test."
