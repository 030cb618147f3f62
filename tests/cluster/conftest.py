import secrets

import pytest

from tests.cluster.team import Team


@pytest.fixture
def team(tmp_path, monkeypatch, mlflow_server, s3_server, s3_bucket, kfp_server):
    """A project in the working directory, with a model name of its own on the shared servers."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.url)
    monkeypatch.delenv("FACEFIT_KFP_TOKEN", raising=False)
    monkeypatch.setattr("facefit.pipelines.cluster.POLL_SECONDS", 0.01)
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    team = Team(root, f"faces-{secrets.token_hex(3)}", s3_bucket, kfp_server, mlflow_server, s3_server)
    team.configure()
    return team
