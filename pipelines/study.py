"""The study pipeline: one definition, and running it on a laptop or on a cluster."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import cv2
from kfp import dsl

from facefit.components.pick_best import pick_best
from facefit.components.prepare_study import prepare_study
from facefit.components.run_trials import run_trials
from facefit.ops.store import Store
from facefit.ops.study_job import PLOTS, RECIPE, SUMMARY, StudyJob
from facefit.pipelines.local import Event, PipelineError, environment, execute
from facefit.pipelines.placement import Placement
from facefit.project import Project
from facefit.steps.context import end_run
from facefit.stored import parse_document

LOCAL_WORKERS = 2  # KFP's local runner starts no more at a time
_RESTARTS = 3
_CONTINUE = "Finished trials are kept. To continue the study, run the same `facefit tune` command again."


def study_pipeline(placement: Placement) -> Any:
    place = placement.apply

    @dsl.pipeline(name="facefit-study")
    def study(job: str) -> None:
        """Search a recipe's settings with Optuna, and write the best as a recipe."""
        prepared = place(prepare_study(job=job, kfp_run=dsl.PIPELINE_JOB_ID_PLACEHOLDER))
        # Inside a loop, the local runner replaces every outside task's output with the loop's item.
        # So the item is all that a worker gets: its own copy of the plan.
        with dsl.ParallelFor(prepared.output, name="workers") as plan:
            worked = place(run_trials(plan=plan), training=True)
        place(pick_best(plans=dsl.Collected(worked.output)))

    return study


def run_study(
    job: StudyJob, project: Project, show: Callable[[Event], None], cluster: str | None = None
) -> dict[str, Any]:
    """Returns what `facefit tune --json` prints."""
    folder = project.state / "runs" / str(job.key)
    if cluster:
        from facefit.pipelines.cluster import submit

        job = cast(StudyJob, job.for_cluster(project))
        submit(study_pipeline(Placement(project.settings.cluster, min(job.gpus, 1))), job, project, cluster)
    else:
        _run_here(job, folder, show)
    entry = Store(project.state / "steps", job.bucket).require(job.result_key)
    shutil.copytree(entry, folder, dirs_exist_ok=True)
    shutil.rmtree(entry)
    paths = {"recipe": str(folder / RECIPE), "plots": [str(folder / name) for name in PLOTS]}
    return parse_document((folder / SUMMARY).read_bytes(), folder / SUMMARY) | paths


def share_cores(workers: int, cores: int) -> tuple[int, int]:
    """How many workers run on this machine, and with how many threads each."""
    workers = min(workers, LOCAL_WORKERS, cores)
    return workers, cores // workers


def _run_here(job: StudyJob, folder: Path, show: Callable[[Event], None]) -> None:
    def note(text: str) -> None:
        show({"step": "", "kind": "note", "time": time.time(), "text": text})

    workers, threads = share_cores(job.workers, cv2.getNumberOfCPUs())  # which knows a container's quota
    if job.workers > LOCAL_WORKERS:
        note(f"this machine runs {workers} of the {job.workers} workers")
    job = job.model_copy(update={"workers": workers})
    seen: list[Event] = []

    def follow(event: Event) -> None:
        if event["kind"] in ("opened", "failed"):
            seen.append(event)
        if event["kind"] != "opened":
            show(event)

    limit = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(threads)} if workers > 1 else {}
    for restarts in range(_RESTARTS + 1):
        try:
            with environment(limit):
                return execute(study_pipeline(Placement()), {"job": job.encode()}, folder, follow)
        except PipelineError as error:
            if not (run_id := next((event["run_id"] for event in seen if "run_id" in event), None)):
                raise
            # A step that ends without a word was killed. A cluster would retry it, and so does this.
            if error.stopped_by or restarts == _RESTARTS or any(event["kind"] == "failed" for event in seen):
                end_run(job, run_id, *(("KILLED", "") if error.stopped_by else ("FAILED", str(error))))
                raise PipelineError(f"{error}\n{_CONTINUE}", error.stopped_by) from None
            note("a step was killed, so the study starts its workers again")
