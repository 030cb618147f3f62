"""`facefit runs`: what is running or has run, here and on the cluster."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facefit.cli.options import ClusterAddress
from facefit.cli.output import JsonFlag, err, out, print_json, print_table
from facefit.errors import FacefitError

if TYPE_CHECKING:
    from facefit.ops.runs import RunStatus
    from facefit.pipelines.runs import AllRuns

app = typer.Typer(help="List, show, cancel and resume runs, here and on the cluster.", no_args_is_help=True)

RunId = Annotated[str, typer.Argument(metavar="RUN", help="The start of a run's id, in MLflow or Kubeflow.")]


@app.command("list")
def list_runs(
    name: Annotated[str | None, typer.Option(help="Only this model's runs.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many to list.")] = 20,
    cluster: ClusterAddress = None,
    as_json: JsonFlag = False,
) -> None:
    """List the latest runs, newest first."""
    runs = _open(cluster)
    found = runs.latest(None if name is None else runs.project.name(name), limit)
    if as_json:
        print_json([_document(run) for run in found])
    elif not found:
        err.print("There are no runs yet: start one with `facefit run` or `facefit demo`.")
    else:
        print_table(
            ["run", "model", "where", "state", "started", "took", "outcome"],
            [
                (run.id[:8], run.name, _where(run), run.state, _when(run.started), _took(run), _outcome(run))
                for run in found
            ],
        )


@app.command()
def show(run_id: RunId, cluster: ClusterAddress = None, as_json: JsonFlag = False) -> None:
    """Show one run: its state, and its result or its error."""
    runs = _open(cluster)
    run = runs.find(run_id)
    result = runs.result(run)
    if as_json:
        return print_json(_document(run) | {"result": result})
    has_address = cluster or runs.project.settings.cluster.url
    lines = {
        "Model": run.name,
        "State": run.state,
        "Step": run.step,
        "Started": _when(run.started),
        "Took": _took(run),
        "MLflow run": run.mlflow_run,
        "Kubeflow": run.cluster_run
        and (runs.kubeflow.link(run.cluster_run) if has_address else run.cluster_run),
        "Error": run.error,
        "Outcome": None if run.error else _outcome(run),
        "Version": result and result["model_version"],
        "Gate": result and result["gate"] and result["gate"]["reason"],
    }
    if run.mlflow_run and run.state in ("failed", "cancelled", "interrupted"):
        lines["To carry on"] = f"facefit runs resume {run.id[:8]}"
    for label, value in lines.items():
        if value:
            out.print(f"{label:<12} {value}")


@app.command()
def cancel(run_id: RunId, cluster: ClusterAddress = None) -> None:
    """Stop a run. What it has trained is kept for `resume`."""
    runs = _open(cluster)
    run = runs.find(run_id)
    runs.cancel(run)
    advice = f" To carry on: facefit runs resume {run.id[:8]}" if run.mlflow_run else ""
    out.print(f"Cancelled run {run.id[:8]} of {run.name}.{advice}")


@app.command()
def resume(run_id: RunId, cluster: ClusterAddress = None, as_json: JsonFlag = False) -> None:
    """Carry on with a run that failed or was stopped, from its last checkpoint."""
    from facefit.cli import run as training
    from facefit.ops.runs import ACTIVE

    runs = _open(cluster)
    run = runs.find(run_id)
    if run.state in ACTIVE:
        raise FacefitError(f"run {run.id[:8]} is still {run.state}: wait for it, or cancel it first")
    if run.mlflow_run is None:
        raise FacefitError(f"MLflow has no record of run {run.id[:8]}: start it again with `facefit run`")
    training.print_result(training.resume(runs.project, run.mlflow_run, cluster), as_json)


def _open(cluster: str | None) -> AllRuns:
    from facefit.pipelines.runs import AllRuns
    from facefit.project import Project

    return AllRuns(Project.open(), cluster)


def _document(run: RunStatus) -> dict[str, Any]:
    return asdict(run) | {"started": run.started.isoformat(), "ended": run.ended and run.ended.isoformat()}


def _where(run: RunStatus) -> str:
    return "cluster" if run.cluster_run else "local"


def _when(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M %Z}"


def _took(run: RunStatus) -> str | None:
    end = datetime.now(UTC) if run.state == "running" else run.ended
    return str(timedelta(seconds=round((end - run.started).total_seconds()))) if end else None


def _outcome(run: RunStatus) -> str | None:
    if run.unchanged:
        return "nothing had changed"
    if run.state == "succeeded":
        return None if run.nme is None else f"NME {run.nme:.2f}"
    return run.error.partition("\n")[0][:60] if run.error else run.step and f"in {run.step}"
