"""A study in MLflow: one parent run, and a nested run for each trial. Optuna's database has the last word."""

import time
from typing import TYPE_CHECKING

from facefit.ops import tracking
from facefit.ops.study import Study, Trial
from facefit.ops.study_job import StudyPlan

if TYPE_CHECKING:
    from mlflow import MlflowClient

STUDY, _TRIAL, _PARENT = "facefit.study", "facefit.trial", "mlflow.parentRunId"
_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


def parent_run(client: MlflowClient, plan: StudyPlan, study: Study) -> str:
    """The same run each time that the study is continued."""
    from mlflow.entities import Param

    job, subject = plan.job, study.subject
    experiment = tracking.experiment_id(client, job.project(), job.name)
    with study.database.lock("mlflow"):
        if found := client.search_runs([experiment], f"tags.`{STUDY}` = '{study.name}'", max_results=1):
            return found[0].info.run_id
        tags = {STUDY: study.name, "data": subject.data, "recipe": job.recipe_name}
        run_id = client.create_run(experiment, tags=tags, run_name=f"study-{study.name}").info.run_id
    settings = {f"space.{key}": values for key, values in subject.space.items()}
    searched = [Param(key, str(values)) for key, values in settings.items()]
    client.log_batch(run_id, params=[*searched, Param("trial_steps", str(subject.schedule))])
    return run_id


def log_trials(client: MlflowClient, parent: str, trials: list[Trial]) -> None:
    """Give each finished trial its nested run, unless it has one. A half-written run is completed."""
    from mlflow.entities import Metric, Param

    with tracking.reaching(client.tracking_uri):
        experiment = client.get_run(parent).info.experiment_id
        query = f"tags.`{_PARENT}` = '{parent}'"
        if len(trials) == 1:
            query += f" AND tags.`{_TRIAL}` = '{_identity(trials[0])}'"
        logged = {
            r.data.tags.get(_TRIAL): r.info
            for r in client.search_runs([experiment], query, max_results=50_000)
        }
        for trial in trials:
            run = logged.get(_identity(trial))
            if trial.state == "running" or (run and run.status != "RUNNING"):
                continue
            now = int(time.time() * 1000)
            tags = {_PARENT: parent, _TRIAL: _identity(trial), "state": trial.state}
            tags |= {"facefit.error": trial.error[:4000]} if trial.error else {}
            run = (
                run or client.create_run(experiment, now - int(trial.seconds * 1000), tags, trial.label).info
            )
            figures = trial.model_dump(
                include={"steps", "seconds", "overhead_seconds", "value"}, exclude_none=True
            )
            metrics = [Metric(key, value, now, 0) for key, value in figures.items()]
            metrics += [Metric("val_nme", nme, now, percent) for percent, nme in trial.curve.items()]
            params = [Param(key, str(value)) for key, value in (trial.params | {"seed": trial.seed}).items()]
            client.log_batch(run.run_id, metrics, params)
            client.set_terminated(run.run_id, _STATUS[trial.state])


def _identity(trial: Trial) -> str:
    return f"{trial.number}-{trial.seed}-{trial.code}"
