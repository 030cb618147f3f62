import copy
import json

import numpy as np
import pytest

from facefit import FacefitError, Landmarker
from facefit.evaluation.scoring import Predictions, mean_shape_points, predict_faces, score


def test_a_model_of_the_mean_shape_scores_as_the_mean_shape(drawn):
    _, snapshot, onnx = drawn
    indices = snapshot.indices("test")[::-1]
    predictions = predict_faces(Landmarker.load(onnx), snapshot, indices)
    np.testing.assert_allclose(predictions.points, mean_shape_points(snapshot, indices), atol=1e-3)
    scores = score(snapshot, predictions)
    assert scores["nme"] == pytest.approx(scores["mean_shape_nme"], abs=1e-3)
    assert (scores["faces"], scores["normaliser"], scores["boxes"]) == (8, "inter-ocular", "labels' extent")
    assert scores["confidence_correlation"] is None


def test_other_boxes_are_used_and_named(drawn):
    _, snapshot, onnx = drawn
    predictions = predict_faces(
        Landmarker.load(onnx), snapshot, [3, 1], snapshot.boxes[[3, 1]] + 7, box_source="mine"
    )
    np.testing.assert_allclose(predictions.points, mean_shape_points(snapshot, [3, 1]) + 7, atol=1e-3)
    assert score(snapshot, predictions)["boxes"] == "mine"


def test_subsets_confidence_and_faces_that_cannot_be_scored(drawn):
    snapshot, indices = copy.deepcopy(drawn[1]), np.arange(4)
    eyes = np.linalg.norm(snapshot.points[:4, 36] - snapshot.points[:4, 45], axis=1)
    percent = np.array([2, 4, 12, 50])
    points = snapshot.points[:4] + (eyes * percent / 100)[:, None, None] * np.array([0.6, 0.8])
    snapshot.points[3, 36] = snapshot.points[3, 45]
    snapshot.subsets = {
        name: np.isin(np.arange(40), rows) for name, rows in {"easy": [0, 1], "none": [3]}.items()
    }
    scores = score(snapshot, Predictions(indices, points, np.tile(1 / percent[:, None], 68), None))
    assert (scores["faces"], scores["unscored"]) == (3, 1)
    assert [scores[key] for key in ("nme", "failure_rate", "auc")] == pytest.approx(
        [6, 100 / 3, 1.4 / 3], 1e-4
    )
    assert scores["nme_interpupil"] > scores["nme"]
    assert scores["confidence_correlation"] < -0.9
    assert {name: round(row["nme"], 3) for name, row in scores["subsets"].items()} == {"easy": 3}
    json.dumps(scores, allow_nan=False)


def test_no_faces_is_an_error(drawn):
    with pytest.raises(FacefitError, match="no faces"):
        predict_faces(Landmarker.load(drawn[2]), drawn[1], [])
