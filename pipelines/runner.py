"""Run a job's training pipeline, here or on a cluster, and bring its results to this machine."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from facefit.errors import FacefitError
from facefit.ops import tracking
from facefit.ops.job import Job
from facefit.ops.packaging import ONNX
from facefit.ops.store import UNFINISHED
from facefit.pipelines.local import Event, PipelineError, execute
from facefit.pipelines.placement import Placement
from facefit.pipelines.training import training_pipeline
from facefit.project import Project
from facefit.steps.context import end_run
from facefit.steps.fetch import RESULT, find_run, read_artifact
from facefit.steps.publish import MODEL_FILES, PICTURES, REPORT
from facefit.stored import parse_document, write_text


def run_job(
    job: Job, project: Project, show: Callable[[Event], None], cluster: str | None = None
) -> dict[str, Any]:
    """Returns what `facefit run --json` prints."""
    folder = project.state / "runs" / str(job.key)
    if cluster:
        from facefit.pipelines.cluster import submit

        job = job.for_cluster(project)
        submit(training_pipeline(Placement(project.settings.cluster, job.gpus)), job, project, cluster)
    else:
        _run_here(job, project, folder, show)
    return collect(job, project, folder)


def _run_here(job: Job, project: Project, folder: Path, show: Callable[[Event], None]) -> None:
    run_id = None
    # Names the stored steps that a resume would need, so that `facefit cache --clean` spares them.
    needed = folder / f"plan{UNFINISHED}"

    def follow(event: Event) -> None:
        nonlocal run_id
        if "run_id" in event:
            run_id = event["run_id"]
            write_text(needed, "\n".join(event["entries"]))
        show(event)
        if run_id and event["kind"] == "started":
            with suppress(Exception):  # an outage is for the steps to report
                tracking.connect(project).set_tag(run_id, "facefit.step", event["step"])

    try:
        execute(training_pipeline(Placement()), {"job": job.encode()}, folder, follow)
    except PipelineError as error:
        if run_id is None:
            raise
        end_run(
            job, run_id, "KILLED" if error.stopped_by else "FAILED", "" if error.stopped_by else str(error)
        )
        advice = f"What has been trained is saved. To carry on: facefit runs resume {run_id}"
        raise PipelineError(f"{error}\n{advice}", error.stopped_by) from None
    needed.unlink(missing_ok=True)


def collect(job: Job, project: Project, folder: Path) -> dict[str, Any]:
    """Copy a finished run's model, report and pictures out of MLflow, into a folder of the run's own."""
    client = tracking.connect(project)
    with tracking.reaching(client.tracking_uri):
        run = find_run(client, job.model_copy(update={"root": str(project.root)}))
        if run is None or (text := read_artifact(client, run.info.run_id, RESULT)) is None:
            raise FacefitError(
                f"the pipeline ended, but the MLflow at {tracking.VARIABLE} has no result from it"
            )
        source, result = run.info.run_id, parse_document(text, RESULT)
        if unchanged := "unchanged" in result:
            source = result["unchanged"]
            result = parse_document(read_artifact(client, source, RESULT) or "", RESULT) | {
                "promoted": False,
                "gate": None,
            }
            folder = folder.with_name(client.get_run(source).data.tags["facefit.key"])
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / REPORT).exists():
            with TemporaryDirectory(dir=folder) as scratch:
                files = [*Path(client.download_artifacts(source, MODEL_FILES, scratch)).iterdir()]
                files += [
                    Path(client.download_artifacts(source, name, scratch)) for name in (PICTURES, REPORT)
                ]
                shutil.rmtree(folder / PICTURES, ignore_errors=True)
                for file in files:
                    file.replace(folder / file.name)
    paths = {"onnx": folder / ONNX, "report": folder / REPORT, "pictures": folder / PICTURES}
    about = {"run_id": run.info.run_id, "name": job.name, "trained": not unchanged}
    return about | result | {name: str(path) for name, path in paths.items()}
