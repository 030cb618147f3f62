import numpy as np
import pytest
from scipy.stats import spearmanr

from facefit import FacefitError
from facefit.data.scheme import Scheme
from facefit.evaluation import metrics

EYES = Scheme(name="eyes", points=4, interocular=([0], [3]), interpupil=([0, 1], [2, 3]))
TRUTH = np.array([[[0, 0], [20, 0], [80, 0], [100, 0]]], float)
BOXES = np.array([[0, 0, 120, 160]], float)
MOVED = TRUTH + np.array([3, 4])


def test_each_normaliser():
    assert metrics.face_errors(MOVED, TRUTH, EYES, BOXES) == pytest.approx([5])
    assert metrics.face_errors(MOVED, TRUTH, EYES, BOXES, "interpupil") == pytest.approx([6.25])
    plain = Scheme(name="plain", points=4)
    assert metrics.face_errors(MOVED, TRUTH, plain, BOXES) == pytest.approx([2.5])
    assert [metrics.normaliser_name(scheme) for scheme in (EYES, plain)] == ["inter-ocular", "box diagonal"]


def test_an_unlabelled_point_is_masked():
    truth, predicted = TRUTH.copy(), MOVED.copy()
    truth[0, 1], predicted[0, 1] = np.nan, 900
    assert metrics.face_errors(predicted, truth, EYES, BOXES) == pytest.approx([5])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("corner", [(0, 0), (0.01, 0), (np.nan, np.nan)])
def test_a_face_without_an_eye_distance_never_makes_a_score_infinite(corner):
    truth = np.concatenate([TRUTH, TRUTH])
    truth[1, 3] = corner
    errors = metrics.face_errors(np.concatenate([MOVED, MOVED]), truth, EYES, BOXES[[0, 0]])
    assert (metrics.nme(errors), metrics.failure_rate(errors), metrics.auc(errors)) == (5, 0, 0.5)
    with pytest.raises(FacefitError, match="no face can be scored"):
        metrics.nme(errors[1:])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_broken_prediction_is_not_masked(value):
    predicted = MOVED.copy()
    predicted[0, 1, 0] = value
    with pytest.raises(FacefitError, match="NaN or infinite points for 1 of 1"):
        metrics.face_errors(predicted, TRUTH, EYES, BOXES)


def test_errors_do_not_depend_on_where_the_face_is():
    random = np.random.default_rng(0)
    for _ in range(20):
        truth = TRUTH + random.normal(0, 5, TRUTH.shape)
        predicted = truth + random.normal(0, 3, TRUTH.shape)
        a, b = random.uniform(0.5, 4, 2)
        turn, shift = np.array([[a, b], [-b, a]]), random.normal(0, 500, 2)
        moved = metrics.point_errors(predicted @ turn + shift, truth @ turn + shift, EYES, BOXES)
        np.testing.assert_allclose(moved, metrics.point_errors(predicted, truth, EYES, BOXES))


def test_auc_is_the_area_under_the_curve():
    errors = np.random.default_rng(0).gamma(2, 3, 200)
    curve = (errors <= np.linspace(0, 10, 5001)[:, None]).mean(axis=1)
    assert metrics.auc(errors) == pytest.approx(curve.mean(), abs=1e-3)
    assert metrics.failure_rate(np.array([1, 10, 10.1, 40])) == 50


def test_rank_correlation_is_spearmans_with_ties():
    random = np.random.default_rng(0)
    first = random.integers(0, 8, 100).astype(float)
    second = random.normal(-first, 2)
    second[:5] = np.nan
    assert metrics.rank_correlation(first, second) == pytest.approx(spearmanr(first[5:], second[5:])[0])
    assert metrics.rank_correlation(np.ones(100), second) is None
