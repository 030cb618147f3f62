"""A study's bookkeeping, on real databases, with made-up scores in place of training."""

import shutil
from contextlib import ExitStack

import optuna
import pytest

from facefit.errors import FacefitError
from facefit.ops.search import search_space
from facefit.ops.study import ATTEMPTS, Study, Subject
from facefit.ops.study_job import StudyJob, schedule, shortened
from facefit.ops.study_storage import VARIABLE, open_database
from facefit.recipes import load_recipe, override

RECIPE = load_recipe("demo")
SPACE = search_space(RECIPE, None, ["priors.theta=0..4"], only=True)
SUBJECT = Subject(
    name="faces",
    data="d1",
    recipe=RECIPE,
    space=SPACE,
    schedule={"backbone": 9},
    start=None,
    smoke=False,
    first={"priors.theta": 2.0},
)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    return StudyJob(
        key="k",
        name="faces",
        recipe=RECIPE,
        recipe_name="demo",
        data="d1",
        code="old",
        root=str(tmp_path / "a {b} %20?"),
        space=SPACE,
        trials=3,
        repeats=0,
    )


@pytest.fixture
def database(job):
    with open_database(job) as database:
        yield database


def finish(study, job, **changes):
    while True:
        with study.claim(job.model_copy(update=changes)) as trial:
            if trial is None:
                return study.trials()
            value = trial.params["priors.theta"]
            study.save(trial.model_copy(update={"state": "complete", "value": value, "curve": {25: value}}))


def test_a_study_continues_and_only_its_own_subject(job, database):
    study, why = Study.open(database, SUBJECT)
    before = finish(study, job)
    assert why is None and before[0].params == {"priors.theta": 2.0}
    changes = {
        "data": "d2",
        "recipe": override(RECIPE, {"train.batch": 8}),
        "space": search_space(RECIPE, None, ["priors.theta=0..5"], only=True),
        "schedule": {"backbone": 10},
        "start": "start-1",
    }
    for key, value in changes.items():
        other, why = Study.open(database, SUBJECT.model_copy(update={key: value}))
        assert other.name != study.name and other.trials() == [] and key in why
    again, why = Study.open(database, SUBJECT)
    after = finish(again, job, trials=5)
    assert (again.name, why, len(after)) == (study.name, None, 5) and after[:3] == before
    assert [trial.value for trial in again.optuna.trials] == [trial.value for trial in after]


def test_a_study_outlives_an_upgrade_and_a_move(job, database, tmp_path):
    study, _ = Study.open(database, SUBJECT)
    finish(study, job, repeats=2)
    stored = SUBJECT.model_dump(mode="json")
    del stored["recipe"]["augment"]["grey"]  # as it would be, had the upgrade added this setting
    study.optuna.set_user_attr("facefit", stored)
    moved = job.model_copy(update={"root": str(shutil.copytree(job.root, tmp_path / "moved")), "code": "new"})
    with open_database(moved) as there:
        again, _ = Study.open(there, SUBJECT)
        assert [trial.code for trial in finish(again, moved, trials=4, repeats=2)] == ["old"] * 3 + ["new"]
        best = again.optuna.best_trial.number
        fresh = {(repeat.number, repeat.seed) for repeat in again.repeats() if repeat.code == "new"}
        assert fresh == {(0, 1), (0, 2), (best, 1), (best, 2)}

    study.optuna.set_user_attr("facefit", stored | {"format": 2})
    other, why = Study.open(database, SUBJECT)
    assert other.name != study.name and "cannot read" in why
    assert len(optuna.load_study(study_name=study.name, storage=database.storage).trials) == 3


def test_a_held_trial_is_left_alone_and_an_abandoned_one_is_taken_over(job, database):
    one, two = (Study.open(database, SUBJECT)[0] for _ in range(2))
    with ExitStack() as held:
        assert held.enter_context(one.claim(job)).number == 0
        assert [trial.state for trial in finish(two, job, repeats=2)] == ["running", "complete", "complete"]
        assert two.repeats() == []
    for attempt in range(2, ATTEMPTS + 1):
        with two.claim(job) as trial:
            assert (trial.number, trial.attempts) == (0, attempt)
    trials = finish(two, job)
    assert len(trials) == 3 and trials[0].state == "failed" and "died 3 times" in trials[0].error


def test_only_a_trial_behind_the_median_is_pruned(job, database):
    study, _ = Study.open(database, SUBJECT)
    trial = finish(study, job)[1].model_copy(update={"curve": {25: 9.0}})
    assert study.should_prune(trial)
    for change in ({"curve": {25: 0.0}}, {"number": 0}, {"repeat": True}):
        assert not study.should_prune(trial.model_copy(update=change))


def test_a_starting_value_outside_the_space_is_still_the_first_trial(job, database):
    study, _ = Study.open(database, SUBJECT.model_copy(update={"first": {"priors.theta": 7.0}}))
    assert [trial.params["priors.theta"] > 4 for trial in finish(study, job)] == [True, False, False]


@pytest.mark.parametrize(("wanted", "steps"), [(300, [30, 15, 255]), (None, [100, 50, 850]), (1, [1, 1, 1])])
def test_a_trial_keeps_every_stage_in_proportion(wanted, steps):
    full = {"train.backbone.steps": 1000, "train.offsets.steps": 500, "train.joint.steps": 8500}
    assert list(schedule(shortened(override(RECIPE, full), wanted)).values()) == steps


def test_the_databases_address_is_never_shown(job, monkeypatch, postgres_uri, postgres_server):
    with (
        pytest.raises(FacefitError, match="optuna_secret"),
        open_database(job.model_copy(update={"root": None})),
    ):
        pass
    wrong = postgres_uri.replace(postgres_server.password, "dummy-wrong")
    for address in (
        wrong,
        "dummy-wrong",
        "postgresql://facefit:dummy-wrong",
        "oracle://a:dummy-wrong@127.0.0.1/b",
    ):
        monkeypatch.setenv(VARIABLE, address)
        with pytest.raises(FacefitError, match=VARIABLE) as caught, open_database(job):
            pass
        assert not any(part in str(caught.value) for part in ("dummy", "127.0.0.1", "facefit"))
