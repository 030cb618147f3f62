"""Schedules, as Kubeflow's recurring runs. A model has one."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from kfp_server_api import V2beta1RecurringRun

from facefit.errors import FacefitError
from facefit.ops.cron import Cron
from facefit.ops.job import Job
from facefit.pipelines.kubeflow import Kubeflow, model_name
from facefit.pipelines.placement import Placement
from facefit.project import Project


@dataclass(frozen=True)
class Schedule:
    id: str
    name: str
    cron: str | None
    """Five fields. None for a trigger that was made in Kubeflow's UI and that five fields cannot say."""
    active: bool
    recipe: str | None
    code: str | None

    def next_times(self) -> list[datetime]:
        return Cron(self.cron).next_times(datetime.now(UTC)) if self.cron and self.active else []


def _read(recurring: V2beta1RecurringRun) -> Schedule:
    try:
        cron = Cron.from_kubeflow(recurring.trigger.cron_schedule.cron).text
    except AttributeError, FacefitError:
        cron = None
    try:
        # Not as a Job: another version of facefit may have written it.
        job = dict(json.loads(recurring.runtime_config.parameters["job"]))
    except AttributeError, LookupError, TypeError, ValueError:
        job = {}
    return Schedule(
        id=recurring.recurring_run_id,
        name=model_name(recurring),
        cron=cron,
        active=recurring.status == "ENABLED",
        recipe=job.get("recipe_name"),
        code=job.get("code"),
    )


class Schedules:
    def __init__(self, project: Project, url: str | None = None) -> None:
        self.project, self.kubeflow = project, Kubeflow(project, url)

    def create(self, job: Job, cron: Cron, replacing: bool = False) -> Schedule:
        from facefit.pipelines import preflight
        from facefit.pipelines.training import training_pipeline

        earlier = [each for each in self.all() if each.name == job.name]
        if earlier and not replacing:
            raise FacefitError(f"{job.name} has a schedule already, at `{earlier[0].cron}`: add --replace")
        # With no data and no key, each firing reads the remote's pointer and opens a run of its own.
        job = job.for_cluster(self.project).model_copy(update={"data": None, "key": None})
        preflight.check(job, self.project)
        pipeline = training_pipeline(Placement(self.project.settings.cluster, job.gpus))
        created = self.kubeflow.schedule(pipeline, job.encode(), job.name, cron.for_kubeflow())
        # Only now, so that a refusal leaves the old schedule in place.
        for each in earlier:
            self.kubeflow.unschedule(each.id)
        return Schedule(created.recurring_run_id, job.name, cron.text, True, job.recipe_name, job.code)

    def all(self) -> list[Schedule]:
        return [_read(each) for each in self.kubeflow.schedules()]

    def enable(self, which: str | None, active: bool) -> Schedule:
        schedule = self._find(which)
        self.kubeflow.enable(schedule.id, active)
        return replace(schedule, active=active)

    def delete(self, which: str | None) -> Schedule:
        schedule = self._find(which)
        self.kubeflow.unschedule(schedule.id)
        return schedule

    def _find(self, which: str | None) -> Schedule:
        wanted = self.project.name() if which is None else which
        # A short name, such as `3d`, may also be the start of another model's id.
        matches = [
            each
            for each in self.all()
            if each.name == wanted or (len(wanted) >= 8 and each.id.startswith(wanted))
        ]
        if len(matches) != 1:
            count = f"{len(matches)} schedules" if matches else "no schedule"
            raise FacefitError(f"{wanted!r} matches {count}: `facefit schedule list` shows them")
        return matches[0]
