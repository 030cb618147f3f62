"""k8s/ against a real API server, and its commands against the real programs."""

import os
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import psycopg2
import pytest
import requests
import yaml

from facefit.ops.cluster_settings import ClusterSettings
from facefit.pipelines.placement import OPTUNA_KEYS, S3_KEYS
from tests.services.kubernetes import kube_apiserver
from tests.services.manifests import K8S, container
from tests.services.process import program


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def new_secrets():
    documents = yaml.safe_load_all(output(K8S / "secrets.sh"))
    return {each["metadata"]["name"]: each["stringData"] for each in documents}


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with kube_apiserver(tmp_path_factory.mktemp("kubernetes")) as server:
        assert server.kubectl("create", "namespace", "kubeflow").returncode == 0
        label = server.kubectl("label", "namespace", "kubeflow", "pod-security.kubernetes.io/warn=restricted")
        assert label.returncode == 0
        yield server


@pytest.fixture(scope="module", params=[".", "overlays/existing"])
def built(request):
    return output(program("kustomize"), "build", K8S / request.param)


def of_kind(built, *kinds):
    return [each for each in yaml.safe_load_all(built) if each["kind"] in kinds]


def test_the_api_server_accepts_them_under_the_restricted_standard(kubernetes, built):
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    result = kubernetes.kubectl("apply", *options, "-f", "-", stdin=built)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("created") == len(list(yaml.safe_load_all(built)))


def test_the_api_server_would_notice_a_mistake(kubernetes, built):
    misspelt = built.replace("readinessProbe", "readinesProbe")
    assert (
        "unknown field" in kubernetes.kubectl("apply", "--dry-run=server", "-f", "-", stdin=misspelt).stderr
    )


def test_the_pipeline_may_report_results_but_not_read_passwords(kubernetes):
    assert kubernetes.kubectl("apply", "-n", "kubeflow", "-k", K8S / "pipeline").returncode == 0

    def may(*action):
        account = "--as=system:serviceaccount:kubeflow:facefit-pipeline"
        return kubernetes.kubectl("auth", "can-i", *action, "-n", "kubeflow", account).stdout.strip()

    assert may("get", "configmaps/kfp-launcher") == "yes"
    assert may("get", "secrets/facefit-postgres") == may("create", "pods") == "no"


def test_secrets_are_random_and_never_replaced(kubernetes):
    first, second = (str(list(new_secrets().values())) for _ in range(2))
    assert first != second
    results = [
        kubernetes.kubectl("create", "-n", "kubeflow", "-f", "-", stdin=output(K8S / "secrets.sh"))
        for _ in range(2)
    ]
    assert results[0].returncode == 0, results[0].stderr
    assert results[1].stderr.count("AlreadyExists") == 4


def test_nothing_is_exposed_and_no_password_is_shipped(built):
    assert not of_kind(built, "Secret", "Ingress")
    services = of_kind(built, "Service")
    assert {each["spec"]["type"] for each in services} == {"ClusterIP"}
    guarded = [each["spec"]["podSelector"]["matchLabels"] for each in of_kind(built, "NetworkPolicy")]
    assert guarded == [each["spec"]["selector"] for each in services]


def test_every_server_is_probed_limited_and_finds_its_secrets(built):
    selectors = [each["spec"]["selector"].items() for each in of_kind(built, "Service")]
    secrets = new_secrets()
    for workload in of_kind(built, "Deployment", "StatefulSet"):
        pod = workload["spec"]["template"]
        assert sum(selector <= pod["metadata"]["labels"].items() for selector in selectors) == 1
        assert (workload["kind"] == "StatefulSet") == ("volumeClaimTemplates" in workload["spec"])
        (server,) = pod["spec"]["containers"]
        assert {"startupProbe", "readinessProbe", "livenessProbe"} <= server.keys()
        assert server["resources"]["limits"].keys() == {"cpu", "memory"}
        assert server["image"].partition(":")[2] not in ("", "latest")
        for source in server.get("envFrom", []):
            assert "secretRef" not in source or source["secretRef"]["name"] in secrets
        for variable in server["env"]:
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                assert reference["key"] in secrets[reference["name"]]


def test_the_default_settings_fit_the_manifests(built):
    defaults, secrets = ClusterSettings(), new_secrets()
    services = {
        f"{each['metadata']['name']}:{each['spec']['ports'][0]['port']}" for each in of_kind(built, "Service")
    }
    assert urlsplit(defaults.mlflow_uri).netloc in services
    assert tuple(secrets[defaults.s3_secret]) == S3_KEYS
    assert tuple(secrets[defaults.optuna_secret]) == OPTUNA_KEYS


def test_the_store_passes_its_probes_makes_its_bucket_and_refuses_strangers(s3_server):
    store = container("s3/statefulset.yaml")
    probe = [
        word.replace("127.0.0.1:9333", s3_server.master) for word in store["startupProbe"]["exec"]["command"]
    ]
    path = f"{Path(program('weed')).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(probe, check=True, env={"PATH": path})
    s3_server.client().put_object(Bucket="facefit", Key="kept", Body=b"faces")
    subprocess.run(probe, check=True, env={"PATH": path})  # As after a restart.
    assert s3_server.client().get_object(Bucket="facefit", Key="kept")["Body"].read() == b"faces"
    assert requests.get(s3_server.url + store["readinessProbe"]["httpGet"]["path"]).status_code == 200
    assert requests.get(f"{s3_server.url}/facefit/kept").status_code == 403


def test_each_role_reaches_only_its_own_database(postgres_server):
    secrets = new_secrets()
    admin = postgres_server.uri("postgres").replace("+psycopg2", "")
    script = [program("psql"), "-X", "-v", "ON_ERROR_STOP=1", "-f", K8S / "postgres/databases.sql", admin]
    subprocess.run(script, check=True, env=secrets["facefit-postgres"])

    def create_table(uri):
        uri = uri.replace("facefit-postgres:5432", f"127.0.0.1:{postgres_server.port}")
        link = psycopg2.connect(uri.replace("+psycopg2", ""))
        link.cursor().execute("CREATE TABLE trials (id int)")
        link.close()

    optuna = secrets["facefit-optuna"]["FACEFIT_OPTUNA_STORAGE"]
    create_table(optuna)
    create_table(secrets["facefit-mlflow-database"]["MLFLOW_BACKEND_STORE_URI"])
    with pytest.raises(psycopg2.OperationalError, match="permission denied"):
        create_table(optuna.replace("5432/optuna", "5432/mlflow"))
