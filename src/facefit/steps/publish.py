"""The steps after export: score the model, register it, and put it through the gate."""

import shutil
import time
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from facefit.errors import FacefitError
from facefit.ops import registry
from facefit.ops.events import emit
from facefit.ops.packaging import ONNX, TRAINED_ON, WEIGHTS
from facefit.recipes import flatten
from facefit.steps.context import Context, step
from facefit.steps.fetch import RESULT, lineage
from facefit.stored import dump_document, parse_document, write_document

REPORT, PICTURES, MODEL_FILES = "report.html", "pictures", "model/artifacts"


@step("evaluate")
def evaluate(context: Context) -> str:
    def write(folder: Path) -> None:
        from facefit.evaluation.assess import assess

        onnx = context.result("export") / ONNX
        assess(onnx, context.snapshot, context.plan.split, folder, review=not context.job.smoke)

    context.make("evaluate", write)
    scores = _scores(context)
    return f"NME {scores['nme']:.2f} on {scores['faces']} {context.plan.split} faces"


@step("register")
def register(context: Context) -> str:
    client, plan, scores = context.client, context.plan, _scores(context)
    from mlflow.entities import Metric

    now = int(time.time() * 1000)
    figures = {"subsets": {_metric_name(name): row for name, row in scores["subsets"].items()}}
    numbers = {
        key: value for key, value in flatten(scores | figures).items() if isinstance(value, int | float)
    }
    client.log_batch(plan.run_id, [Metric(key, value, now, 0) for key, value in numbers.items()])
    for source in ("priors", "backbone", "evaluate"):
        for picture in context.result(source).glob("*.png"):
            client.log_artifact(plan.run_id, str(picture), PICTURES)

    model, snapshot = context.result("export"), context.snapshot
    inherited = set[str]()
    if plan.start:
        inherited = registry.ModelFiles.beside(context.store.require(plan.start) / ONNX).trained_on
        scored = snapshot.indices(plan.split)
        if seen := len(scored) - len(snapshot.unseen(scored, inherited)):
            text = f"the --from model trained on {seen} of the {plan.split} faces, which flatters this score"
            emit("register", "note", text=text)
    # Validation faces count too: they chose the checkpoint, and perhaps the recipe.
    trained_on = inherited | snapshot.identities([*snapshot.indices("train"), *snapshot.indices("val")])
    if context.job.experiment:
        with TemporaryDirectory() as scratch:
            write_document(Path(scratch, TRAINED_ON), {"identities": sorted(trained_on)})
            for file in (model / ONNX, model / WEIGHTS, Path(scratch, TRAINED_ON)):
                client.log_artifact(plan.run_id, str(file), MODEL_FILES)
        return "skipped: an experiment registers nothing"
    version = registry.register(
        client,
        name=context.job.name,
        run_id=plan.run_id,
        onnx=model / ONNX,
        weights=model / WEIGHTS,
        trained_on=trained_on,
        tags=lineage(plan) | {"nme": f"{scores['nme']:.4f}"},
    )
    return f"{context.job.name} version {version}"


@step("gate")
def gate(context: Context, report: Path, metrics: Any) -> str:
    """Rule on the version, write the report, and close the run. `metrics` is for Kubeflow's own UI."""
    from facefit.evaluation.report import write_report
    from facefit.ops.promotion import challenge

    client, plan, job, scores = context.client, context.plan, context.job, _scores(context)
    version, decision = None, None
    if not job.experiment:
        own = (
            str(found.version) for found in registry.versions(client, job.name) if found.run_id == plan.run_id
        )
        if (version := next(own, None)) is None:
            raise FacefitError("the register step left no model version, so there is nothing to promote")
        ruling = challenge(
            client,
            context.project,
            name=job.name,
            version=version,
            snapshot=context.snapshot,
            settings=job.gate,
        )
        decision = asdict(ruling)

    origin = {"MLflow run": plan.run_id, "Recipe": job.recipe_name, "Fingerprint": plan.fingerprint}
    origin |= {f"Fingerprint: {part}": value for part, value in plan.parts.items()}
    title = f"{job.name}, version {version}" if version else f"{job.name}, experiment"
    with TemporaryDirectory() as scratch:
        page = Path(scratch, REPORT)
        write_report(context.result("evaluate"), page, title=title, decision=decision, lineage=origin)
        client.log_artifact(plan.run_id, str(page))
        shutil.copyfile(page, report)
    for name in ("nme", "failure_rate", "auc"):
        metrics.log_metric(name, scores[name])
    result = {
        "model_version": version and int(version),
        "promoted": bool(decision and decision["promoted"]),
        "gate": decision,
        "split": plan.split,
        "data_version": plan.data,
        "fingerprint": plan.fingerprint,
        "metrics": scores,
    }
    client.log_text(plan.run_id, dump_document(result), RESULT)
    client.set_tag(plan.run_id, "facefit.step", context.step)
    client.set_terminated(plan.run_id)
    if decision is None:
        return "skipped: an experiment is not promoted"
    return "promoted" if decision["promoted"] else "not promoted"


def _scores(context: Context) -> dict[str, Any]:
    file = context.result("evaluate") / "metrics.json"
    return parse_document(file.read_bytes(), file)


def _metric_name(subset: str) -> str:
    """MLflow refuses most punctuation in a metric's name, and subsets are named by users."""
    return "".join(letter if letter.isalnum() or letter in "-_" else "_" for letter in subset)[:200]
