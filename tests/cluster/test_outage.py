"""A real MLflow server that refuses the token, and then goes away in the middle of a run."""

import subprocess

import pytest

from facefit.errors import FacefitError
from facefit.ops import registry, tracking
from facefit.project import Project
from tests.cluster.team import facefit
from tests.services.gateway import gateway
from tests.services.process import FACEFIT


def test_a_wrong_token_and_an_outage_lose_nothing(team, drawn, monkeypatch):
    team.configure(set={"train.steps": 20, "offsets.kind": "none", "train.joint.epochs": 0})
    steps = team.root / ".facefit/steps"
    with gateway(team.mlflow.url, "right-token") as front:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", front.url)
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "wrong-token")
        with pytest.raises(FacefitError, match=r"^[^\n]*cannot use MLflow[^\n]*401[^\n]*$") as caught:
            facefit("run", "--data", drawn.folder)
        assert "wrong-token" not in str(caught.value)

        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "right-token")
        front.is_down = lambda: any(steps.glob("backbone-*"))
        # In a process of its own: MLflow still has the run as running, and only that process's end says not.
        failed = subprocess.run([*FACEFIT, "run"], capture_output=True, text=True)
        error, advice = failed.stderr.splitlines()[-2:]
        assert failed.returncode == 1 and error.startswith("error: register: cannot use MLflow"), (
            failed.stderr
        )
        assert "facefit runs resume" in advice
        (weights,) = steps.glob("backbone-*/weights.safetensors")
        trained_at = weights.stat().st_mtime_ns

        front.is_down = lambda: False
        client = tracking.connect(Project.open())
        assert not registry.versions(client, team.name)
        run_id = advice.split()[-1]
        result = facefit("runs", "resume", run_id, "--json")
        assert (result["run_id"], result["model_version"]) == (run_id, 1)
        assert weights.stat().st_mtime_ns == trained_at
        assert client.get_metric_history(run_id, "val_nme")[-1].step == 20
