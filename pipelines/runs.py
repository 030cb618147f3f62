"""Runs wherever they are. MLflow knows what the steps reported; only Kubeflow knows of a pod that is
still waiting for a node, or that died without a word."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from facefit.errors import FacefitError
from facefit.ops import tracking
from facefit.ops.runs import ACTIVE, Runs, RunStatus
from facefit.project import Project
from facefit.stored import parse_document

if TYPE_CHECKING:
    from kfp_server_api import V2beta1Run

    from facefit.pipelines.kubeflow import Kubeflow

STATES = {
    "RUNNING": "running",
    "PAUSED": "running",
    "CANCELING": "cancelled",
    "CANCELED": "cancelled",
    "SUCCEEDED": "succeeded",
    "SKIPPED": "succeeded",
    "FAILED": "failed",
}


def cluster_status(name: str, run: V2beta1Run, recorded: RunStatus | None) -> RunStatus:
    """A cluster run, with the details of its MLflow run if it has opened one."""
    state = STATES.get(run.state, "pending")
    # Kubeflow reports a terminated run as failed.
    if state == "failed" and any(STATES.get(was.state) == "cancelled" for was in run.state_history or []):
        state = "cancelled"
    if recorded is None:
        recorded = RunStatus(id=run.run_id, name=name, state=state, started=run.created_at)
    error = recorded.error or (run.error.message if run.error else None)
    # A run that has not ended has finished in 1970.
    ended = run.finished_at if run.finished_at and run.finished_at > run.created_at else recorded.ended
    return replace(recorded, state=state, error=error, ended=ended, cluster_run=run.run_id)


class AllRuns:
    def __init__(self, project: Project, url: str | None = None) -> None:
        self.project, self.url = project, url
        self.recorded = Runs(tracking.connect(project)) if tracking.is_tracked(project) else None

    @cached_property
    def kubeflow(self) -> Kubeflow:
        from facefit.pipelines.kubeflow import Kubeflow

        return Kubeflow(self.project, self.url)

    def latest(self, name: str | None, limit: int) -> list[RunStatus]:
        """Newest first."""
        found = self.recorded.latest(name, limit) if self.recorded else []
        merged = {run.cluster_run or run.id: run for run in reversed(found)}
        if self.url or self.project.settings.cluster.url:
            for model, run in self.kubeflow.runs(name, limit):
                merged[run.run_id] = cluster_status(model, run, merged.get(run.run_id))
        return sorted(merged.values(), key=lambda run: run.started, reverse=True)[:limit]

    def find(self, prefix: str) -> RunStatus:
        """The run whose id, in MLflow or in Kubeflow, starts with `prefix`."""

        def matching(runs: list[RunStatus]) -> list[RunStatus]:
            return [
                r for r in runs if prefix and any(id.startswith(prefix) for id in (r.id, r.cluster_run or ""))
            ]

        matches = matching(self.recorded.latest(None, 1000) if self.recorded else [])
        if len(matches) != 1 or matches[0].cluster_run:  # A local run is found with the cluster out of reach.
            matches = matching(self.latest(None, 1000))
        if len(matches) != 1:
            count = f"{len(matches)} runs" if matches else "no run"
            raise FacefitError(f"{prefix!r} matches {count}: `facefit runs list` shows them")
        return matches[0]

    def result(self, run: RunStatus) -> dict[str, Any] | None:
        """What the last step logged, if the run got that far."""
        from facefit.steps.fetch import RESULT, read_artifact

        if not (self.recorded and run.mlflow_run) or run.unchanged:
            return None
        with tracking.reaching(self.recorded.client.tracking_uri):
            text = read_artifact(self.recorded.client, run.mlflow_run, RESULT)
        return parse_document(text, RESULT) if text else None

    def cancel(self, run: RunStatus) -> None:
        if run.state not in (*ACTIVE, "interrupted"):
            raise FacefitError(f"run {run.id[:8]} has already ended: it is marked {run.state}")
        if run.cluster_run:
            self.kubeflow.terminate(run.cluster_run)
        if self.recorded and run.mlflow_run:
            if not run.cluster_run:
                self.recorded.stop_process(run.mlflow_run)
            self.recorded.close(run.mlflow_run, "cancelled")
