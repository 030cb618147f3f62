import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from facefit import FacefitError, read_dataset
from facefit.cli import app
from facefit.data.scheme import Scheme
from facefit.data.synthetic import draw_face
from facefit.inference.images import read_image
from tests.helpers import constant_model

SHAPE = np.array([(0.25, 0.25), (0.75, 0.25), (0.5, 0.5), (0.3, 0.8), (0.7, 1.2)])
BOXES = {"=1+1.png": [(10, 20, 90, 120), (-30, 0, 50, 60)], "a/é 1.JPG": [(0, 0, 64, 64)], "b/é 1.JPG": []}
EXPECTED = [box[:2] + SHAPE * np.subtract(box[2:], box[:2]) for boxes in BOXES.values() for box in boxes]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    constant_model(tmp_path / "model.onnx", SHAPE, Scheme(name="five", points=5))
    for index, name in enumerate([*BOXES, "__MACOSX/a.png", ".hidden.png"]):
        (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw_face(index)[0]).save(path)
    Path("photos/Thumbs.db").write_text("")
    with Path("boxes.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [[name, *box] for name, boxes in BOXES.items() for box in boxes]
        csv.writer(file).writerows([["image", "x1", "y1", "x2", "y2"], *rows])


def predict(*arguments, source=("--boxes", "boxes.csv")):
    command = ["predict", "model.onnx", *map(str, [*arguments, *source])]
    return CliRunner().invoke(app, command, catch_exceptions=False)


def test_json_is_in_photo_pixels_and_never_clamped():
    result = predict("photos", "photos/a", "--json")
    photos = json.loads(result.stdout)["photos"]
    assert [(photo["image"], len(photo["faces"])) for photo in photos] == [
        (f"photos/{name}", len(boxes)) for name, boxes in BOXES.items()
    ]
    faces = [face for photo in photos for face in photo["faces"]]
    np.testing.assert_allclose([face["points"] for face in faces], EXPECTED, atol=1e-3)
    assert (faces[0]["confidence"], faces[0]["pose"], photos[0]["width"]) == (None, None, 128)
    assert (result.exit_code, "photos with no box in boxes.csv: 1" in result.stderr) == (0, True)


def test_a_broken_photo_fails_the_command_but_not_the_rest():
    Path("photos/0.png").write_bytes(Path("photos/=1+1.png").read_bytes()[:200])
    result = predict("photos", "--json", "--csv", "out.csv", "--coco", "out.json", "--draw", "drawn")
    broken, *rest = json.loads(result.stdout)["photos"]
    assert "damaged" in broken["error"]
    assert [len(photo["faces"]) for photo in rest] == [2, 1, 0]
    assert (result.exit_code, "error: photos/0.png" in result.stderr) == (1, True)
    assert len(read_dataset("out.csv")) == len(read_dataset("out.json")) == 3


@pytest.mark.parametrize("output", [("--coco", "photos/labels.json"), ("--csv", "photos/labels.csv")])
def test_output_reads_back_as_pre_labels_and_is_not_replaced_unasked(output):
    predict("photos", *output)
    samples = read_dataset("photos")
    assert [sample.name for sample in samples] == ["=1+1.png", "=1+1.png", "a/é 1.JPG"]
    np.testing.assert_allclose([sample.points for sample in samples], EXPECTED, atol=1e-3)
    assert samples[1].box.tolist() == [-30, 0, 50, 60]
    with pytest.raises(FacefitError, match="--overwrite"):
        predict("photos", *output)
    assert predict("photos", *output, "--overwrite").exit_code == 0


def test_a_file_name_is_no_formula():
    predict("photos", "--csv", "photos/out.csv")
    with Path("photos/out.csv").open(encoding="utf-8-sig") as file:
        assert [row["image"] for row in csv.DictReader(file)] == ["./=1+1.png"] * 2 + [*BOXES][1:]


def test_drawing_beside_the_photos_harms_none_however_often():
    before = {path: path.read_bytes() for path in Path("photos").rglob("*.*")}
    for _ in range(2):
        predict("photos", "--draw", "photos")
    new = set(Path("photos").rglob("*.*")) - before.keys()
    assert new == {Path("photos", f"{name}.landmarks.jpg") for name in BOXES}
    assert all(path.read_bytes() == content for path, content in before.items())
    picture, photo = (read_image(f"photos/=1+1.png{end}").astype(int) for end in (".landmarks.jpg", ""))
    assert (picture - photo)[70, 50] @ (-1, 2, -1) > 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no such photo or folder"),
        (["empty"], "holds no photos"),
        (["photos", "--detector", "x"], "not both"),
        (["photos", "--csv", "boxes.csv", "--overwrite"], "is an input"),
        (["photos", "--csv", "a", "--coco", "./a"], "the same file"),
    ],
)
def test_refusals(arguments, message):
    Path("empty").mkdir()
    with pytest.raises(FacefitError, match=message):
        predict(*arguments)


def test_plain_photos_of_every_kind_with_the_real_detector(datasets):
    face = Image.fromarray(read_dataset(datasets / "300w/ibug")[0].load()).convert("L")
    shutil.rmtree("photos")
    Path("photos").mkdir()
    for mode in ("L", "RGB", "RGBA", "P"):
        face.convert(mode).save(f"photos/{mode}.png")
    face.convert("CMYK").save("photos/cmyk.jpg", quality=100)
    Image.fromarray(np.asarray(face).astype(np.uint16) * 257).save("photos/deep.png")
    (exif := Image.Exif())[0x0112] = 6
    face.rotate(90, expand=True).save("photos/phone.jpg", exif=exif, quality=100)
    Image.new("RGB", (300, 200), "teal").save("photos/wall.png")

    source = ("--detector", datasets / "yunet/face_detection_yunet_2023mar.onnx")
    *photos, wall = json.loads(predict("photos", "--json", source=source).stdout)["photos"]
    points = np.array([photo["faces"][0]["points"] for photo in photos])
    assert len(points) == 7
    assert np.ptp(points, axis=0).max() < 2
    assert (wall["faces"], wall["error"]) == ([], None)
    assert predict("photos/wall.png", source=source).stdout == "photos/wall.png: no face\n"


def test_it_imports_no_training_library():
    code = "import sys; from facefit.cli import app; app(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", code, "predict", "model.onnx", "photos", "--boxes", "boxes.csv"]
    words = set(subprocess.check_output(command, encoding="utf-8").split())
    assert "onnxruntime" in words
    assert not words & {"torch", "mlflow", "kfp", "dvc", "matplotlib", "pandas"}
