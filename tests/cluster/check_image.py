"""Build the image, and run the pipeline in its containers. `make test-image` runs this; `make test` does not.

DOCKER_HOST names a daemon on this Linux machine. FACEFIT_BUILD_ARGS adds options to `docker build`.
"""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
from kfp import local

from facefit.cli.run import make_job
from facefit.data.synthetic import draw_dataset
from facefit.ops.cluster_settings import ClusterSettings
from facefit.pipelines.placement import Placement
from facefit.pipelines.runner import collect
from facefit.pipelines.training import training_pipeline
from facefit.project import Project
from tests.cluster.team import facefit
from tests.services.process import program


def docker(*arguments, **options):
    return subprocess.run([program("docker"), *arguments], check=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def image():
    if not os.environ.get("DOCKER_HOST"):
        pytest.fail(
            "set DOCKER_HOST to the daemon to use, such as unix:///var/run/docker.sock", pytrace=False
        )
    options = shlex.split(os.environ.get("FACEFIT_BUILD_ARGS", ""))
    docker("build", *options, "--tag", "facefit:test", Path(__file__).parents[2])
    return "facefit:test"


def test_it_has_cuda_and_is_not_root(image):
    code = "import os, torch; print(os.getuid(), torch.backends.cuda.is_built())"
    printed = docker("run", "--rm", "--network=none", image, "python3", "-c", code, stdout=subprocess.PIPE)
    assert printed.split() == ["10001", "True"]


def test_the_pipeline_in_containers(image, team, tmp_path, request):
    draw_dataset(tmp_path / "faces", 60)
    project = Project.open()
    job = make_job(project, data=tmp_path / "faces", overrides=["train.steps=100"]).for_cluster(project)
    facefit("data", "push")
    # DockerRunner has no Secrets, so the dummy keys go in as plain variables, past the settings' refusal.
    cluster = ClusterSettings(image=image, mlflow_uri=team.mlflow.url, retries=0)
    pipeline = training_pipeline(Placement(cluster.model_copy(update={"env": team.s3.env})))
    # The containers' user has to write in the runner's folders.
    before = os.umask(0)
    request.addfinalizer(lambda: os.umask(before))
    (tmp_path / "outputs").mkdir()
    local.init(local.DockerRunner(network_mode="host"), str(tmp_path / "outputs"), raise_on_error=False)

    # DockerRunner sometimes calls a failed container a success, so MLflow is asked for each outcome.
    pipeline(job=job.model_copy(update={"key": "promised-a-gpu", "gpus": 1}).encode())
    (failed,) = facefit("runs", "list", "--name", team.name, "--json")
    assert failed["state"] == "failed"
    assert facefit("models", "list", "--json") == []

    pipeline(job=job.encode())
    result = collect(job, project, tmp_path / "result")
    assert (result["model_version"], result["promoted"]) == (1, True)
    assert result["metrics"]["nme"] < result["metrics"]["mean_shape_nme"]
