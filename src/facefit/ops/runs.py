"""Runs as MLflow records them, and what has really become of the ones that it still calls running."""

import re
import socket
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import psutil

from facefit.errors import FacefitError
from facefit.ops.tracking import reaching

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

STATES = {
    "SCHEDULED": "pending",
    "RUNNING": "running",
    "FINISHED": "succeeded",
    "FAILED": "failed",
    "KILLED": "cancelled",
}
ACTIVE = ("pending", "running")


@dataclass(frozen=True)
class RunStatus:
    id: str
    """MLflow's, or Kubeflow's until the run's first step has opened one in MLflow."""
    name: str
    state: str
    started: datetime
    ended: datetime | None = None
    step: str | None = None
    error: str | None = None
    nme: float | None = None
    unchanged: bool = False
    mlflow_run: str | None = None
    cluster_run: str | None = None


class Runs:
    def __init__(self, client: MlflowClient) -> None:
        self.client = client

    def latest(self, name: str | None = None, limit: int = 1000, key: str | None = None) -> list[RunStatus]:
        """Newest first. `key` is a job's, by which a submitter finds the run that the first step opened."""
        if key is not None and not re.fullmatch(r"[\w-]+", key):
            raise FacefitError(f"{key!r} is not the key of a run")
        query = f"tags.`facefit.key` = '{key}'" if key else "tags.`facefit.key` LIKE '%'"
        with reaching(self.client.tracking_uri):
            found = [self.client.get_experiment_by_name(name)] if name else self.client.search_experiments()
            names = {each.experiment_id: each.name for each in found if each}
            runs = self.client.search_runs(list(names), query, max_results=limit) if names else []
        return [_status(run, names[run.info.experiment_id]) for run in runs]

    def close(self, run_id: str, state: str) -> None:
        """End a run whose process or pod could not say so itself."""
        with reaching(self.client.tracking_uri):
            if self.client.get_run(run_id).info.status == "RUNNING":
                self.client.set_terminated(run_id, "KILLED" if state == "cancelled" else "FAILED")

    def stop_process(self, run_id: str) -> None:
        """Ask a local run to save its progress and end, and wait until it has."""
        with reaching(self.client.tracking_uri):
            tags = self.client.get_run(run_id).data.tags
        if not _is_here(tags):
            raise FacefitError(f"this run was started on {tags.get('facefit.host')}: cancel it there")
        try:
            if process := _process(tags):
                process.terminate()
                process.wait(120)
        except psutil.NoSuchProcess:
            pass
        except psutil.AccessDenied:
            raise FacefitError(f"this run's process, {tags['facefit.pid']}, is another user's") from None
        except psutil.TimeoutExpired:
            raise FacefitError(
                "the run was asked to stop and is still saving: see `facefit runs list`"
            ) from None
        self.close(run_id, "cancelled")


def _is_here(tags: dict[str, str]) -> bool:
    # A run that began here may have been resumed on a cluster.
    return "facefit.kfp_run" not in tags and tags.get("facefit.host") == socket.gethostname()


def _process(tags: dict[str, str]) -> psutil.Process | None:
    """The run's process, and never a later one that was given its number."""
    try:
        process = psutil.Process(int(tags["facefit.pid"]))
        same = abs(process.create_time() - float(tags["facefit.pid_started"])) < 1
        return process if same and process.status() != psutil.STATUS_ZOMBIE else None
    except psutil.NoSuchProcess:
        return None


def _status(run: Run, name: str) -> RunStatus:
    info, tags = run.info, run.data.tags
    state = STATES[info.status]
    if state == "running" and _is_here(tags) and not _process(tags):
        state = "interrupted"
    return RunStatus(
        id=info.run_id,
        name=name,
        state=state,
        started=datetime.fromtimestamp(info.start_time / 1000, UTC),
        ended=datetime.fromtimestamp(info.end_time / 1000, UTC) if info.end_time else None,
        step=tags.get("facefit.step"),
        error=None if state == "succeeded" else tags.get("facefit.error") or None,
        nme=run.data.metrics.get("nme"),
        unchanged="facefit.unchanged" in tags,
        mlflow_run=info.run_id,
        cluster_run=tags.get("facefit.kfp_run"),
    )
