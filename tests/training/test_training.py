from dataclasses import replace

import numpy as np
import pytest
import torch

from facefit import FacefitError
from facefit.data.augment import Batches
from facefit.data.scheme import Scheme
from facefit.training.callback import Callback, DivergedError
from facefit.training.loop import Trainer
from facefit.training.optimizer import orthogonalise
from facefit.training.stages import build, stage_faces, train_stage, with_rare_repeated
from facefit.training.weights import Weights
from tests.training.drawn import steps, train


class Recorder(Callback):
    def __init__(self):
        self.scores = []

    def metrics(self, step, values):
        self.scores += [values["val_nme"]] if "val_nme" in values else []


@pytest.fixture(scope="module")
def trained(drawn):
    return train(drawn.recipe(settings=steps(3, 3, 3)), drawn.crops, drawn.priors)


def test_the_offset_stage_trains_only_the_offset_network_on_faces_new_to_the_first(drawn):
    recipe = drawn.recipe(settings=steps(2, 2, 2))
    first = train_stage(recipe, "backbone", drawn.crops, drawn.priors)
    untrained = Weights.of(build(recipe, "offsets", drawn.crops, drawn.priors, first, None))
    second = train_stage(recipe, "offsets", drawn.crops, drawn.priors, first)
    changed = {
        name.split(".")[0] for name, t in second.tensors.items() if not t.equal(untrained.tensors[name])
    }
    assert changed == {"offsets"}
    a, b, both = (set(stage_faces(recipe, name, drawn.crops)) for name in ("backbone", "offsets", "joint"))
    assert a and b and not a & b and a | b == both


def test_labels_that_lie_to_one_side_are_told_from_their_mirror_images(drawn):
    crops = replace(drawn.crops, points=drawn.crops.points + np.array([0.03, 0]))
    recipe = drawn.recipe(settings=steps(10, 60, 0) | {"train.offsets.lr": 0.02})
    network = train(recipe, crops, drawn.priors).network()
    batch = Batches(crops, recipe, torch.device("cpu")).plain(np.arange(8))
    gap = network(batch.images).points - network(batch.images, torch.ones(8)).points
    across, down = gap.mean((0, 1))
    assert across > max(0.005, 3 * abs(down))


def test_rare_shapes_come_more_often_and_no_face_is_lost(drawn):
    points, faces = drawn.crops.points.copy(), np.flatnonzero(drawn.crops.training)
    points[faces[0], :, 0] *= 0.3
    epoch = with_rare_repeated(faces, replace(drawn.crops, points=points), most=4)
    counts = np.bincount(epoch)[faces]
    assert (counts[0], counts.min(), np.median(counts)) == (4, 1, 1)
    np.testing.assert_array_equal(with_rare_repeated(faces, drawn.crops, most=1), faces)


def test_frozen_layers_stay_as_they_were(drawn):
    recipe = drawn.recipe(settings=steps(2, 1, 1))
    recipe = recipe.model_copy(update={"encoder": recipe.encoder.model_copy(update={"frozen": 1})})
    before = Weights.of(build(recipe, "backbone", drawn.crops, drawn.priors, None, None)).tensors
    after = train_stage(recipe, "backbone", drawn.crops, drawn.priors).tensors
    names = [
        f"encoder.trunk.model.{n}" for n in ("conv1.0.weight", "conv1.1.running_var", "conv1.4.running_var")
    ]
    assert [before[name].equal(after[name]) for name in names] == [True, True, False]


def test_keep_best_returns_the_best_validation_score(drawn):
    settings = {"train.keep": "best", "offsets.kind": "none", "train.backbone.lr": 0.05} | steps(60, 0, 0)
    recipe, recorder, again = drawn.recipe(settings=settings), Recorder(), Recorder()
    weights = train(recipe, drawn.crops, drawn.priors, callback=recorder)
    trainer = Trainer(
        weights.network(), "backbone", Batches(drawn.crops, recipe, torch.device("cpu")), None, again
    )
    assert len(recorder.scores) > 2
    assert trainer.validate(np.flatnonzero(~drawn.crops.training)) == pytest.approx(min(recorder.scores))


