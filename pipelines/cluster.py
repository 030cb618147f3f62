"""Running a pipeline on a cluster: check, submit, and follow it to its end."""

import contextlib
import shlex
import sys
import time

from kfp.dsl.graph_component import GraphComponent

from facefit.errors import FacefitError
from facefit.ops import tracking
from facefit.ops.job import Job
from facefit.ops.runs import ACTIVE, Runs, RunStatus
from facefit.pipelines import preflight
from facefit.pipelines.kubeflow import Kubeflow, Unreachable
from facefit.pipelines.runs import cluster_status
from facefit.project import Project

POLL_SECONDS = 5.0
# An API server that restarts is back within this time.
OUTAGE_SECONDS = 35.0


def submit(pipeline: GraphComponent, job: Job, project: Project, url: str | None) -> str:
    """Return Kubeflow's id for the run, once it has succeeded."""
    kubeflow = Kubeflow(project, url)
    preflight.check(job, project)
    runs = Runs(tracking.connect(project))
    run_id = kubeflow.start(pipeline, job.encode(), job.name)
    _say(f"Submitted: {kubeflow.link(run_id)}")
    option = "" if kubeflow.url == project.settings.cluster.url else f" --cluster {shlex.quote(kubeflow.url)}"
    goes_on = f"The run goes on without this command: `facefit runs show|cancel {run_id[:8]}{option}`."
    try:
        status = _follow(kubeflow, run_id, runs, job)
    except KeyboardInterrupt:
        _say(goes_on)
        raise
    except FacefitError as error:
        raise FacefitError(f"{error} {goes_on}") from None
    if status.state != "succeeded":
        if status.mlflow_run:
            # A pod that runs out of memory leaves its run open. The run's own failure matters more than this.
            with contextlib.suppress(FacefitError):
                runs.close(status.mlflow_run, status.state)
        raise FacefitError(f"{_explain(status, job, option)} The logs are at {kubeflow.link(run_id)}")
    return run_id


def _explain(status: RunStatus, job: Job, option: str) -> str:
    what = "the run was cancelled" if status.state == "cancelled" else "the run failed"
    what += f" in {status.step}" if status.step else ""
    what += f": {status.error.rstrip('.')}." if status.error else "."
    if status.mlflow_run:
        return f"{what} Its progress is saved: `facefit runs resume {status.id[:8]}{option}`."
    if status.state == "cancelled":
        return what
    return (
        f"{what} It never reached MLflow: check that cluster.image was built from this code ({job.code}), "
        "and check the pods' Secrets, cluster.mlflow_uri and cluster.s3_endpoint."
    )


def _follow(kubeflow: Kubeflow, run_id: str, runs: Runs, job: Job) -> RunStatus:
    recorded, shown, answered = None, None, time.monotonic()
    while True:
        try:
            run = kubeflow.run(run_id)
        except Unreachable:
            if time.monotonic() - answered > OUTAGE_SECONDS:
                raise
        else:
            # MLflow only adds detail here: Kubeflow has the last word on how the run ends.
            with contextlib.suppress(FacefitError):
                # Until its first step starts, a resumed run still shows how it ended last time.
                found = runs.latest(job.name, 1, job.key)
                recorded = found[0] if found and found[0].cluster_run == run_id else None
            status, answered = cluster_status(job.name, run, recorded), time.monotonic()
            if status.state not in ACTIVE:
                return status
            line = f"{status.state}: {status.step}" if status.step else status.state
            if line != shown:
                _say(f"{time.strftime('%H:%M:%S')} {line}")
            shown = line
        time.sleep(POLL_SECONDS)


def _say(text: str) -> None:
    print(text, file=sys.stderr)
