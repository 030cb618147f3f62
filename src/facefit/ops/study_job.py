"""What a user asked of a study, and the plan that its first step makes of it."""

from typing import Any

from facefit.data.scheme import Scheme
from facefit.ops.fingerprint import fingerprint_parts, step_keys
from facefit.ops.job import Job, Message, Plan
from facefit.ops.search import Space
from facefit.recipes import Recipe, override
from facefit.recipes.resolve import resolve
from facefit.recipes.schema import STAGES, StageName

SUMMARY, RECIPE = "study.json", "tuned.yaml"
PLOTS = ("history.png", "importance.png", "slices.png")


class StudyJob(Job):
    space: Space
    trials: int
    repeats: int
    workers: int = 1
    trial_steps: int | None = None

    @property
    def result_key(self) -> str:
        """The store's entry in which the last step leaves the result."""
        return f"study-{self.key}"


class StudyPlan(Message):
    job: StudyJob  # with its data, and its numbers of trials and steps, settled
    start: str | None
    scheme: Scheme
    faces: int
    study: str = ""
    run_id: str = ""
    worker: int = 1

    def full_recipe(self, params: dict[str, Any]) -> Recipe:
        return resolve(override(self.job.recipe, params), self.scheme, self.faces, self.job.smoke)

    def trial(self, params: dict[str, Any], seed: int) -> Plan:
        """A trial as the plan of a run, whose keys find the crops and priors that runs and trials share."""
        recipe, data = (
            shortened(self.full_recipe(params | {"seed": seed}), self.job.trial_steps),
            str(self.job.data),
        )
        parts = fingerprint_parts(
            data, self.scheme.model_dump(mode="json"), recipe, self.start, self.job.smoke
        )
        keys = step_keys(recipe, parts, "val")
        return Plan(
            job=self.job,
            recipe=recipe,
            data=data,
            start=self.start,
            parts=parts,
            keys=keys,
            run_id=self.run_id,
        )


def schedule(recipe: Recipe) -> dict[StageName, int]:
    """The steps of each stage that a resolved recipe runs."""
    return {stage: steps for stage in STAGES if (steps := recipe.train.stage(stage).steps)}


def shortened(recipe: Recipe, wanted: int | None) -> Recipe:
    """Every stage cut in proportion. Warm-up and decay are shares of a stage, so they shrink with it."""
    full = schedule(recipe)
    total = sum(full.values())
    wanted = min(total, wanted or min(max(total // 10, 300), 3000))
    steps = {stage: max(1, round(count * wanted / total)) for stage, count in full.items()}
    longest = max(steps, key=steps.__getitem__)
    steps[longest] = max(1, steps[longest] + wanted - sum(steps.values()))
    return override(recipe, {f"train.{stage}.steps": count for stage, count in steps.items()})