@pytest.mark.parametrize("lr", [10, 1e30])
def test_a_diverging_loss_stops_training_and_saves_nothing(drawn, tmp_path, monkeypatch, lr):
    monkeypatch.setenv("FACEFIT_CHECKPOINT_SECONDS", "0")
    recipe = drawn.recipe(settings={"train.backbone.lr": lr} | steps(9, 1, 1))
    with pytest.raises(DivergedError, match=r"lower train\.backbone\.lr"):
        train_stage(recipe, "backbone", drawn.crops, drawn.priors, checkpoints=tmp_path)
    assert len(list(tmp_path.iterdir())) <= 1


def test_weights_survive_a_file(trained, tmp_path):
    trained.save(tmp_path / "weights.safetensors")
    loaded = Weights.load(tmp_path / "weights.safetensors")
    assert (loaded.recipe, loaded.scheme) == (trained.recipe, trained.scheme)
    torch.testing.assert_close(loaded.network().state_dict(), trained.tensors, rtol=0, atol=0)


def test_a_pickle_is_never_loaded(trained, tmp_path):
    torch.save(trained.tensors, tmp_path / "weights.safetensors")
    with pytest.raises(FacefitError, match="not written by facefit"):
        Weights.load(tmp_path / "weights.safetensors")


def test_starting_from_the_same_scheme_takes_every_weight(drawn, trained):
    network = build(trained.recipe, "joint", drawn.crops, drawn.priors + 1, None, trained)
    torch.testing.assert_close(network.state_dict(), trained.tensors, rtol=0, atol=0)


def test_starting_from_another_scheme_takes_all_but_the_points(drawn, trained):
    five, scheme = [36, 45, 30, 48, 54], Scheme(name="five", points=5)
    crops = replace(
        drawn.crops, points=drawn.crops.points[:, five], labelled=drawn.crops.labelled[:, five], scheme=scheme
    )
    recipe, priors = drawn.recipe(settings=steps(1, 1, 1), scheme=scheme), drawn.priors[:, five]
    tensors = build(recipe, "joint", crops, priors, None, trained).state_dict()
    new = {name for name, tensor in tensors.items() if not tensor.equal(trained.tensors[name])}
    assert {name for name in new if not name.startswith("head.out.")} == {
        "head.priors",
        "head.eyes",
        "offsets.passes.0.identity",
        "offsets.passes.0.mirrored_identity",
    }
    assert train(recipe, crops, priors, start=trained).tensors["head.priors"].shape == (9, 5, 2)


def test_context_and_point_weights_leave_a_model_that_lacks_them_as_it_was(drawn, trained):
    recipe = drawn.recipe(settings={"offsets": {"context": True, "point_weights": True, "point_filters": 4}})
    network = build(recipe, "joint", drawn.crops, drawn.priors, None, trained).eval()
    images = Batches(drawn.crops, recipe, torch.device("cpu")).plain(np.arange(3)).images
    assert set(network.state_dict()) > set(trained.tensors)
    torch.testing.assert_close(network(images).points, trained.network()(images).points)


def test_starting_from_another_encoder_is_refused(drawn, trained):
    with pytest.raises(FacefitError, match="test_resnet"):
        build(drawn.recipe("fast"), "backbone", drawn.crops, drawn.priors, None, trained)
    with pytest.raises(FacefitError, match="stride 16, and this recipe's is test_resnet to stride 32"):
        build(
            drawn.recipe(settings={"encoder.stride": 32}),
            "backbone",
            drawn.crops,
            drawn.priors,
            None,
            trained,
        )


def test_muon_evens_out_singular_values_and_keeps_the_directions():
    torch.manual_seed(0)
    matrices = torch.randn(3, 16, 48) * torch.linspace(0.1, 3, 16)[:, None]
    u, _, vt = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrices) - u @ vt, 2).max() < 0.35
