"""The first step: get the data, settle the recipe, and open the MLflow run."""

import os
import socket
import tempfile
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from facefit.data.snapshot import Snapshot
from facefit.data.versions import DataVersions
from facefit.errors import FacefitError
from facefit.ops import registry, tracking
from facefit.ops.events import emit
from facefit.ops.fingerprint import digest, fingerprint_parts, step_keys
from facefit.ops.job import Job, Plan
from facefit.recipes import dump_recipe, flatten
from facefit.recipes.resolve import resolve
from facefit.steps.context import Context, guarded
from facefit.stored import dump_document

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

PLAN, RESULT = "plan.json", "result.json"


def make_plan(job: Job) -> tuple[Plan, Snapshot]:
    """Everything that can be known, and refused, before any work is done."""
    versions = DataVersions(job.project())
    data = job.data or versions.latest_pushed(job.name)
    snapshot = Snapshot.open(versions.checkout(data))
    split = "val" if job.experiment else "test"
    if not len(snapshot.indices(split)):
        raise FacefitError(f"the data has no {split} faces to score a model on: add more faces")
    recipe = resolve(job.recipe, snapshot.scheme, len(snapshot.indices("train")), job.smoke)
    if job.gpus > 1 and recipe.train.batch % job.gpus:
        raise FacefitError(f"train.batch is {recipe.train.batch}: make it a multiple of the {job.gpus} GPUs")
    start = job.store_start()
    parts = fingerprint_parts(data, snapshot.scheme.model_dump(mode="json"), recipe, start, job.smoke)
    keys = step_keys(recipe, parts, split)
    return Plan(job=job, recipe=recipe, data=data, start=start, parts=parts, keys=keys), snapshot


def fetch(text: str, kfp_run: str) -> str:
    """Returns the encoded plan, or "unchanged" if there is nothing to train."""
    if kfp_run.startswith("{{"):
        # A server that leaves the placeholder unfilled would make every firing resume the first one.
        kfp_run = os.environ.get("KFP_RUN_ID") or uuid.uuid4().hex
    job = Job.decode(text)
    job = job.model_copy(update={"key": job.key or kfp_run})
    run = None
    with guarded("fetch", job, lambda: run and run.info.run_id):
        client = tracking.connect(job.project())
        run = find_run(client, job)
        if run and (logged := read_artifact(client, run.info.run_id, PLAN)):
            # A resumed run keeps its plan, whatever has been pushed, promoted or upgraded since.
            plan = Plan.decode(logged).model_copy(update={"job": job})
            if not plan.parts["code"].endswith(job.code):
                plan = _under_new_code(client, plan)
            summary = "resuming"
        else:
            plan, snapshot = make_plan(job)
            run = run or client.create_run(
                tracking.experiment_id(client, job.project(), job.name),
                tags={"facefit.key": job.key, **lineage(plan)},
                run_name=f"{job.recipe_name}{'-smoke' * job.smoke}-{str(job.key)[:8]}",
            )
            plan = plan.model_copy(update={"run_id": run.info.run_id})
            _describe(client, plan)
            for note in snapshot.notes:
                emit("fetch", "note", text=note)
            counts = (f"{len(snapshot.indices(split))} {split}" for split in ("train", "val", "test"))
            summary = f"data {plan.data[:12]}: {', '.join(counts)}"
        for key, value in (whereabouts() if job.root else {"facefit.kfp_run": kfp_run}).items():
            client.set_tag(plan.run_id, key, value)
        Context("fetch", plan).mark()

        # An experiment must not be answered with a version's test scores.
        skippable = job.if_changed and not job.experiment
        earlier = registry.find_finished(client, job.name, plan.fingerprint) if skippable else None
        if earlier and read_artifact(client, str(earlier.run_id), RESULT) is None:
            earlier = None  # That run died between the gate's ruling and its report.
        if earlier:
            summary = f"nothing has changed since version {earlier.version}"
            client.log_text(plan.run_id, dump_document({"unchanged": earlier.run_id}), RESULT)
            client.set_tag(plan.run_id, "facefit.unchanged", str(earlier.version))
            client.set_terminated(plan.run_id)
        emit(
            "fetch",
            "finished",
            text=summary,
            run_id=plan.run_id,
            entries=[*plan.keys.values(), plan.start or ""],
        )
    return "unchanged" if earlier else plan.encode()


def find_run(client: MlflowClient, job: Job) -> Run | None:
    experiment = tracking.experiment_id(client, job.project(), job.name)
    return next(
        iter(client.search_runs([experiment], f"tags.`facefit.key` = '{job.key}'", max_results=1)), None
    )


def read_artifact(client: MlflowClient, run_id: str, name: str) -> bytes | None:
    if name not in {file.path for file in client.list_artifacts(run_id)}:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        return Path(client.download_artifacts(run_id, name, scratch)).read_bytes()


def lineage(plan: Plan) -> dict[str, str]:
    """The tags that a run and its model version share."""
    return {
        "fingerprint": plan.fingerprint,
        **{f"fingerprint.{part}": value for part, value in plan.parts.items()},
        "smoke": plan.parts["smoke"],
        "data": plan.data,
        "recipe": plan.job.recipe_name,
    }


def _describe(client: MlflowClient, plan: Plan) -> None:
    from mlflow.entities import Param

    settings = flatten(plan.recipe.model_dump(mode="json"))
    client.log_batch(plan.run_id, params=[Param(key, str(value)) for key, value in settings.items()])
    client.log_text(plan.run_id, dump_recipe(plan.job.recipe), "recipe.yaml")
    client.log_text(plan.run_id, dump_recipe(plan.recipe), "recipe-resolved.yaml")
    client.log_text(plan.run_id, plan.model_dump_json(indent=2), PLAN)


def _under_new_code(client: MlflowClient, plan: Plan) -> Plan:
    """Keep the work done so far, but store the rest under keys that neither code would take for its own."""
    store, keys = plan.job.store(), dict(plan.keys)
    for step, old in plan.keys.items():
        if not store.has(old):
            keys[step] = f"{step}-{digest([old, plan.job.code])}"
            store.copy_checkpoints(old, keys[step])
    parts = plan.parts | {"code": f"{plan.parts['code']}+{plan.job.code}"}
    plan = plan.model_copy(update={"keys": keys, "parts": parts})
    for key, value in lineage(plan).items():
        client.set_tag(plan.run_id, key, value)
    client.log_text(plan.run_id, plan.model_dump_json(indent=2), PLAN)
    return plan


def whereabouts() -> dict[str, str]:
    """Which process `facefit runs cancel` has to signal."""
    starter = psutil.Process(int(os.environ.get("FACEFIT_PID", os.getpid())))
    return {
        "facefit.pid": str(starter.pid),
        "facefit.pid_started": str(starter.create_time()),
        "facefit.host": socket.gethostname(),
    }
