import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from facefit import FacefitError, Landmarker, read_dataset
from facefit.cli import app
from facefit.data.scheme import Scheme, load_scheme
from facefit.data.shapes import extent
from facefit.data.snapshot import write_snapshot
from facefit.data.synthetic import draw_dataset, draw_face
from facefit.evaluation.scoring import predict_faces, score
from facefit.stored import write_document
from tests.helpers import constant_model

POINTS = draw_face(0)[1]
SHAPE = (POINTS - POINTS.min(axis=0)) / np.ptp(POINTS, axis=0)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw_dataset(tmp_path / "faces", 25)
    constant_model(tmp_path / "model.onnx", SHAPE, load_scheme("300w"))


def evaluate(data, *options):
    command = ["evaluate", "model.onnx", "--data", str(data), *map(str, options)]
    printed = CliRunner().invoke(app, command, catch_exceptions=False).stdout
    return json.loads(printed) if "--json" in options else printed


def train_on(folder):
    snapshot = write_snapshot(Path(folder), Path("snapshot"))
    write_document(
        Path("trained_on.json"), {"identities": sorted(snapshot.identities(snapshot.indices("train")))}
    )
    return snapshot


def test_it_gives_a_runs_score_and_writes_nothing():
    snapshot = train_on("faces")
    expected = score(
        snapshot, predict_faces(Landmarker.load("model.onnx"), snapshot, snapshot.indices("test"))
    )
    before = set(Path().rglob("*"))
    for data in ("faces", "snapshot"):
        result = evaluate(data, "--json")
        assert (result["split"], result["faces"], result["notes"]) == ("test", 5, [])
        assert result["nme"] == pytest.approx(expected["nme"])
    printed = evaluate("faces")
    assert "5 test faces; normaliser: inter-ocular; boxes: labels' extent" in printed
    assert f"{expected['nme']:.2f}" in printed
    assert set(Path().rglob("*")) == before


def test_without_a_test_split_training_faces_are_never_passed_off():
    Path("faces/trainset").rename("own")
    result = evaluate("own", "--json")
    assert (result["split"], result["faces"]) == ("all", 20)
    assert "this is no test score" in evaluate("own")

    snapshot = train_on("own")
    trained = snapshot.indices("train")
    result = evaluate("own", "--json")
    assert (result["faces"], result["left_out"]["trained_on"]) == (20 - len(trained), len(trained))

    Path("renamed/testset").mkdir(parents=True)
    for suffix in (".png", ".pts"):
        shutil.copy(
            Path("own", snapshot.names[trained[0]]).with_suffix(suffix), f"renamed/testset/new{suffix}"
        )
    with pytest.raises(FacefitError, match="trained on all 1 test faces"):
        evaluate("renamed")


def test_given_boxes_are_used_and_faces_without_one_are_counted():
    tests = [sample for sample in read_dataset("faces") if sample.split == "test"][1:]
    boxes = np.array([extent(sample.points) + 6 for sample in tests])
    rows = [",".join(map(str, [sample.name, *box])) for sample, box in zip(tests, boxes, strict=True)]
    Path("mine.csv").write_text("\n".join(["image,x1,y1,x2,y2", *rows]))
    truth = np.array([sample.points for sample in tests])
    distances = np.linalg.norm(
        boxes[:, None, :2] + SHAPE * (boxes[:, 2:] - boxes[:, :2])[:, None] - truth, axis=2
    )
    expected = 100 * (distances.mean(axis=1) / np.linalg.norm(truth[:, 36] - truth[:, 45], axis=1)).mean()

    result = evaluate("faces", "--boxes", "mine.csv", "--json")
    assert (result["boxes"], result["faces"], result["left_out"]["no_box"]) == ("mine.csv", 4, 1)
    assert result["nme"] == pytest.approx(expected, abs=1e-3)
    assert "mine.csv has no box on them: 1" in evaluate("faces", "--boxes", "mine.csv")


def test_a_scheme_without_eyes_says_so_and_another_point_count_is_refused():
    constant_model(Path("model.onnx"), SHAPE[::-1], Scheme(name="own", points=68))
    result = evaluate("faces", "--json")
    assert (result["normaliser"], result["nme_interpupil"]) == ("box diagonal", None)
    assert "in the model's order?" in evaluate("faces")
    constant_model(Path("model.onnx"), SHAPE[:5], Scheme(name="own", points=5))
    with pytest.raises(FacefitError, match=r"face00004.pts.*68 points, and the model predicts 5"):
        evaluate("faces")


def test_a_broken_test_photo_is_named():
    Path("faces/testset/face00009.png").write_text("not a photo")
    with pytest.raises(FacefitError, match=r"face00009\.png: not a JPEG"):
        evaluate("faces")


def test_300w_has_its_subsets_and_a_detector_box_for_every_face(datasets):
    result = evaluate(datasets / "300w", "--boxes", datasets / "300w-detector-boxes.csv", "--json")
    assert result["faces"] == 689
    assert sorted(subset["faces"] for subset in result["subsets"].values()) == [135, 554]
