"""The steps of a study: prepare it, work on it, and pick the best trial."""

import os
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from facefit.errors import FacefitError
from facefit.ops import tracking
from facefit.ops.events import emit
from facefit.ops.search import describe, space_size
from facefit.ops.search_sampler import contains
from facefit.ops.study import Study, Subject, Trial, repeat_seeds
from facefit.ops.study_job import RECIPE, SUMMARY, StudyJob, StudyPlan, schedule
from facefit.ops.study_storage import open_database
from facefit.ops.study_tracking import log_trials, parent_run
from facefit.recipes import dump_recipe, flatten, override
from facefit.steps.context import Context, guarded, starter_is_gone
from facefit.steps.fetch import make_plan, whereabouts
from facefit.stored import write_document, write_text
from facefit.training.callback import StoppedError

if TYPE_CHECKING:
    from mlflow import MlflowClient

_POLL_SECONDS = 1.0


def plan_study(job: StudyJob) -> tuple[StudyPlan, Subject]:
    """Everything that can be known, and refused, before the first trial."""
    run, snapshot = make_plan(job.model_copy(update={"experiment": True}))
    written, resolved = (flatten(recipe.model_dump(mode="json")) for recipe in (job.recipe, run.recipe))
    first = {key: resolved[key] if written[key] == "auto" else written[key] for key in job.space}
    outside = not all(contains(job.space[key], value) for key, value in first.items())
    trials = int(min(job.trials, space_size(job.space) + outside))
    plan = StudyPlan(
        job=job.model_copy(update={"data": run.data, "trials": trials}),
        start=run.start,
        scheme=snapshot.scheme,
        faces=len(snapshot.indices("train")),
    )
    steps = schedule(plan.trial(first, job.recipe.seed).recipe)
    subject = Subject(
        name=job.name,
        data=run.data,
        recipe=job.recipe,
        space=job.space,
        schedule=dict(steps.items()),
        start=run.start,
        smoke=job.smoke,
        first=first,
    )
    settled = plan.job.model_copy(update={"trial_steps": sum(steps.values())})
    return plan.model_copy(update={"job": settled}), subject


def prepare(text: str, kfp_run: str) -> list[str]:
    """Create or find the study, and make its crops and priors. Returns a plan for each worker."""
    from facefit.steps.prepare import make_crops, make_priors

    job, run_id = StudyJob.decode(text), None
    with guarded("prepare", job, lambda: run_id):
        plan, subject = plan_study(job)
        client = tracking.connect(job.project())
        with open_database(job) as database:
            study, why_new = Study.open(database, subject)
            run_id, earlier = parent_run(client, plan, study), study.trials()
        plan = plan.model_copy(update={"study": study.name, "run_id": run_id})
        where = whereabouts() if job.root else {"facefit.kfp_run": kfp_run}
        for key, value in {"facefit.key": job.key, **where}.items():
            client.set_tag(run_id, key, value)
        context = Context("prepare", plan.trial(subject.first, job.recipe.seed))
        context.mark()
        emit("prepare", "opened", run_id=run_id)
        if why_new:
            emit("prepare", "note", text=f"{why_new}, so it is left as it is, and this is a new study")
        if plan.job.trials < job.trials:
            emit("prepare", "note", text=f"this search space has only {plan.job.trials} different trials")
        if older := sum(trial.code != job.code for trial in earlier):
            emit("prepare", "note", text=f"{older} of this study's trials ran on other facefit code")
        make_crops(context)
        make_priors(context)
        done = sum(trial.state != "running" for trial in earlier)
        full = sum(schedule(plan.full_recipe({})).values())
        summary = (
            f"study {study.name}: {done} of {plan.job.trials} trials done, "
            f"each {plan.job.trial_steps} of the recipe's {full} steps, over {describe(job.space)}"
        )
        emit("prepare", "finished", text=summary)
    workers = min(job.workers, max(plan.job.trials - done, 2 * job.repeats, 1))
    return [plan.model_copy(update={"worker": number + 1}).encode() for number in range(workers)]


@contextmanager
def _step(name: str, plan: StudyPlan) -> Iterator[tuple[Study, MlflowClient]]:
    with guarded(name, plan.job, lambda: plan.run_id), open_database(plan.job) as database:
        study = Study(database, plan.study)
        context = Context(name, plan.trial(study.subject.first, plan.job.recipe.seed))
        with tracking.reaching(tracking.tracking_uri(context.project)):
            context.mark()
        yield study, context.client


