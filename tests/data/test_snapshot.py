import json
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest

from facefit import FacefitError, read_dataset
from facefit.data.snapshot import Snapshot, write_snapshot
from facefit.data.splits import Past, assign_splits
from tests.data import formats as f


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def splits(snapshot):
    return dict(zip(snapshot.names, snapshot.splits.tolist(), strict=True))


def save_copy(folder, index, name):
    """The photo enlarged, cropped, brightened and saved as JPEG, with its points."""
    rgb, points = f.face(index)
    larger = cv2.resize(rgb, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    f.save_photo(folder / name, cv2.convertScaleAbs(larger[6:, 10:], alpha=0.9, beta=20), quality=70)
    return {name: points * 2 + 0.5 - np.array([10, 6])}


@pytest.fixture
def first(tmp_path):
    faces = f.save_faces(source := tmp_path / "in", range(40))
    f.write_csv(source, faces)
    return source, faces, write_snapshot(source, tmp_path / "v1")


def test_the_same_input_gives_the_same_bytes_and_is_not_touched(tmp_path, first):
    source, _, snapshot = first
    before = contents(source)
    moved = shutil.copytree(source, tmp_path / "test")
    assert Counter(snapshot.splits) == {"train": 31, "val": 3, "test": 6}
    assert contents(write_snapshot(moved, tmp_path / "a").folder) == contents(snapshot.folder)
    assert contents(write_snapshot(source, tmp_path / "b", previous=snapshot).folder) == contents(
        snapshot.folder
    )
    assert contents(source) == before
    assert all(path.stat().st_nlink == 1 and not path.is_symlink() for path in snapshot.images)


def test_a_snapshot_is_a_dataset(tmp_path, first):
    _, faces, snapshot = first
    samples = read_dataset(snapshot.folder)
    assert {sample.name: sample.split for sample in samples} == splits(snapshot)
    assert np.allclose(samples[3].points, faces["f3.png"]) and (samples[3].load() == f.face(3)[0]).all()
    assert splits(write_snapshot(snapshot.folder, tmp_path / "again")) == splits(snapshot)


def test_a_newer_or_tampered_snapshot_is_refused(first):
    file = first[2].folder / "snapshot.json"
    manifest = json.loads(file.read_text())
    file.write_text(json.dumps(manifest | {"format": 2}))
    with pytest.raises(FacefitError, match="format 2; upgrade facefit"):
        Snapshot.open(file.parent)
    manifest["faces"][0]["photo"] = "../../private.jpg"
    file.write_text(json.dumps(manifest))
    with pytest.raises(FacefitError, match="damaged snapshot"):
        Snapshot.open(file.parent)


def test_old_faces_never_move(tmp_path, first):
    source, faces, old = first
    later = f.save_faces(source, range(40, 60))
    for index in range(2, 40):  # two are dropped; the rest are corrected, and renamed or saved again
        (source / f"f{index}.png").rename(source / f"{index}.png")
        later |= (
            {f"{index}.png": faces[f"f{index}.png"] + 0.3}
            if index % 2
            else save_copy(source, index, f"{index}.jpg")
        )
    f.write_csv(source, dict(reversed(later.items())))
    new = write_snapshot(source, tmp_path / "v2", previous=old)
    places = {name.split(".")[0]: place for place, name in enumerate(new.names)}
    kept = [places[str(index)] for index in range(2, 40)]
    assert (new.splits[kept] == old.splits[2:]).all() and (new.groups[kept] == old.groups[2:]).all()
    assert Counter(new.splits) == {"train": 44, "val": 5, "test": 9}

    unseen = new.unseen(range(len(new)), old.identities(old.indices("train")))
    assert set(range(len(new))) - set(unseen) == {place for place in kept if new.splits[place] == "train"}


def test_a_face_returns_to_its_split_once_corrected(tmp_path, first):
    source, faces, old = first
    name = old.names[old.indices("test")[0]]
    f.write_csv(source, faces | {name: faces[name][old.scheme.flip_order()]})
    broken = write_snapshot(source, tmp_path / "v2", previous=old)
    assert splits(broken) == splits(old) | {name: "excluded"}
    f.write_csv(source, faces)
    assert splits(write_snapshot(source, tmp_path / "v3", previous=broken)) == splits(old)


def test_training_copies_of_test_faces_are_left_out(tmp_path):
    source = tmp_path / "in"
    f.write_pts(source / "test", f.save_faces(source / "test", range(4)))
    train = f.save_faces(source / "train", [0, *range(4, 20)]) | save_copy(source / "train", 1, "saved.jpg")
    rgb, points = f.face(2)
    f.save_photo(source / "train/mirrored.png", rgb[:, ::-1])
    order = write_snapshot(source / "test", tmp_path / "test").scheme.flip_order()
    train["mirrored.png"] = np.c_[rgb.shape[1] - 1 - points[:, 0], points[:, 1]][order]
    f.write_pts(source / "train", train)
    snapshot = write_snapshot(source, tmp_path / "out")
    left_out = {snapshot.names[index] for index in snapshot.indices("excluded")}
    assert left_out == {"train/f0.png", "train/saved.jpg", "train/mirrored.png"}
    assert len(snapshot.indices("test")) == 4 and any("copies" in note for note in snapshot.notes)


def test_named_groups_stay_together_and_joining_old_groups_leaks_nothing(tmp_path, first):
    source, faces, old = first
    rows = "".join(f"{name},person {row // 4}\n" for row, name in enumerate(faces))
    (source / "groups.csv").write_text("image,group\n" + rows)
    fresh = write_snapshot(source, tmp_path / "fresh")
    assert (fresh.splits.reshape(10, 4) == fresh.splits[::4, None]).all()
    assert set(fresh.splits) == {"train", "val", "test"}

    joined = write_snapshot(source, tmp_path / "v2", previous=old)
    assert ((joined.splits == old.splits) | (joined.splits == "excluded")).all()
    assert all(len(set(person) - {"excluded"}) == 1 for person in joined.splits.reshape(10, 4))
    trained = old.identities(old.indices("train"))
    tainted = (old.splits == "train").reshape(10, 4).any(axis=1).repeat(4)
    assert joined.unseen(range(40), trained).tolist() == np.flatnonzero(~tainted).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_splits_keep_groups_whole_and_only_grow(seed):
    random = np.random.default_rng(seed)
    names = random.integers(3, 60)
    groups = [f"{seed}-{group}" for group in (0, 1, 2, *random.integers(0, names, random.integers(200)))]
    old = assign_splits(groups, [None] * len(groups), [None] * len(groups))
    assert set(old) == {"train", "val", "test"}
    added = [f"{seed}-{group}" for group in random.integers(0, 2 * names, 100)]
    past = [Past(group, split, None) for group, split in zip(groups, old, strict=True)] + [None] * 100
    new = assign_splits(groups + added, [None] * len(past), past)
    assert new[: len(old)] == old
    assert len(set(zip(groups + added, new, strict=True))) == len(set(groups + added))


def test_only_the_missing_split_is_drawn():
    stated = ["train"] * 100 + ["val"] * 5
    drawn = assign_splits([str(index) for index in range(105)], stated, [None] * 105)
    assert Counter(drawn[:100]) == {"train": 85, "test": 15} and drawn[100:] == stated[100:]
