"""Group a dataset's faces, and recognise those of its previous version."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from facefit.data.copies import find_copies
from facefit.data.photos import Look, look_at
from facefit.data.sample import Sample
from facefit.data.snapshot import Snapshot
from facefit.data.splits import RANK, Past, connect


class Grouping(NamedTuple):
    groups: list[str]
    past: list[Past | None]
    copies: list[tuple[int, int]]  # pairs of faces on different files that show the same thing


def group_faces(
    samples: Sequence[Sample], looks: Sequence[Look], previous: Snapshot | None = None
) -> Grouping:
    """Faces of one photo, of its near-copies and of one named group belong together.

    A group keeps the name that it had, and a new one is named after its first photo's digest. An old face
    is known by its photo's bytes, or by its pixels if the photo has been saved again since.
    """
    count, records = len(samples), previous.records if previous else []
    digests = {look.digest for look in looks}
    before: dict[str, list[tuple[str, Past]]] = defaultdict(list)
    for record in records:
        before[record.digest].append((record.name, Past(record.group, record.split, record.stated)))
    gone = [index for index, record in enumerate(records) if record.digest not in digests]
    seen = look_at(previous.samples(gone)) if previous and gone else []
    gone_looks = [(index, look) for index, look in zip(gone, seen, strict=True) if isinstance(look, Look)]

    every = [*looks, *(look for _, look in gone_looks)]
    copies = find_copies(every)
    named = [sample.group for sample in samples] + [records[index].named for index, _ in gone_looks]
    keys = [(look.digest, name and f"named {name}") for look, name in zip(every, named, strict=True)]
    components = connect(keys, copies).tolist()

    inherited: dict[int, list[Past]] = defaultdict(list)
    for component, digest in {(c, look.digest) for c, look in zip(components, every, strict=True)}:
        inherited[component] += [past for _, past in before.get(digest, [])]
    names: dict[int, str] = {}
    for component, look in zip(components, every, strict=True):
        names[component] = min(names.get(component, look.digest), look.digest)
    names |= {component: min(past.group for past in old) for component, old in inherited.items() if old}
    # What a group that has lost all its old photos hands on to their copies.
    kept = {component for component, look in zip(components, looks, strict=False) if look.digest in before}
    legacy = {c: _guarded(old) for c, old in inherited.items() if old and c not in kept}

    def past_of(sample: Sample, look: Look, component: int) -> Past | None:
        same_photo = before.get(look.digest, [])
        same_file = [past for name, past in same_photo if name == sample.name]
        candidates = same_file or [past for _, past in same_photo]
        alike = [past for past in candidates if past.stated == sample.split]
        return _guarded(alike or candidates) if candidates else legacy.get(component)

    return Grouping(
        [names[component] for component in components[:count]],
        [past_of(*face) for face in zip(samples, looks, components, strict=False)],
        [pair for pair in copies if pair[1] < count],
    )


def _guarded(pasts: list[Past]) -> Past:
    return max(pasts, key=lambda past: (RANK[past.split], past.group, past.stated or ""))
