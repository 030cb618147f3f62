import os
import shutil
import socket

import pytest

from facefit import outages
from facefit.errors import FacefitError
from facefit.ops import registry, tracking
from facefit.project import Project
from tests.ops.registry_setup import Bench, python


def test_two_first_runs_at_once(tmp_path, monkeypatch):
    monkeypatch.delenv(tracking.VARIABLE, raising=False)
    root = tmp_path / "50%20 off? é"
    root.mkdir()
    code = (
        "from facefit.ops.tracking import *; project = Project.open()\n"
        "print(experiment_id(connect(project), project, 'faces'))"
    )
    processes = [python(code, cwd=root) for _ in range(2)]
    assert [process.communicate()[0] for process in processes] == ["1\n", "1\n"]
    assert [path.name for path in tmp_path.glob("*/*")] == [".facefit"]
    assert (root / ".facefit/mlflow.db").stat().st_size


def test_a_project_does_not_leak_into_the_next(bench, tmp_path):
    registry.fetch_model(bench.project, f"models:/faces/{bench.register(0.01)}")
    assert tracking.VARIABLE not in os.environ
    assert not tracking.is_tracked(Project(tmp_path / "other"))
    assert tracking.tracking_uri(Project(bench.project.state / "demo")) == bench.client.tracking_uri


def test_a_moved_project_keeps_its_models(bench, tmp_path):
    version = bench.register(0.01)
    moved = Bench.open(shutil.copytree(bench.project.root, tmp_path / "moved here"), bench.snapshot)
    shutil.rmtree(tracking.artifact_root(bench.project))
    assert registry.fetch_model(moved.project, f"models:/faces/{version}").onnx.is_file()
    moved.register(0.02)
    assert not tracking.artifact_root(bench.project).exists()


def test_a_deleted_experiment_comes_back(bench):
    experiment = tracking.experiment_id(bench.client, bench.project, "faces")
    bench.client.delete_experiment(experiment)
    assert bench.client.create_run(tracking.experiment_id(bench.client, bench.project, "faces"))


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("http://me:hunter2@127.0.0.1:{port}", "refused"),
        ("postgresql+psycopg2://me:hunter2@127.0.0.1:{port}/db", "refused"),
        ("http://me:hunter2@127.0.0.1:{port}/silent", "no answer"),
    ],
)
def test_a_server_that_is_down_gives_one_line(tmp_path, monkeypatch, address, words):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setattr(outages, "PATIENCE_SECONDS", 30 if words == "refused" else 0.3)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if "silent" in address:
            server.listen()
        monkeypatch.setenv(tracking.VARIABLE, address.format(port=server.getsockname()[1]))
        with pytest.raises(FacefitError, match=f"^cannot use MLflow at [^\n]*({words})[^\n]*$") as caught:
            tracking.connect(Project(tmp_path))
    assert "hunter2" not in str(caught.value)
