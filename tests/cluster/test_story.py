"""A model's life on real servers: MLflow on PostgreSQL and SeaweedFS, with DVC's remote on the same S3."""

import base64
import os
import sys
from pathlib import Path

import numpy as np
import requests

from facefit import Landmarker
from facefit.data.synthetic import draw_dataset
from facefit.inference.images import read_image
from facefit.ops import registry, tracking
from facefit.project import Project
from tests.cluster.team import facefit
from tests.services.process import answers, free_ports, running

FEW, MANY = 30, 250
# As in the default recipe, more faces mean more steps. Each stage takes seconds to start, so one is left out.
QUICK = {"train.steps": None, "train.min_steps": 100, "train.backbone.epochs": 2, "train.offsets.epochs": 0}


def scramble(folder):
    """Give each training photo the labels of the next."""
    files = sorted(folder.glob("trainset/*.pts"))
    labels = [file.read_bytes() for file in files]
    for file, text in zip(files, labels[1:] + labels[:1], strict=True):
        file.write_bytes(text)


def served_points(model, photo, boxes, log):
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", model, "--env-manager", "local"]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with running([*command, "-h", "127.0.0.1", "-p", port], log, lambda: answers(f"{url}/ping"), env=env):
        row = {"image": base64.b64encode(photo.read_bytes()).decode(), "boxes": boxes}
        reply = requests.post(f"{url}/invocations", json={"dataframe_records": [row]}, timeout=60)
    assert reply.ok, reply.text
    return reply.json()["predictions"][0]["points"]


def test_story(team, tmp_path):
    # A busy test machine times a model too unevenly for the gate's limit on latency.
    team.configure(set=QUICK, gate={"latency_slack_ms": 1000.0})
    faces, client = tmp_path / "faces", tracking.connect(Project.open())

    def champion_and_count():
        return registry.aliased(client, team.name), len(registry.versions(client, team.name))

    # The first model becomes the champion.
    draw_dataset(faces, FEW)
    first = facefit("run", "--data", faces, "--json")
    assert (first["model_version"], first["promoted"]) == (1, True), first["gate"]
    facefit("data", "push")
    facefit("schedule", "create", "0 3 * * 1")

    # Unchanged data trains nothing, also when the question is asked on the cluster.
    team.kfp.script = ["PENDING", team.as_pods]
    again = facefit("run", "--if-changed", "--cluster", team.kfp.url, "--json")
    assert (again["trained"], again["promoted"], again["model_version"]) == (False, False, 1)
    assert champion_and_count() == ("1", 1)

    # The schedule sees a later push. More data gives a better model, which is promoted.
    draw_dataset(faces, MANY)
    more = facefit("data", "add", faces, "--json")
    facefit("data", "push")
    assert team.fire("first-monday") == "SUCCEEDED"
    second = facefit("runs", "show", "first-monday", "--json")["result"]
    assert (second["data_version"], second["promoted"]) == (more["hash"], True), second["gate"]
    assert second["gate"]["figures"]["challenger_nme"] < second["gate"]["figures"]["champion_nme"]
    assert champion_and_count() == ("2", 2)

    # Scrambled labels give a worse one, which is not.
    scramble(faces)
    third = facefit("run", "--data", faces, "--if-changed", "--json")
    assert (third["model_version"], third["promoted"]) == (3, False)
    assert third["gate"]["figures"]["challenger_nme"] > third["gate"]["figures"]["champion_nme"]
    assert champion_and_count() == ("2", 3)

    # Rollback restores the first, and the served champion answers as Landmarker does.
    facefit("models", "rollback")
    assert champion_and_count() == ("1", 3)
    uri, photo, boxes = (
        f"models:/{team.name}@champion",
        min(faces.glob("testset/*.png")),
        [[30, 30, 100, 105]],
    )
    (expected,) = Landmarker.load(first["onnx"]).predict(read_image(photo), boxes)
    (loaded,) = Landmarker.load(uri).predict(read_image(photo), boxes)
    np.testing.assert_array_equal(loaded.points, expected.points)
    np.testing.assert_allclose(
        served_points(uri, photo, boxes, tmp_path / "log"), [expected.points], atol=1e-3
    )

    runs = facefit("runs", "list", "--name", team.name, "--json")
    assert [(run["state"], bool(run["cluster_run"]), run["unchanged"]) for run in runs] == [
        ("succeeded", False, False),
        ("succeeded", True, False),
        ("succeeded", True, True),
        ("succeeded", False, False),
    ]
    # The models are in the bucket, and no credential is in a request to Kubeflow, in MLflow or in its log.
    stored = team.s3.client().list_objects_v2(Bucket=team.mlflow.artifacts.removeprefix("s3://"))["Contents"]
    assert sum(each["Key"].endswith(".onnx") for each in stored) >= 3
    recorded = [client.get_run(run["id"]).to_dictionary() for run in runs]
    assert "dummy-" not in str([team.kfp.bodies, recorded, team.mlflow.log.read_text()])
