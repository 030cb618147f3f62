import json
import shutil

import psutil
import pytest
import requests
from typer.testing import CliRunner

from facefit.cli import app
from facefit.errors import FacefitError
from tests.ops.registry_setup import write_faces
from tests.services.process import FACEFIT, answers, free_ports, running


def facefit(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def test_data(tmp_path, monkeypatch):
    faces = write_faces(tmp_path / "faces", 20)
    for name in ("project", "clone"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    assert facefit("data", "list", "--json") == []
    added = facefit("data", "add", faces, "--json")
    assert (added["name"], added["changed"], added["splits"]["test"]) == ("faces", True, 8)
    assert facefit("data", "add", faces).startswith(f"Unchanged: faces {added['hash'][:12]}: 20 faces")
    assert added["hash"][:12] in facefit("data", "list")
    with pytest.raises(FacefitError, match="set `remote:"):
        facefit("data", "push")
    (tmp_path / "project/facefit.yaml").write_text("remote: ../remote\n")
    assert facefit("data", "push", "--json")["files"] == added["files"]

    for name in ("data.dvc", "facefit.yaml"):
        shutil.copy(name, tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    (tmp_path / "clone/.git").mkdir()
    assert facefit("data", "pull", "--json")["hash"] == added["hash"]
    assert (tmp_path / "clone/data/.gitignore").read_text() == "*\n"
    assert facefit("data", "add", "data", "--json")["hash"] == added["hash"]
    assert (tmp_path / "clone/data.dvc").read_text() == (tmp_path / "project/data.dvc").read_text()


def test_models(bench):
    bench.project.adopt("faces")
    for off in (0.01, 0.02):
        bench.challenge(bench.register(off))
    assert "Version 2 is now the champion" in facefit("models", "promote", 2, "--reason", "[b]smaller[/b]")
    assert facefit("models", "rollback", "--json")["version"] == "1"
    (model,) = facefit("models", "list", "--json")
    assert [(each["champion"], each["gate"]["promoted"]) for each in model["versions"]] == [
        (True, True),
        (False, False),
    ]
    assert [move["action"] for move in model["history"]] == ["gate", "promote", "rollback"]
    text = facefit("models", "list")
    assert "[b]smaller[/b]" in text
    assert "no better than the champion" in text


def test_looking_creates_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    assert facefit("models", "list", "--json") == []
    for command in (["models", "rollback"], ["ui"]):
        with pytest.raises(FacefitError, match=r"`facefit (run|demo)`"):
            facefit(*command)
    assert not list(tmp_path.iterdir())


def test_ui_shows_the_project_on_loopback_only(bench):
    run = bench.client.get_model_version("faces", bench.register(0.01)).run_id
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [*FACEFIT, "ui", "--port", port]
    with running(command, bench.project.root / "ui.log", lambda: answers(url)) as server:
        file = requests.get(f"{url}/get-artifact", {"run_id": run, "path": "model/MLmodel"}, timeout=60)
        assert "facefit_inference" in file.text
        family = [parent := psutil.Process(server.pid), *parent.children(recursive=True)]
        sockets = [
            each for process in family for each in process.net_connections() if each.status == "LISTEN"
        ]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
