"""AWMOP's equations, against sums done by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from facefit.data.scheme import Scheme
from facefit.models.encoder import Encoder
from facefit.models.hybrid_head import HybridHead
from facefit.models.light_offsets import Refined
from facefit.models.pose_head import pose_weight
from facefit.models.vgg_offsets import VggOffsets, attend, heatmaps
from facefit.recipes import load_recipe, override, schema
from facefit.training.optimizer import learning_rate

SHAPE = np.array([[[0.3, 0.3], [0.4, 0.3], [0.3, 0.6], [0.9, 0.9]]])


def head(neighbours):
    recipe = override(load_recipe("awmop"), {"hybrid.neighbours": neighbours})
    return HybridHead(recipe, Scheme(name="four", points=4), SHAPE, 8)


def perfect(model, points):
    cells, offsets = model.encode(points)
    inclusion = torch.nn.functional.one_hot(cells, 64).float()
    return inclusion, *(offsets[..., axis, None] * inclusion[:, :, None] for axis in (0, 1))


def test_a_point_is_a_cell_and_an_offset_from_its_corner():
    cells, offsets = head(0).encode(torch.tensor([[[2.4, 5.4], [0, 0], [-1.5, 3], [9, 8.25]]]) / 8)
    assert cells.tolist() == [[42, 0, 24, 63]]
    np.testing.assert_allclose(offsets[0, :, 0], [[0.4, 0.4], [0, 0], [-1.5, 0], [2, 1.25]], atol=1e-6)


@pytest.mark.parametrize("neighbours", [0, 1, 3])
def test_any_points_survive_encoding_and_decoding(neighbours):
    torch.manual_seed(0)
    model, points = head(neighbours), torch.rand(50, 4, 2) * 1.6 - 0.3
    torch.testing.assert_close(model.decode(perfect(model, points)), points)


def test_neighbours_votes_are_averaged():
    model, points = head(1), torch.tensor(SHAPE).float()
    inclusion, x, y = perfect(model, points)
    x[0, 0, 1] += 0.8  # Point 0 misplaces its neighbour, point 1, by 0.1 of the crop. That has two votes.
    assert (model.decode((inclusion, x, y)) - points)[0, :, 0].tolist() == pytest.approx(
        [0, 0.05, 0, 0], abs=1e-6
    )


def test_eq_3_to_5():
    model, points = head(0), torch.tensor(SHAPE).float()
    inclusion, x, y = perfect(model, points)
    loss = model.loss((inclusion * 0.5, x + 0.2, y - 0.4), points, torch.ones(1, 4))
    assert loss.item() == pytest.approx(0.5**2 / 64 + 0.1 * (0.2 + 0.4) / 2)


def test_eq_6_as_printed_and_as_meant():
    label = torch.tensor([[math.pi / 3, math.pi / 2, 0]])
    assert pose_weight("printed", label, label).item() == 0
    assert pose_weight("printed", torch.zeros(1, 3), label).item() == pytest.approx(1.5)
    assert pose_weight("label", label, label).item() == pytest.approx(2.5)
    assert pose_weight("none", label, label).item() == 1


def test_heatmaps_are_gaussians_about_the_points():
    maps = heatmaps(torch.tensor([[[2.5 / 8, 5.5 / 8]]]), 8, sigma=1 / 8)[0, 0]
    assert [maps[5, 2], maps[5, 3], maps[3, 2]] == pytest.approx([1, math.exp(-0.5), math.exp(-2)])


def test_eq_1_is_a_softmax_over_positions_with_mean_one():
    masked = attend(torch.full((1, 2, 2, 2), 3.0), torch.tensor([[[[1.0, 1], [2, 4]]]]).log())
    np.testing.assert_allclose(masked[0, 1], [[1.5, 1.5], [3, 6]], rtol=1e-6)


def test_eq_2_is_the_mean_euclidean_error():
    batch = SimpleNamespace(
        points=torch.tensor([[[3.0, 4], [0, 1], [9, 9]]]), labelled=torch.tensor([[1.0, 1, 0]])
    )
    assert VggOffsets.loss(None, Refined([torch.zeros(1, 3, 2)], None), batch).item() == pytest.approx(3)


def test_mfp_starts_by_leaving_the_encoders_filters_as_they_were():
    torch.manual_seed(0)
    plain = Encoder(schema.Encoder(name="resnet18"), download=False).eval()
    torch.manual_seed(0)
    widened = Encoder(schema.Encoder(name="resnet18", mfp=True), download=False).eval()
    images = torch.rand(1, 3, 64, 64) * 255
    assert widened(images).stem.shape == (1, 16, 64, 64)
    torch.testing.assert_close(widened(images).pyramid[-1], plain(images).pyramid[-1], atol=1e-4, rtol=1e-4)


def test_the_schedules_of_section_4_2():
    train = load_recipe("awmop").train
    backbone = [learning_rate(train.backbone, epoch, 60) for epoch in (0, 29, 30, 49, 50)]
    assert backbone == pytest.approx([1e-4, 1e-4, 1e-5, 1e-5, 1e-6])
    assert [learning_rate(train.offsets, epoch, 120) for epoch in (99, 100)] == pytest.approx([5e-5, 1e-5])
