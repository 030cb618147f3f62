import numpy as np
import pytest
import torch

from facefit.cli.run import make_job
from facefit.data.crops import Crops
from facefit.ops.job import Plan
from facefit.project import Project
from facefit.steps import prepare, train
from facefit.steps.context import Context
from facefit.steps.fetch import fetch
from facefit.training.checkpoint import load_tensors
from facefit.training.stages import train_stage
from facefit.training.weights import Weights

SETTINGS = [
    "crop.size=32",
    "train.batch=8",
    "train.optimizer=adam",
    "train.offsets.steps=3",
    "train.backbone.steps=3",
]


@pytest.fixture
def plan(bench, drawn):
    job = make_job(
        Project.open(), recipe="demo", data=drawn.folder, overrides=[*SETTINGS, "train.joint.steps=2"]
    )
    return Plan.decode(fetch(job.encode(), ""))


def test_two_processes_make_the_update_of_one_with_one_writer(plan, tmp_path, monkeypatch):
    for step in (prepare.crop, prepare.priors, train.backbone, train.offsets):
        step(plan.encode())
    context, one, two = Context("joint", plan), tmp_path / "one", tmp_path / "two" / "checkpoints"
    one.mkdir()
    two.mkdir(parents=True)
    monkeypatch.setenv("FACEFIT_CHECKPOINT_SECONDS", "0")
    crops, priors = Crops.open(context.result("crops")), np.load(context.result("priors") / "priors.npy")
    previous = Weights.load(context.result("offsets") / "weights.safetensors")
    train_stage(plan.recipe, "joint", crops, priors, previous, checkpoints=one)
    train.launch(plan, "joint", two.parent, processes=2)

    (alone, _), (together, _) = (load_tensors(path) for folder in (one, two) for path in folder.iterdir())
    # Adam's first moment is the gradient. Its update scales even a rounding error up to full size.
    for kind, tolerance in (
        ("/exp_avg", 1e-3),
        ("running_mean", 1e-5),
        ("running_var", 1e-5),
        (".weight", 1e-3),
    ):
        a, b = (
            torch.cat([state[n].flatten() for n in alone if n.endswith(kind)]) for state in (alone, together)
        )
        assert (a - b).norm() < tolerance * a.norm(), kind
    logged = context.client.get_metric_history(plan.run_id, "loss_offsets")
    assert sorted(metric.step for metric in logged) == [4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("change", "message"), [({"gpus": 99}, "promised 99 GPU"), ({"code": "other"}, "the run has other")]
)
def test_a_step_refuses_a_missing_gpu_and_other_code(plan, change, message):
    with pytest.raises(SystemExit, match=message):
        train.backbone(plan.model_copy(update={"job": plan.job.model_copy(update=change)}).encode())


def test_resuming_with_new_code_keeps_the_work_but_not_the_old_keys(plan, monkeypatch):
    prepare.crop(plan.encode())
    store = plan.job.store()
    (saved := store.root / f"{plan.keys['backbone']}.unfinished/checkpoints").mkdir(parents=True)
    (saved / "step-1").touch()
    monkeypatch.setattr("facefit.steps.context.code_version", lambda: "newer")
    job = plan.job.model_copy(update={"code": "newer"}).encode()
    resumed = Plan.decode(fetch(job, ""))
    assert [step for step, key in plan.keys.items() if resumed.keys[step] == key] == ["crops"]
    assert (store.root / f"{resumed.keys['backbone']}.unfinished/checkpoints/step-1").exists()
    assert resumed.run_id == plan.run_id and resumed.fingerprint != plan.fingerprint
    assert Plan.decode(fetch(job, "")) == resumed
