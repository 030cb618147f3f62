from collections import Counter

import pytest

from facefit import read_dataset
from facefit.data.check import check_dataset
from facefit.data.infer import settle_scheme
from facefit.data.shapes import mean_shape
from facefit.data.snapshot import write_snapshot
from tests.data.formats import FIVE


def test_300w(datasets, tmp_path):
    snapshot = write_snapshot(datasets / "300w", tmp_path)
    test = snapshot.indices("test")
    assert (snapshot.scheme.name, len(snapshot), len(test)) == ("300w", 2701, 689)
    assert {name: mask[test].sum() for name, mask in snapshot.subsets.items()} == {
        "common": 554,
        "challenging": 135,
    }
    assert [snapshot.names[index] for index in snapshot.indices("excluded")] == [
        f"lfpw/trainset/image_{number}.jpg" for number in ("0215", "0828", "0862")
    ]
    five = settle_scheme(mean_shape(snapshot.points[:, FIVE]))
    assert (five.name, five.mirror) == ("inferred-5", [(0, 1), (3, 4)])


def test_wflw(datasets, tmp_path):
    snapshot = write_snapshot(datasets / "wflw", tmp_path)
    assert (snapshot.scheme.name, snapshot.box_source, len(snapshot.indices("test"))) == (
        "wflw",
        "dataset",
        145,
    )
    assert list(snapshot.subsets) == ["blur", "expression", "illumination", "make-up", "occlusion", "pose"]
    assert {snapshot.names[index][-10:] for index in snapshot.indices("excluded")} <= {
        "_12_88.jpg",
        "12_153.jpg",
    }
    assert len(snapshot.indices("excluded")) > 0


def test_studio_photos_of_different_people_stay_apart(datasets):
    checked = check_dataset(datasets / "london")
    assert checked.problems == [] and len({record.group for record in checked.records}) == 102
    assert (checked.scheme.points, len(checked.scheme.mirror)) == (189, 89)


@pytest.mark.parametrize(
    ("name", "scheme", "splits"),
    [
        ("dlib-xml", "300w", {"train": 18, "test": 25}),
        ("coco/wflw", "wflw", {"test": 4}),
        ("coco/cofw", "cofw", {"test": 2}),
        ("coco/aflw", "inferred-19", {"test": 2}),
        ("originals", "300w", {None: 14}),
    ],
)
def test_small_sets(datasets, name, scheme, splits):
    checked = check_dataset(datasets / name)
    assert checked.problems == [] and checked.scheme.name == scheme
    assert Counter(sample.split for sample in read_dataset(datasets / name)) == splits
