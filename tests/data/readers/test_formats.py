import base64
import json
import unicodedata

import numpy as np
import pytest
from numpy.testing import assert_allclose

from facefit import FacefitError, read_dataset
from facefit.data.check import check_dataset
from facefit.inference.images import read_image
from tests.data import formats as f

SQUARE = np.array([[10.0, 20], [50, 20], [12, 60], [48, 60]])


@pytest.mark.parametrize("count", [4, 12, 300])
@pytest.mark.parametrize("write", f.WRITERS)
def test_the_same_faces_give_the_same_points_from_every_format(tmp_path, write, count):
    random = np.random.default_rng(count)
    faces = {
        name: random.uniform(-20, 170, (count, 2)).round(2) for name in f.save_faces(tmp_path, [1, 2, 10])
    }
    faces["f2.png"][2] = np.nan
    write(tmp_path, faces)
    samples = read_dataset(tmp_path)
    assert [sample.image for sample in samples] == [tmp_path / name for name in faces]
    assert_allclose([sample.points for sample in samples], list(faces.values()), atol=1e-9)
    assert {sample.split for sample in samples} == {None}


@pytest.mark.parametrize("write", f.WRITERS)
def test_odd_names_are_read_and_clutter_is_not(tmp_path, write):
    name = "Zoé at 5 _01.JPG"
    f.save_photo(tmp_path / name, f.face(0)[0])
    write(tmp_path, {name: SQUARE})
    (tmp_path / "__MACOSX").mkdir()
    for junk in (
        "__MACOSX/a.pts",
        "._a.pts",
        "._a.json",
        ".DS_Store",
        "Thumbs.db",
        "README.txt",
        "notes.json",
    ):
        (tmp_path / junk).write_bytes(b"\0\5\x16\xff")
    on_a_mac = (tmp_path / name).rename(tmp_path / unicodedata.normalize("NFD", name))
    (sample,) = read_dataset(tmp_path)
    assert sample.image.samefile(on_a_mac)
    assert (sample.load() == read_image(on_a_mac)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("write", f.WRITERS)
def test_a_mangled_label_file_never_gives_a_traceback(tmp_path, write):
    write(tmp_path, f.save_faces(tmp_path, [0, 1], f.FIVE))
    file = min(path for path in tmp_path.iterdir() if path.suffix != ".png")
    original, random = file.read_bytes(), np.random.default_rng(0)
    for _ in range(25):
        at = random.integers(len(original))
        junk = [b"", b"-", b"0", b"\n", b",", b'"', b"\xff", b"e99", b"[]", b"null"][random.integers(10)]
        file.write_bytes(original[:at] + junk + original[at + random.choice([0, 1, 5, 10**6]) :])
        try:
            check_dataset(tmp_path)
        except FacefitError as error:
            assert str(tmp_path) in str(error)


def test_300w_layout(tmp_path):
    places = ["afw", "helen/testset", "helen/trainset", "ibug", "lfpw/testset"]
    for place in places:
        (tmp_path / place).mkdir(parents=True)
        f.write_pts(tmp_path / place, {"123_1.jpg": SQUARE})
    assert [(s.split, s.subsets, s.group) for s in read_dataset(tmp_path)] == [
        ("train", (), "afw/123"),
        ("test", ("common",), "helen/123"),
        ("train", (), "helen/123"),
        ("test", ("challenging",), "ibug/123"),
        ("test", ("common",), "lfpw/123"),
    ]


def test_pts_count_from_one_and_may_share_a_photo(tmp_path):
    f.save_faces(tmp_path, [0])
    for name in ("f0.pts", "f0_2.pts"):
        (tmp_path / name).write_text("version: 1\r\nn_points: 2\r\n{\r\n1 1\r\n11.5\t21\r\n}")
    for sample in read_dataset(tmp_path):
        assert sample.points.tolist() == [[0, 0], [10.5, 20]]
        assert (sample.name, sample.group, sample.box) == ("f0.png", None, None)


def test_wflw_layout(tmp_path):
    f.save_photo(tmp_path / "WFLW_images/0--Parade/a b.jpg", f.face(0)[0])
    (lists := tmp_path / "WFLW_annotations/list_98pt_rect_attr_train_test").mkdir(parents=True)
    line = " ".join(map(str, range(196))) + " 5 6 70 80 1 0 0 0 0 1 0--Parade/a b.jpg\n"
    (lists / "list_98pt_rect_attr_test.txt").write_text(line)
    (sample,) = read_dataset(tmp_path)
    assert sample.points[97].tolist() == [194, 195] and sample.box.tolist() == [5, 6, 70, 80]
    assert (sample.split, sample.subsets) == ("test", ("pose", "blur"))
    assert sample.name == "WFLW_images/0--Parade/a b.jpg"
    (lists / "list_98pt_rect_attr_train.txt").write_text(line + line[4:])
    with pytest.raises(FacefitError, match=r"train\.txt:2: a WFLW line has 207 fields, and this has 206"):
        read_dataset(tmp_path)


def test_coco_layout_boxes_and_other_classes(tmp_path):
    for split in ("train", "val"):
        f.save_faces(tmp_path / f"{split}2017", [0])
        (tmp_path / "annotations").mkdir(exist_ok=True)
        f.write_coco(tmp_path, {"f0.png": SQUARE}, name := f"annotations/faces_{split}2017.json")
        document = json.loads((tmp_path / name).read_text())
        first = document["annotations"][0]
        first |= {"bbox": [5, 6, 70, 80], "iscrowd": "0"}
        document["annotations"] += [
            first | {"iscrowd": 1},
            first | {"category_id": 2},
            first | {"keypoints": [0] * 12},
        ]
        (tmp_path / name).write_text(json.dumps(document))
    assert [(s.name, s.split, s.box.tolist()) for s in read_dataset(tmp_path)] == [
        ("train2017/f0.png", "train", [5, 6, 75, 86]),
        ("val2017/f0.png", "val", [5, 6, 75, 86]),
    ]


def test_a_missing_photo_is_not_taken_from_another_split(tmp_path):
    f.save_faces(tmp_path / "train", [1])
    f.save_faces(tmp_path / "test", [0])
    f.write_coco(tmp_path, {"f0.png": SQUARE}, "train.json")
    assert not read_dataset(tmp_path)[0].image.exists()


def test_paths_from_another_machine_are_found_unless_ambiguous(tmp_path):
    f.save_faces(tmp_path / "a", [0])
    f.save_faces(tmp_path / "b", [0])
    f.write_csv(tmp_path, {r"C:\Users\me\faces\b\f0.png": SQUARE})
    assert read_dataset(tmp_path)[0].name == "b/f0.png"
    f.write_csv(tmp_path, {"f0.png": SQUARE})
    with pytest.raises(FacefitError, match=r"labels\.csv:2: f0\.png could be a/f0\.png or b/f0\.png"):
        read_dataset(tmp_path)


def test_dlib_boxes_and_ignored_faces(tmp_path):
    f.write_dlib(tmp_path, {"a.png": SQUARE, "b.png": SQUARE})
    file = tmp_path / "labels.xml"
    file.write_text(file.read_text().replace("<box", "<box ignore='1'", 1))
    (sample,) = read_dataset(file)
    assert (sample.name, sample.box.tolist(), sample.source) == ("b.png", [10, 20, 109, 129], "labels.xml:9")


def test_yolo_layout(tmp_path):
    for place in ("learn", "check"):
        f.save_photo(tmp_path / f"images/{place}/a.jpg", np.zeros((200, 100, 3), np.uint8), orientation=6)
        (tmp_path / "labels" / place).mkdir(parents=True)
        (tmp_path / f"labels/{place}/a.txt").write_text(
            "1 .5 .5 .2 .4 .1 .2 .3 .4 .5 .6 0 0\n0 .5 .5 .1 .1\n"
        )
    config = "train: ../images/learn\nval: images/check\nkpt_shape: [4, 2]\nnames: [hand, face]\n"
    (tmp_path / "data.yaml").write_text(config)
    val, train = read_dataset(tmp_path)
    assert (train.split, val.split) == ("train", "val")
    assert_allclose(train.points, [[20, 20], [60, 40], [100, 60], [np.nan, np.nan]])
    assert_allclose(train.box, [80, 30, 120, 70])
    (tmp_path / "labels/learn/a.txt").write_text("1 .5 .5 .2 .4 .1 .2\n")
    with pytest.raises(FacefitError, match=r"a\.txt:1: 2 numbers follow the box, but kpt_shape asks for 8"):
        read_dataset(tmp_path)


def test_cvat_points_shapes_with_boxes_and_a_wrong_count(tmp_path):
    def shape(points):
        return f'<points label="face" points="{";".join(f"{x},{y}" for x, y in points)}"/>\n'

    box = '<box label="face" xtl="105" ytl="110" xbr="160" ybr="170"/>\n'
    body = (
        f'<annotations>\n<image name="a.png" subset="Validation">\n{shape(SQUARE)}{shape(SQUARE + 100)}{box}'
    )
    (tmp_path / "a.xml").write_text(body + "</image></annotations>")
    first, second = read_dataset(tmp_path)
    assert first.box is None and second.box.tolist() == [105, 110, 160, 170] and first.split == "val"
    assert (second.points == SQUARE + 100).all()
    (tmp_path / "a.xml").write_text(body + shape([*SQUARE, (1, 1)]) + "</image></annotations>")
    with pytest.raises(FacefitError, match=r"a\.xml:6: 'face' has 5 points, where other faces have 4"):
        read_dataset(tmp_path)


def test_a_cvat_skeleton_keeps_its_declared_order(tmp_path):
    names = ["right", "left", "nose", "chin"]
    labels = "".join(f"<label><name>{name}</name><parent>face</parent></label>" for name in names)
    points = sorted(
        f'<points label="{n}" points="{x},{y}"/>' for n, (x, y) in zip(names, SQUARE, strict=True)
    )
    (tmp_path / "a.xml").write_text(
        f"<annotations><meta><task><labels>{labels}</labels></task></meta>"
        f'<image name="a.png"><skeleton>{"".join(points)}</skeleton></image></annotations>'
    )
    assert (read_dataset(tmp_path)[0].points == SQUARE).all()


def test_labelme_faces_by_group_or_box_with_the_photo_inside(tmp_path):
    f.save_faces(tmp_path, [0])
    data = base64.b64encode((tmp_path / "f0.png").read_bytes()).decode()
    (tmp_path / "f0.png").unlink()

    def read(groups, extra=()):
        shapes = [
            f.labelme_point(str(index), x + 60 * place, y, group)
            for place, group in enumerate(groups)
            for index, (x, y) in enumerate(SQUARE)
        ]
        document = {"shapes": [*shapes, *extra], "imagePath": "..\\f0.png", "imageData": data}
        (tmp_path / "a.json").write_text(json.dumps(document))
        return read_dataset(tmp_path)

    boxes = [{"label": "face", "shape_type": "rectangle", "points": [[x + 55, 70], [x, 0]]} for x in (0, 60)]
    for _, second in (read([0, 1]), read([None, None], boxes)):
        assert (second.points == SQUARE + np.array([60, 0])).all() and (second.load() == f.face(0)[0]).all()
    assert second.box.tolist() == [60, 0, 115, 70]
    with pytest.raises(FacefitError, match=r"a\.json: one face has two points called '0'.*group id"):
        read([None, None])


def test_a_misspelt_point_name_is_refused(tmp_path):
    f.write_labelme(tmp_path, {f"{index}.png": SQUARE for index in range(6)})
    (tmp_path / "3.json").write_text((tmp_path / "3.json").read_text().replace("p2", "pp2"))
    with pytest.raises(FacefitError, match=r"3\.json: no other face has a point called 'pp2'"):
        read_dataset(tmp_path)


DEEP_JSON = '{"keypoints":' + "[" * 100_000


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "is empty"),
        ({"a.jpg": ""}, "no landmark labels"),
        ({"a.pts": "n_points: 68\n{\n1 2\n}"}, r"a\.pts:4: the file has 1 points, but its n_points says 68"),
        ({"a.pts": "{\n1 2\n3 x\n}"}, r"a\.pts:3: y is 'x', which is not a number"),
        ({"a.pts": "1 inf"}, "far beyond any photo"),
        ({"a.pts": "1 2\n" * 2001}, "2001 points is over the limit of 2000"),
        ({"a.pts": " " * (2 << 20)}, "over the limit of 1 MiB"),
        ({"a.pts": "1 2", "b.json": '{"shapes": []}'}, r"several formats: 300W \.pts \(a\.pts\) and LabelMe"),
        ({"a.json": '{\n"keypoints": [,]}'}, r"a\.json:2: not valid JSON"),
        ({"a.json": '{"keypoints": []}'}, "'images' is missing"),
        ({"a.json": DEEP_JSON}, "nested too deeply"),
        ({"a.xml": "<dataset>" + "<part>" * 100}, "nested over 64 deep"),
        ({"a.xml": '<!DOCTYPE d [<!ENTITY e "x">]><dataset><part/></dataset>'}, "entities are not allowed"),
        ({"a.xml": "<annotations><meta/><track/></annotations>"}, "CVAT for images"),
        ({"a.yaml": "a: &a [1]\nkpt_shape: *a"}, r"a\.yaml:2: the YAML uses an alias"),
        (
            {"a.csv": "image,x0,y0,x1,y1,x2,y2\nhttps://photos.invalid/a.jpg,1,2,3,4,5,6"},
            r"a\.csv:2: .* is a URL",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(FacefitError, match=message):
        read_dataset(tmp_path)
