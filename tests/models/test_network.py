from functools import partial

import numpy as np
import pytest
import torch

from facefit import FacefitError, Landmarker
from facefit.data.augment import Batches
from facefit.data.scheme import load_scheme
from facefit.models import vgg_offsets
from facefit.models.network import Network
from facefit.models.point_layers import PointFilters
from facefit.recipes import BUILT_IN, load_recipe, override
from facefit.recipes.resolve import resolve
from facefit.training.export import Exported, check_parity, export_onnx

SWAPS = [
    ("fast", {"head": "hybrid"}),
    ("pla", {"encoder.mfp": True, "pose.predict": True, "pose.gamma": "printed"}),
    ("awmop", {"offsets.kind": "light", "encoder.mfp": False, "hybrid.neighbours": 0}),
]


def millions(name, scheme, **settings):
    scheme = load_scheme(scheme)
    recipe = resolve(override(load_recipe(name), settings), scheme, 2000)
    priors = np.random.default_rng(0).random((recipe.priors.k, scheme.points, 2))
    with torch.device("meta"):
        network = Network(recipe, scheme, priors)
        network.add_offsets()
    return sum(parameter.numel() for parameter in network.parameters()) / 1e6


def test_parameter_counts_are_awmops_table_8():
    first_stage, no_pose = {"offsets": {"kind": "none"}}, {"pose": {"predict": False}}
    original = millions("awmop", "wflw", **first_stage, **no_pose, encoder={"mfp": False})
    with_hpp = millions("awmop", "wflw", **first_stage)
    assert original == pytest.approx(12.33, abs=0.005)
    assert millions("awmop", "wflw", **first_stage, **no_pose) == pytest.approx(12.37, abs=0.005)
    assert with_hpp == pytest.approx(12.9, abs=0.005)
    assert millions("awmop", "wflw") - with_hpp == pytest.approx(139.35, abs=0.05)


def test_pla_is_its_published_size():
    assert 4 * millions("pla", "300w") == pytest.approx(10.4, abs=0.15)


@pytest.mark.parametrize(("name", "settings"), [*((name, {}) for name in BUILT_IN), *SWAPS])
def test_forward_backward_and_export(drawn, tmp_path, monkeypatch, name, settings):
    torch.manual_seed(0)
    recipe = drawn.recipe(name, {"crop.size": 64, **settings})
    # VGG16's convolutions in full, but not the 120 M weights of its hidden layers, which only take time here.
    monkeypatch.setattr(vgg_offsets, "create", partial(vgg_offsets.create, mlp_ratio=1 / 64))
    network = Network(recipe, drawn.crops.scheme, drawn.priors)
    network.add_offsets()
    with torch.no_grad():  # Output layers start at zero, and would hide everything before them.
        for parameter in network.parameters():
            if not parameter.any():
                parameter.normal_(std=0.01)
    batch = Batches(drawn.crops, recipe, torch.device("cpu")).plain(np.arange(3))
    sum(network.losses(network(batch.images, batch.mirrored), batch).values()).backward()
    assert [
        name for name, p in network.named_parameters() if p.grad is None or not p.grad.isfinite().all()
    ] == []
    network.zero_grad()

    path = tmp_path / "model.onnx"
    assert export_onnx(network, batch.pixels(), path) < 1e-4
    (face,) = Landmarker.load(path).predict(batch.pixels()[0], [[5, 5, 58, 58]])
    path.unlink()
    assert face.points.shape == (68, 2)
    assert (face.confidence is not None) == (recipe.offsets.kind == "light")
    assert (face.pose is not None) == recipe.pose.predict


def test_an_export_that_disagrees_is_refused(drawn, tmp_path):
    network = Network(drawn.recipe(), drawn.crops.scheme, drawn.priors)
    crops = np.zeros((2, 32, 32, 3), np.uint8)
    export_onnx(network, crops, tmp_path / "model.onnx")
    with torch.no_grad():
        doubled = {"points": 2 * Exported(network)(torch.from_numpy(crops))["points"].numpy()}
    with pytest.raises(FacefitError, match="points differ"):
        check_parity(tmp_path / "model.onnx", crops, doubled)


def test_mirror_averaging_answers_a_mirrored_face_with_the_mirrored_points(drawn):
    network = Network(
        drawn.recipe(settings={"export.mirror_average": True}), drawn.crops.scheme, drawn.priors
    )
    torch.nn.init.normal_(network.pose[-1].weight)
    crops = torch.tensor(drawn.crops.pixels[:2, :32, :32])
    plain, mirrored = (Exported(network).eval()(images) for images in (crops, crops.flip(2)))
    back = mirrored["points"][:, drawn.crops.scheme.flip_order()] * torch.tensor([-1, 1]) + torch.tensor(
        [1, 0]
    )
    torch.testing.assert_close(back, plain["points"])
    torch.testing.assert_close(mirrored["pose"] * torch.tensor([-1, 1, -1]), plain["pose"])


@pytest.mark.parametrize("head", ["priors", "hybrid"])
def test_unlabelled_points_do_not_reach_any_loss(drawn, head):
    recipe = drawn.recipe(settings={"head": head})
    network = Network(recipe, drawn.crops.scheme, drawn.priors)
    network.add_offsets()
    batch = Batches(drawn.crops, recipe, torch.device("cpu")).plain(np.arange(3))
    batch.labelled[:, 17:27] = 0
    outputs = network(batch.images)
    before = network.losses(outputs, batch)
    batch.points[:, 17:27] += 0.3
    assert network.losses(outputs, batch) == before


@pytest.mark.parametrize("training", [True, False])
def test_each_point_has_its_own_filters(training):
    torch.manual_seed(0)
    layer, patches = PointFilters(5, 18, 4, 8).train(training), torch.randn(3, 5, 18)
    filters = torch.nn.init.normal_(layer.filter_identity)
    one_by_one = torch.stack([patches[:, point] @ filters[point].T for point in range(5)], 1)
    torch.testing.assert_close(layer(patches), layer.widen(one_by_one))
