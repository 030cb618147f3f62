"""PLA's equations, against its tables and against sums done by hand."""

import math

import numpy as np
import pytest
import torch

from facefit.data.scheme import Scheme
from facefit.models.pl_loss import point_weights, prior_weights, regression_loss, wing
from facefit.models.prior_head import PriorHead
from facefit.recipes import Recipe, override
from facefit.recipes.schema import Priors

DISTANCES = torch.tensor([[7.0, 8, 13, 12, 17, 23]])
SCHEME = Scheme(name="square", points=4, interocular=([0], [1]))
SQUARE = np.array([[0.3, 0.3], [0.7, 0.3], [0.3, 0.7], [0.7, 0.7]])
# Eye distances of 0.4, 0.2 and 0.4.
PRIORS = np.stack([SQUARE, (SQUARE - 0.5) / 2 + 0.5, SQUARE + 0.2])


def head(**settings):
    return PriorHead(override(Recipe(), {"priors": {"k": 3, **settings}}), SCHEME, PRIORS, 8)


def test_eq_2_wing_is_logarithmic_then_linear_and_continuous():
    values = wing(torch.tensor([0.0, -2.0, 9.9999, 10.0, 14.0]), 10, 2)
    knee = 10 * math.log(6)
    assert values.tolist() == pytest.approx([0, 10 * math.log(2), knee, knee, knee + 4], abs=1e-3)


def test_eq_4_to_8_give_table_2():
    weights = prior_weights(DISTANCES, theta=2, nearest_boost=2)
    assert weights[0].tolist() == pytest.approx([0.547, 0.209, 0.079, 0.093, 0.046, 0.025], abs=5e-4)


def test_weighted_losses_give_table_3():
    weighted = prior_weights(DISTANCES, 2, 2)[0] * torch.tensor([10, 12, 17, 14, 25, 37])
    # The table prints 2.418 for 0.209 × 12.
    assert weighted.tolist() == pytest.approx([5.467, 2.51, 1.343, 1.302, 1.158, 0.936], abs=5e-3)


def test_a_face_that_is_a_prior_gives_it_all_the_weight():
    assert prior_weights(torch.tensor([[0.0, 1.0]]), 8, 2).tolist() == [pytest.approx([1, 0])]


def test_eq_9_weights_average_one_and_carry_no_gradient():
    errors = torch.tensor([[[1.0, 2, 3, 4]]], requires_grad=True)
    weights = point_weights(errors, torch.ones(1, 4), Priors(ohem_points=0))
    assert weights.flatten().tolist() == pytest.approx([0.4, 0.8, 1.2, 1.6])
    assert not weights.requires_grad


@pytest.mark.parametrize(("points", "hard"), [(98, 30), (68, 30), (29, 13), (5, 2)])
def test_ohem_doubles_the_worst_points(points, hard):
    errors = torch.arange(1.0, points + 1).view(1, 1, -1)
    weights = point_weights(errors, torch.ones(1, points), Priors(point_weights=False))
    assert weights.flatten().tolist() == [1] * (points - hard) + [2] * hard


def test_eq_10_and_11():
    # With w = ε = 1e-9, Wing is the absolute value. Errors are (1, 3) and (2, 2), so μ is (0.5, 1.5) and
    # (1, 1), and the priors' losses 5 and 4. Distances 1 and 2 weigh 2 : 1/4, or 8/9 and 1/9.
    residuals = torch.tensor([[[[1.0, 0], [1, -2]], [[0, 2], [-1, 1]]]])
    config = Priors(wing_width=1e-9, wing_curvature=1e-9, ohem_points=0)
    loss = regression_loss(residuals, torch.tensor([[1.0, 2.0]]), torch.ones(1, 2), config)
    assert loss.item() == pytest.approx(44 / 9)


def test_eq_12_offsets_are_in_each_priors_own_eye_distance():
    offsets = head().encode(torch.tensor(SQUARE + np.array([0.04, 0]))[None].float())
    assert offsets[0, :, 0].tolist() == [
        pytest.approx(x, abs=1e-6) for x in ([0.1, 0], [-0.3, -0.5], [-0.4, -0.5])
    ]


def test_eq_1_and_13():
    model, points = (
        head(wing_width=1e-9, wing_curvature=1e-9, ohem_points=0),
        torch.tensor(SQUARE[None]).float(),
    )
    scores = torch.tensor([[0.5, 0.25, 0.25]]).log()
    # Each coordinate is off by 0.1, so L_reg is 4 points × 0.2 for every prior. The nearest is the first.
    loss = model.loss((scores, model.encode(points) + 0.1), points, torch.ones(1, 4))
    assert loss.item() == pytest.approx((math.log(2) + 2 * 0.8) / 3, rel=1e-5)


@pytest.mark.parametrize(("top", "chosen"), [(1, [2]), (2, [2, 0]), (3, [0, 1, 2])])
def test_fusion_is_the_mean_of_the_best_scored(top, chosen):
    points = head(top=top).decode((torch.tensor([[1.0, 0.0, 2.0]]), torch.zeros(1, 3, 4, 2)))
    np.testing.assert_allclose(points[0], PRIORS[chosen].mean(0), atol=1e-6)


def test_any_points_survive_encoding_and_decoding():
    torch.manual_seed(0)
    model, points = head(), torch.rand(50, 4, 2) * 2 - 0.5
    torch.testing.assert_close(model.decode((torch.randn(50, 3), model.encode(points))), points)