def work(text: str) -> str:
    """Train trials, and then the seed repeats, until none is left."""
    plan = StudyPlan.decode(text)
    name = f"worker {plan.worker}"
    with _step(name, plan) as (study, client):
        _choose_gpu(plan.worker, plan.job.gpus)
        count = _drain(plan, study, client)
        emit(name, "finished", text=f"trained {count} trials and repeats")
    return text


def _drain(plan: StudyPlan, study: Study, client: MlflowClient) -> int:
    from facefit.steps.study_trial import run_trial

    count, began = 0, time.monotonic()
    while not starter_is_gone():
        # Asked before the claim: the trial that ends just after an empty claim may leave repeats to do.
        busy = study.is_busy()
        with study.claim(plan.job) as claimed:
            if claimed:
                emit(claimed.label, "started")
                try:
                    trial = run_trial(plan, claimed, study.should_prune, began)
                except StoppedError, FacefitError, OSError:
                    study.save(claimed.model_copy(update={"attempts": claimed.attempts - 1}))  # not its fault
                    raise
                began = time.monotonic()  # recording a trial counts as the next one's overhead
                study.save(trial)
        if claimed:
            count += 1
            _announce(trial)
            with suppress(FacefitError):  # the last step logs what an outage of MLflow kept out
                log_trials(client, plan.run_id, [trial])
        elif busy or study.is_busy():  # stay, to take over from a worker that dies
            time.sleep(_POLL_SECONDS)
            began = time.monotonic()
        else:
            return count
    raise StoppedError


def _announce(trial: Trial) -> None:
    if trial.state == "failed":
        emit(trial.label, "no score")
        emit(trial.label, "note", text=f"{trial.label} failed with {describe(trial.params)}: {trial.error}")
    else:
        outcome = f"pruned at step {trial.steps}" if trial.value is None else f"NME {trial.value:.3f}"
        emit(trial.label, "finished", text=f"{outcome:<19} {describe(trial.params)}")


def _choose_gpu(worker: int, promised: int) -> None:
    """A trial uses one GPU. Workers on one machine spread over those that it has."""
    import torch

    from facefit.steps.train import require_gpus

    require_gpus(min(promised, 1))
    os.environ["LOCAL_RANK"] = str((worker - 1) % max(1, torch.cuda.device_count()))


def pick(text: str) -> None:
    """Write the best trial's recipe, the plots and the summary, to the store and to the parent run."""
    from facefit.ops.study_plots import draw_plots
    from facefit.ops.study_summary import summarise

    plan = StudyPlan.decode(text)
    job = plan.job
    with _step("pick", plan) as (study, client):
        trials = [trial for trial in study.trials() if trial.state != "running"]
        if len(trials) < job.trials:  # a runner can call a failed worker a success
            raise FacefitError(f"the workers finished only {len(trials)} of {job.trials} trials")
        log_trials(client, plan.run_id, trials + (repeats := study.repeats()))
        seeds = repeat_seeds(job)
        summary = {
            "study": study.name,
            "run_id": plan.run_id,
            "name": job.name,
            "data_version": job.data,
            "space": study.subject.model_dump(mode="json")["space"],
            "trial_steps": study.subject.schedule,
            "full_steps": schedule(plan.full_recipe({})),
            **summarise(job.space, trials, [r for r in repeats if r.code == job.code and r.seed in seeds]),
        }
        best, verdict = summary["best"], summary["verdict"]["text"]

        def write(folder: Path) -> None:
            # From the recipe as the user gave it: its schedule is the full one, and follows the data.
            origin = f"Trial {best['number']} of study {study.name}: {describe(best['params'])}. {verdict}"
            comment = textwrap.fill(origin, 100, initial_indent="# ", subsequent_indent="# ")
            write_text(folder / RECIPE, f"{comment}\n{dump_recipe(override(job.recipe, best['params']))}")
            write_document(folder / SUMMARY, summary)
            draw_plots(job.space, trials, summary["importance"], folder)

        job.store().make(job.result_key, write)
        with tracking.reaching(client.tracking_uri):
            client.log_artifacts(plan.run_id, str(job.store().require(job.result_key)))
            client.log_metric(plan.run_id, "best_val_nme", best["value"], step=len(trials))
            client.set_tag(plan.run_id, "mlflow.note.content", verdict)
            client.set_terminated(plan.run_id)
        emit("pick", "finished", text=f"trial {best['number']}, NME {best['value']:.3f}")
