"""`run --cluster`, `runs` and `schedule`, through the real kfp.Client, with real MLflow and S3."""

import json
from datetime import UTC, datetime

import pytest
import requests

from facefit.errors import FacefitError
from facefit.ops import tracking
from facefit.ops.job import Job
from facefit.project import Project
from tests.cluster.team import POD_MLFLOW, facefit
from tests.ops.registry_setup import write_faces
from tests.services.process import free_ports


@pytest.fixture
def pushed(team, tmp_path):
    facefit("data", "add", write_faces(tmp_path / "faces", 20))
    facefit("data", "push")
    return team


def job_of(item):
    return Job.decode(item["runtime_config"]["parameters"]["job"])


def opens_mlflow_run(**tags):
    """What the first step does, for a pod that then goes silent."""

    def step(run):
        project, job = Project.open(), job_of(run)
        client = tracking.connect(project)
        own = {"facefit.key": job.key, "facefit.kfp_run": run["run_id"], "facefit.step": "backbone"}
        client.create_run(tracking.experiment_id(client, project, job.name), tags=own | tags)
        return "RUNNING"

    return step


def test_mlflow_answers_to_its_service_names_and_no_others(mlflow_server):
    def status(host, path="/api/2.0/mlflow/registered-models/search"):
        return requests.get(mlflow_server.url + path, headers={"Host": host}, timeout=30).status_code

    service = POD_MLFLOW.removeprefix("http://")
    longer = [service.replace(":", f".kubeflow{end}:") for end in ("", ".svc", ".svc.cluster.local")]
    for host in [service, "facefit-mlflow", *longer, "localhost:5000"]:
        assert status(host) == 200, host
    assert status("elsewhere.example:5000") == 403
    # The kubelet's probes name the pod's own address.
    assert status("192.0.2.7:5000", "/health") == 200


def test_nothing_is_submitted_until_everything_answers(team, tmp_path, monkeypatch):
    def refused(advice, *command, **variables):
        with monkeypatch.context() as patch, pytest.raises(FacefitError, match=advice) as caught:
            for name, value in variables.items():
                patch.setenv(name, value)
            patch.setattr("facefit.outages.PATIENCE_SECONDS", 3)
            facefit(*(command or ("run", "--cluster", team.kfp.url)))
        assert "\n" not in str(caught.value)
        assert "wrong-secret" not in str(caught.value)

    facefit("data", "add", write_faces(tmp_path / "faces", 20))
    refused("has not been pushed.*facefit data push")
    refused("nothing has been pushed.*facefit data push", "schedule", "create", "@daily")
    facefit("data", "push")
    closed = f"http://127.0.0.1:{free_ports(1)[0]}"
    refused("cannot use MLflow", MLFLOW_TRACKING_URI=closed)
    refused("cannot use the bucket", AWS_ENDPOINT_URL=closed)
    refused("SignatureDoesNotMatch", AWS_SECRET_ACCESS_KEY="wrong-secret")
    refused("cannot reach Kubeflow Pipelines", "run", "--cluster", closed)
    team.configure({"store": "s3://no-such-bucket/steps"})
    refused("NoSuchBucket")
    assert team.kfp.bodies == []


def test_a_run_that_fails_in_its_pod(pushed, monkeypatch):
    kfp = pushed.kfp
    kfp.token, kfp.namespace = "dummy-kfp-token", "vision"
    monkeypatch.setenv("FACEFIT_KFP_TOKEN", kfp.token)
    pushed.configure({"namespace": "vision", "service_account": "facefit-pipeline"}, gpus=1)
    kfp.script = ["PENDING", 503, opens_mlflow_run(**{"facefit.error": "no GPU [here]"}), "FAILED"]
    with pytest.raises(FacefitError, match=r"failed in backbone: no GPU \[here\]\. .*facefit runs resume"):
        facefit("run", "--cluster", kfp.url)

    (run,) = kfp.stored["runs"].values()
    job = job_of(run)
    assert run["service_account"] == "facefit-pipeline"
    assert (job.root, job.gpus, job.bucket) == (None, 1, f"{pushed.bucket}/steps")
    for private in ("dummy-", str(pushed.root), pushed.mlflow.url, pushed.s3.url):
        assert private not in "".join(kfp.bodies)
    shown = facefit("runs", "show", run["run_id"][:8], "--json")
    assert (shown["state"], shown["step"], shown["result"]) == ("failed", "backbone", None)
    assert tracking.connect(Project.open()).get_run(shown["id"]).info.status == "FAILED"
    assert "no GPU [here]" in facefit("runs", "list")
    with pytest.raises(FacefitError, match="already ended"):
        facefit("runs", "cancel", shown["id"])


