"""A study in Optuna's database: finding it again, and handing its trials to any number of workers.

Trials are handed out under one lock, so their number is exact. A worker holds a lock on its trial, so a
trial that is running but unlocked has lost its worker, and the next free worker starts it again.
"""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Literal, Self

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState
from pydantic import BaseModel, ConfigDict, ValidationError

from facefit.ops.search import Space
from facefit.ops.search_sampler import as_trial, propose
from facefit.ops.study_job import StudyJob
from facefit.ops.study_storage import Database
from facefit.recipes import Recipe

ATTEMPTS = 3
_RECORD = "facefit"
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Subject(BaseModel):
    """All that makes two trials comparable.

    It is stored whole and compared by value, not by a hash: when an upgrade adds a recipe setting, a stored
    subject reads it as its default, and still matches.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    name: str
    data: str
    recipe: Recipe
    space: Space
    schedule: dict[str, int]
    start: str | None
    smoke: bool
    first: dict[str, Any]  # the recipe's own values


class Trial(BaseModel):
    """A trial, or a repeat of trial `number` with another seed."""

    number: int
    params: dict[str, Any]
    seed: int
    code: str
    repeat: bool = False
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    value: float | None = None  # validation NME at the end of the schedule
    curve: dict[int, float] = {}  # validation NME by percent of the schedule
    error: str | None = None
    steps: int = 0
    planned_steps: int = 0
    seconds: float = 0.0
    overhead_seconds: float = 0.0
    attempts: int = 0

    @property
    def label(self) -> str:
        return f"trial {self.number} seed {self.seed}" if self.repeat else f"trial {self.number}"


def best_trial(trials: list[Trial]) -> Trial | None:
    return min((t for t in trials if t.state == "complete"), key=lambda t: t.value or 0.0, default=None)


class Study:
    def __init__(self, database: Database, name: str) -> None:
        self.database, self.storage, self.name = database, database.storage, name
        self.optuna = optuna.load_study(study_name=name, storage=self.storage)
        self.subject = Subject.model_validate(self.optuna.user_attrs[_RECORD])
        # Repeats are a study of their own, where neither the sampler nor the pruner sees them.
        self._repeats = optuna.load_study(study_name=f"{name}-repeats", storage=self.storage)
        self._held = 0

    @classmethod
    def open(cls, database: Database, subject: Subject) -> tuple[Self, str | None]:
        """The study of exactly this subject, or a new one. Also says why an earlier one was not continued."""
        storage, why = database.storage, None
        with database.lock("studies"):
            for stored in storage.get_all_studies():
                record = stored.user_attrs.get(_RECORD, {})
                if record.get("name") != subject.name:
                    continue
                try:
                    earlier = Subject.model_validate(record)
                except ValidationError:
                    why = f"study {stored.study_name} is from a version of facefit that this one cannot read"
                    continue
                if earlier == subject:
                    return cls(database, stored.study_name), None
                changed = [key for key, value in subject if key != "first" and value != getattr(earlier, key)]
                why = f"study {stored.study_name} differs in its {' and '.join(changed) or 'first trial'}"
            name = f"{subject.name}-{uuid.uuid4().hex[:8]}"
            optuna.create_study(storage=storage, study_name=f"{name}-repeats")
            study = optuna.create_study(storage=storage, study_name=name)
            study.set_user_attr(_RECORD, subject.model_dump(mode="json"))
        return cls(database, name), why

    def trials(self) -> list[Trial]:
        return [trial for _, trial in self._read(self.optuna)]

    def repeats(self) -> list[Trial]:
        return [trial for _, trial in self._read(self._repeats)]

    def is_busy(self) -> bool:
        return any(trial.state == "running" for trial in self.trials() + self.repeats())

    @contextmanager
    def claim(self, job: StudyJob) -> Iterator[Trial | None]:
        """The next trial to train, which is this worker's until the block ends. None if there is none now."""
        with ExitStack() as held:
            with self.database.lock(self.name):
                trial = self._take_over(held, job.code) or self._add(held, job)
            yield trial

    def should_prune(self, trial: Trial) -> bool:
        """Whether the trial is behind the median of the complete ones, at the same point of the schedule."""
        if trial.repeat or trial.number == 0:
            return False
        so_far = optuna.create_trial(state=TrialState.RUNNING, intermediate_values=trial.curve)
        return optuna.pruners.MedianPruner(n_startup_trials=3).prune(self.optuna, so_far)

    def save(self, trial: Trial) -> None:
        """Store the trial that this worker has claimed."""
        # A worker whose connection broke may find that another has finished its trial since.
        with suppress(UpdateFinishedTrialError):
            self.storage.set_trial_user_attr(self._held, _RECORD, trial.model_dump(mode="json"))
            if trial.state != "running":
                for percent, nme in trial.curve.items():
                    self.storage.set_trial_intermediate_value(self._held, percent, nme)
                values = None if trial.value is None else [trial.value]
                self.storage.set_trial_state_values(self._held, _STATES[trial.state], values)

    def _read(self, study: optuna.Study) -> Iterator[tuple[int, Trial]]:
        for frozen in study.get_trials(deepcopy=False):
            if _RECORD in frozen.user_attrs:
                trial = Trial.model_validate(frozen.user_attrs[_RECORD])
                if frozen.state == TrialState.RUNNING:  # also if its worker died half-way through `save`
                    trial.state = "running"
                yield frozen._trial_id, trial

    def _take_over(self, held: ExitStack, code: str) -> Trial | None:
        for row, listed in (*self._read(self.optuna), *self._read(self._repeats)):
            if listed.state != "running":
                continue
            with ExitStack() as attempt:
                if not attempt.enter_context(self.database.lock(f"{self.name}-{row}", wait=False)):
                    continue
                if (frozen := self.storage.get_trial(row)).state.is_finished():
                    continue
                self._held, trial = row, Trial.model_validate(frozen.user_attrs[_RECORD])
                if trial.state == "running" and trial.attempts >= ATTEMPTS:
                    trial.state = "failed"
                    trial.error = f"its worker died {ATTEMPTS} times, perhaps for lack of memory"
                elif trial.state == "running":
                    trial.attempts, trial.code = trial.attempts + 1, code
                self.save(trial)
                if trial.state == "running":
                    held.push(attempt.pop_all())
                    return trial
        return None

    def _add(self, held: ExitStack, job: StudyJob) -> Trial | None:
        subject, trials = self.subject, self.trials()
        trial: Trial | None
        if len(trials) < job.trials:
            tried, seed = [trial.params for trial in trials], subject.recipe.seed
            params = propose(subject.space, self.optuna.trials, tried, seed) if tried else subject.first
            trial = Trial(number=len(trials), params=params, seed=seed, code=job.code)
        elif (trial := self._next_repeat(trials, job)) is None:
            return None
        trial.attempts = 1
        record = {_RECORD: trial.model_dump(mode="json")}
        self._held = self.storage.create_new_trial(
            self.storage.get_study_id_from_name((self._repeats if trial.repeat else self.optuna).study_name),
            as_trial(subject.space, trial.params, state=TrialState.RUNNING, user_attrs=record),
        )
        held.enter_context(self.database.lock(f"{self.name}-{self._held}"))
        return trial

    def _next_repeat(self, trials: list[Trial], job: StudyJob) -> Trial | None:
        if any(trial.state == "running" for trial in trials) or (best := best_trial(trials)) is None:
            return None
        # After an upgrade they are made again, so that both sides of the comparison have the same code.
        made = {(repeat.number, repeat.seed) for repeat in self.repeats() if repeat.code == job.code}
        for seed in repeat_seeds(job):
            for trial in (trials[0], best):
                if (trial.number, seed) not in made:
                    return Trial(
                        number=trial.number, params=trial.params, seed=seed, code=job.code, repeat=True
                    )
        return None


def repeat_seeds(job: StudyJob) -> list[int]:
    """Never the search's own seed: the best trial is in part the one that was luckiest with it."""
    return [(job.recipe.seed + offset) % 2**31 for offset in range(1, job.repeats + 1)]
