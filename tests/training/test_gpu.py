"""A step that is replayed as a CUDA graph has to learn what ordinary steps do."""

import pytest
import torch

from facefit.training import loop
from facefit.training.callback import StoppedError
from facefit.training.stages import build, train_stage
from tests.training.drawn import steps
from tests.training.test_resuming import Watcher

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["adam", "muon"])
def stage(request, drawn, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    settings = {"train.optimizer": request.param, "train.bfloat16": "never", "train.joint.lr": 1e-4}
    settings |= steps(1, 1, 12) | {"train.cuda_graph": True}
    return drawn.recipe(settings=settings), "joint", drawn.crops, drawn.priors


def disagreement(stage, one, other):
    """How far apart two results are, over how far training moved. A GPU's sums have no fixed order."""
    start = dict(build(*stage, None, None).named_parameters())
    gap = torch.cat([(one.tensors[name] - other.tensors[name]).flatten() for name in start])
    moved = torch.cat([(one.tensors[name] - start[name].detach()).flatten() for name in start])
    return float(gap.norm() / moved.norm())


def test_replayed_steps_learn_what_ordinary_steps_do(stage, monkeypatch):
    replayed = train_stage(*stage)
    monkeypatch.setattr(loop, "Replayed", lambda step: step)
    assert disagreement(stage, replayed, train_stage(*stage)) < 0.1


def test_a_stopped_stage_goes_on_to_the_same_weights(stage, tmp_path):
    with pytest.raises(StoppedError):
        train_stage(*stage, callback=Watcher(stop_at=6), checkpoints=tmp_path)
    resumed = train_stage(*stage, callback=(watcher := Watcher()), checkpoints=tmp_path)
    assert watcher.steps == list(range(7, 13))
    assert disagreement(stage, resumed, train_stage(*stage)) < 0.1
