import subprocess
import sys

import numpy as np
import onnx
import pytest

from facefit import Landmarker
from facefit.data.scheme import Scheme
from facefit.inference.crop import cut, frame_boxes, to_crop, to_photo
from tests.helpers import constant_model

SCHEME = Scheme(name="corners", points=4)
CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
PHOTO = np.zeros((100, 200, 3), np.uint8)


@pytest.fixture
def model(tmp_path):
    return Landmarker.load(constant_model(tmp_path / "model.onnx", CORNERS, SCHEME), threads=1)


def test_a_crop_shows_each_point_where_crop_units_say_at_any_scale():
    rng = np.random.default_rng(0)
    ys, xs = np.mgrid[:500, :600]
    for _ in range(40):
        spot, side = rng.uniform(200, 300, 2), np.exp(rng.uniform(np.log(30), np.log(700)))
        blob = 255 * np.exp(-((xs - spot[0]) ** 2 + (ys - spot[1]) ** 2) / (2 * (side / 20) ** 2))
        frame = np.array([*(spot + rng.uniform(-0.2, 0.2, 2) * side), side, side * rng.uniform(0.8, 1.2)])
        crop = cut(np.dstack([blob.round().astype(np.uint8)] * 3), frame, 64)[..., 0].astype(float)
        centre = [(crop.sum(axis) * (np.arange(64) + 0.5)).sum() / crop.sum() / 64 for axis in (0, 1)]
        np.testing.assert_allclose(centre, to_crop(spot[None], frame)[0], atol=1e-3)
        np.testing.assert_allclose(to_photo(to_crop(spot[None], frame), frame)[0], spot)


def test_a_face_at_the_edge_is_padded_and_not_stretched():
    crop = cut(PHOTO + 255, frame_boxes(np.array([-20.5, 10, 19.5, 50]), 1.0, True), 20)
    assert (crop[:, :10] == 0).all() and (crop[:, 10:] == 255).all()
    assert not cut(PHOTO + 255, np.array([-900.0, 0, 400, 400]), 20).any()


def test_points_are_photo_pixels_and_are_never_clamped(model):
    first, second = model.predict(PHOTO, [[10, 20, 50, 80], [-30, -5, 400, 60]])
    assert first.points.tolist() == [[10, 20], [50, 20], [10, 80], [50, 80]]
    assert second.points[[0, 3]].tolist() == [[-30, -5], [400, 60]]
    assert first.confidence is None and first.pose is None


def test_faces_of_many_photos_come_back_with_their_own(model):
    boxes = [[[i, 0, i + 9, 9] for i in range(count)] for count in (7, 0, 2)]
    found = model.predict_batch([PHOTO] * 3, boxes)
    assert [[face.points[0, 0] for face in faces] for faces in found] == [list(range(7)), [], [0, 1]]
    assert model.predict(PHOTO, []) == []


@pytest.mark.parametrize(("shift", "left"), [(0.02, 2), (0.06, 12), (0.2, 60)])
def test_it_looks_again_only_while_points_and_box_disagree(tmp_path, shift, left):
    model = Landmarker.load(
        constant_model(tmp_path / "m.onnx", CORNERS + np.array([shift, 0]), SCHEME, looks=3)
    )
    assert model.predict(PHOTO, [[0, 0, 100, 100]])[0].points[0, 0] == pytest.approx(left, abs=1e-3)


@pytest.mark.parametrize(
    ("photo", "boxes", "message"),
    [
        (PHOTO.astype(float), [[0, 0, 9, 9]], "uint8"),
        (PHOTO[..., 0], [[0, 0, 9, 9]], "H, W, 3"),
        (PHOTO, [[0, 0, 9, 9, 0.9]], "faces, 4"),
        (PHOTO, [[50, 50, 20, 20]], "x1 < x2"),
        (PHOTO, [[0, 0, np.nan, 9]], "x1 < x2"),
    ],
)
def test_bad_input_is_named(model, photo, boxes, message):
    with pytest.raises(ValueError, match=message):
        model.predict(photo, boxes)


def test_a_foreign_or_newer_file_is_named(tmp_path):
    path = constant_model(tmp_path / "model.onnx", CORNERS, SCHEME)
    for metadata, message in (
        ({"facefit": '{"format": 2}'}, "newer facefit"),
        ({}, "not exported by facefit"),
    ):
        onnx.helper.set_model_props(model := onnx.load(path), metadata)
        onnx.save(model, path)
        with pytest.raises(ValueError, match=message):
            Landmarker.load(path)


def test_importing_it_brings_no_training_library():
    code = "import sys; from facefit import Landmarker; print({'torch', 'mlflow', 'kfp'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
