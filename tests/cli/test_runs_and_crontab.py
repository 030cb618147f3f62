import shlex
import socket
import subprocess
import sys

import psutil
import pytest

from facefit.errors import FacefitError
from facefit.ops import tracking
from tests.cluster.team import facefit
from tests.ops.registry_setup import write_faces


@pytest.fixture
def process():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        yield psutil.Process(child.pid)
        child.kill()


def open_run(bench, process, **changes):
    tags = {"key": "key", "step": "joint", "host": socket.gethostname()}
    tags |= {"pid": process.pid, "pid_started": process.create_time()} | changes
    experiment = tracking.experiment_id(bench.client, bench.project, bench.name)
    run = bench.client.create_run(experiment, tags={f"facefit.{key}": value for key, value in tags.items()})
    return run.info.run_id


def state(run_id):
    return facefit("runs", "show", run_id[:8], "--json")["state"]


def test_listing_nothing_creates_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(tmp_path)
    assert facefit("runs", "list", "--json") == []
    with pytest.raises(FacefitError, match="matches no run"):
        facefit("runs", "show", "x' OR '1")
    assert list(tmp_path.iterdir()) == []


def test_cancel_signals_only_the_runs_own_process(bench, process):
    reused_number = open_run(bench, process, pid_started=process.create_time() - 60)
    elsewhere = open_run(bench, process, host="another-machine")
    own = open_run(bench, process)
    assert [state(run) for run in (reused_number, elsewhere, own)] == ["interrupted", "running", "running"]
    assert "facefit runs resume" in facefit("runs", "show", reused_number)

    facefit("runs", "cancel", reused_number)
    with pytest.raises(FacefitError, match="another-machine: cancel it there"):
        facefit("runs", "cancel", elsewhere)
    assert process.status() != psutil.STATUS_ZOMBIE

    facefit("runs", "cancel", own)
    assert not process.is_running()
    assert state(own) == "cancelled"
    assert [run["id"] for run in facefit("runs", "list", "--limit", 2, "--json")] == [own, elsewhere]


def test_without_a_cluster_a_schedule_is_a_crontab_line(tmp_path, monkeypatch):
    root = tmp_path / "my project"
    root.mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
    (root / "facefit.yaml").write_text("remote: ../remote\nrecipe: demo\n")
    faces = write_faces(tmp_path / "faces", 20)

    line = facefit("schedule", "create", "0 3 * * 7", "--data", faces, "--set", "seed=3")
    words = shlex.split(line.replace("(", "").replace(")", ""))
    assert line.count("\n") == 1
    assert words[:7] == ["0", "3", "*", "*", "0", "cd", str(root)]
    assert "MLFLOW_TRACKING_URI=http://127.0.0.1:1" in words
    assert words[-8:-3] == ["run", "--name=faces", f"--data={faces}", "--set=seed=3", "--if-changed"]
    subprocess.run([words[-9], "--help"], check=True, capture_output=True, env={})

    printed = facefit("schedule", "create", "@daily", "--json")
    assert "data pull --latest --name=faces && " in printed["crontab"]
    assert len(printed["next"]) == 3
    with pytest.raises(FacefitError, match="crontab -e"):
        facefit("schedule", "list")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://ana:hunter2@127.0.0.1:1")
    with pytest.raises(FacefitError, match="holds a password"):
        facefit("schedule", "create", "@daily")
