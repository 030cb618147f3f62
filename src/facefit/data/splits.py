"""Groups of faces that must stay together, and the split that each face is in."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

SHARES = {"test": 0.15, "val": 0.08}
RANK = {"train": 0, "val": 1, "test": 2}


class Past(NamedTuple):
    """Where a face was in the previous version of the data, and what the dataset itself said then."""

    group: str
    split: str
    stated: str | None


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


def connect(keys: Sequence[Iterable[str | None]], links: Iterable[tuple[int, int]] = ()) -> np.ndarray:
    """A number for each face, shared by all faces that a common key or a link joins."""
    from scipy.sparse import coo_array  # half a second that readers and `predict` need not pay
    from scipy.sparse.csgraph import connected_components

    first: dict[str, int] = {}
    edges = [(first.setdefault(key, face), face) for face, own in enumerate(keys) for key in own if key]
    ends = np.array([*edges, *links], dtype=int).reshape(-1, 2).T
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(keys), len(keys)))
    return connected_components(graph, directed=False)[1]


def assign_splits(
    groups: Sequence[str], stated: Sequence[str | None], past: Sequence[Past | None]
) -> list[str]:
    """Each face's split: the dataset's, else the one it had, else its group's, else drawn by group.

    A group can end up with faces in two splits, when the dataset says so or a new photo joins two old
    groups. `outranked` names the faces to leave out then.
    """
    provided = set(stated)
    fixed = [_fixed_split(now, then, provided) for now, then in zip(stated, past, strict=True)]
    held: dict[str, str] = {}
    for group, split, now in zip(groups, fixed, stated, strict=True):
        if split:
            # Newcomers follow a split that was drawn. The dataset's own test faces get no additions.
            follow = "train" if split == now else split
            held[group] = max(held.get(group, "train"), follow, key=RANK.__getitem__)

    sizes = Counter(groups)
    counts = Counter(split or held.get(group) for group, split in zip(groups, fixed, strict=True))
    free = sorted(sizes.keys() - held.keys(), key=short_hash)
    pool = sum(split not in SHARES for split in stated)
    for split, share in SHARES.items():
        if split in provided:
            continue
        wanted = share * pool - counts[split]
        spare = len(free) - (counts["train"] == 0)  # one group always stays to train on
        drawn: list[str] = []
        for group in free:
            if len(drawn) < spare and sizes[group] < 2 * wanted:
                drawn.append(group)
                wanted -= sizes[group]
        if not drawn and not counts[split] and spare > 0:
            drawn = [min(free, key=sizes.__getitem__)]
        held |= dict.fromkeys(drawn, split)
        free = [group for group in free if group not in held]
    return [split or held.get(group, "train") for group, split in zip(groups, fixed, strict=True)]


def _fixed_split(stated: str | None, past: Past | None, provided: set[str | None]) -> str | None:
    if stated in SHARES:
        return stated
    if past is None:
        return None
    # Only the user moves an old face: by calling it a training face where the dataset now has that split.
    moved = stated == "train" and (past.stated in SHARES or past.split in provided)
    return "train" if moved else past.split


def outranked(groups: Sequence[str], splits: Sequence[str]) -> dict[int, int]:
    """The faces whose group also has a face in a more guarded split, each with such a face."""
    members = defaultdict(list)
    for face, group in enumerate(groups):
        members[group].append(face)
    found: dict[int, int] = {}
    for faces in members.values():
        top = max(faces, key=lambda face: RANK[splits[face]])
        found |= {face: top for face in faces if splits[face] != splits[top]}
    return dict(sorted(found.items()))
