"""What needs no MLflow or S3: the compiled placement, the settings, and the API's ways of failing."""

import socket

import pytest
import yaml
from pydantic import ValidationError

from facefit.errors import FacefitError
from facefit.ops.cluster_settings import ClusterSettings
from facefit.pipelines.kubeflow import Kubeflow
from facefit.pipelines.placement import Placement
from facefit.pipelines.preflight import check_settings
from facefit.pipelines.training import training_pipeline
from facefit.project import Project, Settings
from tests.services.kfp_api import parse_pipeline

TRAINING = {"exec-train-backbone", "exec-train-offsets", "exec-train-jointly"}
PLACED = """
image: registry.example.com/facefit:7
s3_endpoint: http://facefit-s3:8333
mlflow_secret: mlflow-login
node_selector: {pool: a100}
tolerations: [{key: dedicated, value: vision, effect: NoSchedule}, {key: spot}]
training_resources: {cpus: 8, memory: 32Gi}
shm: 2Gi
retries: 5
"""


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("FACEFIT_KFP_TOKEN", raising=False)


def project(root, **cluster):
    return Project(root, Settings(cluster=ClusterSettings(**cluster)))


def test_only_training_steps_get_gpus_and_all_get_secrets(kfp_server, tmp_path):
    pipeline = training_pipeline(Placement(ClusterSettings(**yaml.safe_load(PLACED)), gpus=2))
    run_id = Kubeflow(project(tmp_path), kfp_server.url).start(pipeline, "{}", "faces")
    sent = parse_pipeline(kfp_server.stored["runs"][run_id]["pipeline_spec"])
    assert set(sent.containers) > TRAINING
    for name, container in sent.containers.items():
        pod, trains = sent.kubernetes[name], name in TRAINING
        assert container.image == "registry.example.com/facefit:7"
        assert {each.name: each.value for each in container.env} == {
            "MLFLOW_TRACKING_URI": "http://facefit-mlflow:5000",
            "AWS_ENDPOINT_URL": "http://facefit-s3:8333",
        }
        secrets = {each.secret_name: each.optional for each in pod.secret_as_env}
        assert secrets == {"facefit-s3": False, "mlflow-login": True, "facefit-optuna": True}
        gpus = container.resources.accelerator
        assert (gpus.resource_type, gpus.resource_count) == (("nvidia.com/gpu", "2") if trains else ("", ""))
        assert container.resources.resource_memory_limit == ("32Gi" if trains else "4Gi")
        assert dict(pod.node_selector.labels) == ({"pool": "a100"} if trains else {})
        tolerations = [(each.key, each.operator) for each in pod.tolerations]
        assert tolerations == [("dedicated", "Equal"), ("spot", "Exists")] * trains
        mounts = [(each.mount_path, each.medium, each.size_limit) for each in pod.empty_dir_mounts]
        assert mounts == [("/dev/shm", "Memory", "2Gi")] * trains
    for component in (sent.spec.root, *sent.spec.components.values()):
        for name, task in component.dag.tasks.items():
            assert not task.caching_options.enable_cache
            assert task.retry_policy.max_retry_count == 5 * (f"exec-{name}" in TRAINING)


@pytest.mark.parametrize(
    "setting",
    [
        {"mlflow_uri": "https://ana:hunter2@mlflow.example"},
        {"url": "https://kubeflow.example/?token=hunter2"},
        {"s3_endpoint": "hunter2:9000"},
        {"env": {"AWS_SECRET_ACCESS_KEY": "hunter2"}},
        {"env": {"HTTPS_PROXY": "http://ana:hunter2@proxy.example"}},
        {"store": "/home/hunter2"},
        {"token": "hunter2"},
    ],
)
def test_settings_refuse_a_credential_without_repeating_it(setting):
    with pytest.raises(ValidationError) as caught:
        ClusterSettings(**setting)
    assert "hunter2" not in str(caught.value)


def test_every_missing_setting_is_named_at_once(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    with pytest.raises(FacefitError) as caught:
        check_settings(project(tmp_path, mlflow_uri="http://localhost:5000"))
    named = [line.split()[1] for line in str(caught.value).splitlines()[1:]]
    assert named == [
        *("cluster.image", "cluster.store", "remote", "MLFLOW_TRACKING_URI"),
        *("cluster.s3_endpoint", "cluster.mlflow_uri"),
    ]


@pytest.mark.parametrize("address", [None, "", "localhost:8888", "http://ana:hunter2@127.0.0.1:1"])
def test_an_address_is_never_guessed(tmp_path, address):
    with pytest.raises(FacefitError, match="--cluster") as caught:
        Kubeflow(project(tmp_path), address)
    assert "hunter2" not in str(caught.value)


def test_multi_user_kubeflow(kfp_server, tmp_path):
    kfp_server.token, kfp_server.namespace = "first-token", "vision"
    token = tmp_path / "token"
    token.write_text("first-token\n")
    given = {"url": kfp_server.url, "token_file": "token", "namespace": "vision"}
    for change, advice in [
        ({"token_file": None}, "401.*FACEFIT_KFP_TOKEN"),
        ({"namespace": None}, "needs cluster.namespace"),
        ({"namespace": "audio"}, "403.*cluster.namespace"),
        ({"url": f"{kfp_server.url}/wrong"}, "404.*/pipeline"),
    ]:
        with pytest.raises(FacefitError, match=advice):
            Kubeflow(project(tmp_path, **given | change)).schedules()

    kubeflow = Kubeflow(project(tmp_path, **given))
    assert kubeflow.schedules() == []
    kfp_server.token = "second-token"
    with pytest.raises(FacefitError, match=r"401.*Bearer \*\*\*"):
        kubeflow.schedules()
    token.write_text("second-token")
    assert kubeflow.schedules() == []


def test_a_silent_server_does_not_hang_the_command(tmp_path, monkeypatch):
    monkeypatch.setattr("facefit.pipelines.kubeflow.TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(FacefitError, match="timed out"):
        Kubeflow(project(tmp_path), f"http://127.0.0.1:{silent.getsockname()[1]}").schedules()