def test_an_image_of_other_code_is_refused(pushed, monkeypatch, capfd):
    monkeypatch.setattr("facefit.ops.fingerprint.code_version", lambda: "0ther0c0de00")
    pushed.kfp.script = [pushed.as_pods]
    with pytest.raises(FacefitError, match=r"cluster\.image was built from this code \(0ther0c0de00\)"):
        facefit("run", "--cluster", pushed.kfp.url)
    assert "build and push the image again" in "".join(capfd.readouterr())


def test_a_run_outlives_its_follower_and_can_be_cancelled(pushed, monkeypatch):
    monkeypatch.setattr("facefit.pipelines.cluster.OUTAGE_SECONDS", 0)
    for script in ([opens_mlflow_run(), 503], [503]):
        pushed.kfp.script = script
        with pytest.raises(FacefitError, match="The run goes on"):
            facefit("run", "--cluster", pushed.kfp.url)
    listing = ("runs", "list", "--name", pushed.name, "--json")
    waiting, training = facefit(*listing)
    assert (waiting["state"], waiting["mlflow_run"], training["state"]) == ("pending", None, "running")
    with pytest.raises(FacefitError, match="still running"):
        facefit("runs", "resume", training["id"])

    for run in (waiting, training):
        facefit("runs", "cancel", run["id"][:8])
        stored = pushed.kfp.stored["runs"][run["cluster_run"]]
        assert stored["state"] == "CANCELING"
        stored |= {"state": "FAILED", "state_history": [{"state": "CANCELING"}, {"state": "FAILED"}]}
    assert [run["state"] for run in facefit(*listing)] == ["cancelled", "cancelled"]
    assert tracking.connect(Project.open()).get_run(training["id"]).info.status == "KILLED"


def test_schedules(pushed):
    stored = pushed.kfp.stored["recurringruns"]
    created = facefit("schedule", "create", "0 3 * * mon", "--set", "seed=7", "--json")
    times = [datetime.fromisoformat(time) for time in created["next"]]
    assert [(time.weekday(), time.hour, time.tzinfo) for time in times] == [(0, 3, UTC)] * 3
    (recurring,) = stored.values()
    job = job_of(recurring)
    assert recurring["trigger"] == {"cron_schedule": {"cron": "0 0 3 * * 1"}}
    assert (recurring["max_concurrency"], recurring["no_catchup"]) == (1, True)
    assert (job.data, job.key, job.root, job.if_changed, job.recipe.seed) == (None, None, None, True, 7)
    assert "enableCache" not in json.dumps(recurring["pipeline_spec"])

    with pytest.raises(FacefitError, match="--replace"):
        facefit("schedule", "create", "@daily")
    assert facefit("schedule", "create", "@daily", "--replace").count("00:00 UTC") >= 3
    # Other people's schedules fill several pages, and are left alone.
    stored |= {str(n): {"recurring_run_id": str(n), "display_name": f"theirs-{n}"} for n in range(5)}

    def listed():
        return [
            (each["name"], each["cron"], each["active"]) for each in facefit("schedule", "list", "--json")
        ]

    assert listed() == [(pushed.name, "0 0 * * *", True)]
    facefit("schedule", "pause")
    assert listed() == [(pushed.name, "0 0 * * *", False)]
    assert "paused" in facefit("schedule", "list")
    assert "00:00 UTC" in facefit("schedule", "resume", pushed.name)
    with pytest.raises(FacefitError, match="no schedule"):
        facefit("schedule", "delete", "theirs-1")
    facefit("schedule", "delete", facefit("schedule", "list", "--json")[0]["id"][:8])
    assert (listed(), len(stored)) == ([], 5)
