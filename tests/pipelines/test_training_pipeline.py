"""The real pipeline under KFP's runner, through the command line. The tests tell one project's story."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from facefit import Landmarker, read_dataset
from facefit.ops import registry, tracking
from facefit.project import Project
from tests.services.process import FACEFIT

STEPS = {"backbone": 30, "offsets": 10, "joint": 80}
QUICK = ["--recipe=demo", *(f"--set=train.{stage}.steps={count}" for stage, count in STEPS.items())]


def start(folder, *arguments, **variables):
    command = [*FACEFIT, *map(str, arguments)]
    environment = {
        key: value for key, value in os.environ.items() if key != "MLFLOW_TRACKING_URI"
    } | variables
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, stdout=pipe, stderr=pipe)


def finish(process, status=0):
    output, errors = process.communicate(timeout=400)
    assert process.returncode == status and "Traceback" not in errors, errors
    return json.loads(output) if status == 0 else output, errors


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Awkward on purpose: KFP's runner rewrites "python3", and goes through a shell."""
    return tmp_path_factory.mktemp("it's python3 {x} $HOME")


@pytest.fixture
def client(folder, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return tracking.connect(Project(folder))


@pytest.fixture(scope="module")
def first(folder, drawn):
    """Two runs at once in a new project: a real one, and one that diverges."""
    good = start(folder, "run", "--data", drawn.folder, *QUICK, "--json")
    bad = start(folder, "run", "--data", drawn.folder, *QUICK, "--set", "train.joint.lr=1e9", "--json")
    return finish(good)[0], finish(bad, status=1)


def test_a_run_leaves_an_evaluated_champion(first, client, drawn):
    result, _ = first
    assert (result["model_version"], result["promoted"]) == (1, True)
    assert registry.aliased(client, "faces") == "1"
    run = client.get_run(result["run_id"])
    assert run.info.status == "FINISHED" and run.data.tags["fingerprint"] == result["fingerprint"]
    assert run.data.params["train.joint.steps"] == "80"
    assert client.get_metric_history(result["run_id"], "val_nme")[-1].step == 120
    pictures = {path.stem for path in Path(result["pictures"]).iterdir()}
    assert pictures >= {"augmented", "priors", "best", "worst", "ced"}
    assert result["fingerprint"] in Path(result["report"]).read_text(encoding="utf-8")

    model, errors = Landmarker.load(result["onnx"]), []
    for sample in (sample for sample in read_dataset(drawn.folder) if sample.split == "test"):
        (face,) = model.predict(sample.load(), [[*sample.points.min(0), *sample.points.max(0)]])
        gaps = np.linalg.norm(face.points - sample.points, axis=1)
        errors.append(100 * gaps.mean() / np.linalg.norm(sample.points[36] - sample.points[45]))
    assert result["metrics"]["nme"] == pytest.approx(np.mean(errors), abs=0.01)
    assert result["metrics"]["nme"] < result["metrics"]["mean_shape_nme"]


def test_a_diverging_run_fails_and_registers_nothing(first, client):
    output, errors = first[1]
    assert output == "" and "lower train.joint.lr" in errors
    run = client.get_run(errors.split()[-1])
    assert run.info.status == "FAILED" and "diverged" in run.data.tags["facefit.error"]
    assert run.info.run_id not in {version.run_id for version in registry.versions(client, "faces")}


def test_unchanged_input_trains_nothing(first, folder):
    result, errors = finish(start(folder, "run", *QUICK, "--if-changed", "--json"))
    assert (result["promoted"], result["trained"], result["onnx"]) == (False, False, first[0]["onnx"])
    assert "backbone" not in errors


def test_a_stopped_and_then_killed_experiment_resumes_to_the_same_model(first, folder, client):
    for entry in [*folder.glob(".facefit/steps/joint-*"), *folder.glob(".facefit/steps/e*")]:
        shutil.rmtree(entry)

    def at_step(process, step):
        pattern = ".facefit/steps/joint-*/checkpoints/*.safetensors"
        while not any(path.stem >= f"step-{step:09d}" for path in folder.glob(pattern)):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        return process

    process = at_step(start(folder, "run", *QUICK, "--experiment", FACEFIT_CHECKPOINT_SECONDS="0"), 3)
    process.terminate()
    errors = finish(process, status=128 + signal.SIGTERM)[1]
    run_id = errors.split()[-1]
    assert f"facefit runs resume {run_id}" in errors and client.get_run(run_id).info.status == "KILLED"

    process = at_step(start(folder, "runs", "resume", run_id, FACEFIT_CHECKPOINT_SECONDS="0"), 40)
    for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
        member.kill()
    process.communicate()

    result, errors = finish(start(folder, "runs", "resume", run_id, "--json"))
    assert errors.count("reused") == 4 and "resuming at step" in errors
    assert (result["run_id"], result["model_version"], result["split"]) == (run_id, None, "val")
    assert result["onnx"] != first[0]["onnx"]
    assert Path(result["onnx"]).read_bytes() == Path(first[0]["onnx"]).read_bytes()
    assert client.get_run(run_id).info.status == "FINISHED"


def test_a_smoke_run_skips_what_its_recipe_lacks_and_is_never_promoted(first, folder):
    settings = [
        "--set",
        "offsets.kind=none",
        "--set",
        "train.joint.steps=0",
        "--from",
        "models:/faces@champion",
    ]
    result, errors = finish(start(folder, "run", *QUICK, *settings, "--smoke", "--json"))
    assert (result["model_version"], result["promoted"]) == (2, False)
    assert errors.count("skipped: the recipe has no offset network") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "trian.steps=3"], "did you mean train.steps"),
        (["--data", "."], "is empty"),
        (["--from", "no.onnx"], "no such file"),
    ],
)
def test_bad_input_is_refused_before_any_step(tmp_path, arguments, message):
    errors = finish(start(tmp_path, "run", *arguments), status=1)[1]
    assert "error: " in errors and message in errors and "fetch" not in errors
