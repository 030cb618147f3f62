"""A study's steps with real training, MLflow and databases, and the command that runs them under KFP."""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from facefit.cli.run import make_job
from facefit.data.versions import DataVersions
from facefit.ops import tracking
from facefit.ops.search import search_space
from facefit.ops.study import Study
from facefit.ops.study_job import RECIPE, SUMMARY, StudyJob, StudyPlan
from facefit.ops.study_storage import VARIABLE, open_database
from facefit.pipelines.study import share_cores
from facefit.project import Project
from facefit.recipes import load_recipe, override
from facefit.steps import study as steps
from tests.cluster.team import facefit
from tests.services.process import FACEFIT

TINY = ["crop.size=32", "train.batch=4", "offsets.kind=none", "train.joint.epochs=0", "pose.predict=false"]


@pytest.fixture
def project(tmp_path, monkeypatch, drawn, empty_registry):
    for name in (VARIABLE, tracking.VARIABLE):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.chdir(shutil.copytree(empty_registry, tmp_path / "project"))
    DataVersions(Project.open()).add(drawn.folder)
    return Project.open()


def prepare(project, searches, trials, repeats=0, workers=1):
    job = make_job(project, recipe="demo", overrides=TINY)
    space = search_space(job.recipe, None, searches, only=True)
    job = StudyJob(**dict(job), space=space, trials=trials, repeats=repeats, workers=workers, trial_steps=4)
    return steps.prepare(job.encode(), "")


def pick(plan):
    steps.pick(plan)
    job = StudyPlan.decode(plan).job
    folder = job.store().require(job.result_key)
    return json.loads((folder / SUMMARY).read_text()), folder


def children(project, result):
    client = tracking.connect(project)
    experiment = client.get_run(result["run_id"]).info.experiment_id
    return client.search_runs([experiment], f"tags.`mlflow.parentRunId` = '{result['run_id']}'")


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_three_workers_on_postgresql_finish_the_trials_though_one_is_killed(
    project, postgres_uri, monkeypatch
):
    monkeypatch.setenv(VARIABLE, postgres_uri)
    plans = prepare(project, ["priors.theta=0..4", "priors.reg_weight=0.5..8:log"], trials=7, workers=3)
    plan = plans[0]
    forks = multiprocessing.get_context("forkserver")  # so that three workers pay for one set of imports
    forks.set_forkserver_preload(
        ["facefit.steps.study", "facefit.steps.study_trial", "mlflow", "torch._dynamo"]
    )
    workers = [forks.Process(target=steps.work, args=(own,), daemon=True) for own in plans]
    with open_database(StudyPlan.decode(plan).job) as database:
        study = Study(database, StudyPlan.decode(plan).study)
        workers[0].start()
        wait_for(study.trials)
        os.kill(workers[0].pid, signal.SIGSTOP)  # frozen, so that it still has its trial when it is killed
        held = [trial.number for trial in study.trials() if trial.state == "running"]
        for worker in workers[1:]:
            worker.start()
        workers[0].kill()
        for worker in workers:
            worker.join(300)
        assert [worker.exitcode for worker in workers] == [-signal.SIGKILL, 0, 0]
        assert held and [trial.number for trial in study.trials() if trial.attempts == 2] == held
        assert len(study.optuna.trials) == 7

    result, _ = pick(plan)
    assert len({str(trial["params"]) for trial in result["trials"]}) == len(children(project, result)) == 7
    assert {trial["state"] for trial in result["trials"]} <= {"complete", "pruned"}
    assert result["trials"][0]["params"] == {"priors.reg_weight": 2.0, "priors.theta": 2.0}
    assert result["pruning"]["steps_trained"] + result["pruning"]["steps_saved"] == 7 * 4
    assert sorted(path.name.split("-")[0] for path in project.state.glob("steps/*-*")) == [
        "crops",
        "priors",
        "study",
    ]


def test_a_diverging_trial_fails_alone(project):
    (plan,) = prepare(project, ["train.backbone.lr=0.001,1e30"], trials=20, repeats=2)
    steps.work(plan)
    result, folder = pick(plan)
    trials = {trial["params"]["train.backbone.lr"]: trial for trial in result["trials"]}
    assert {lr: trial["state"] for lr, trial in trials.items()} == {
        0.006: "complete",
        0.001: "complete",
        1e30: "failed",
    }
    assert "diverged" in trials[1e30]["error"] and trials[1e30]["value"] is None
    assert {repeat["seed"] for repeat in result["repeats"]} == {1, 2} and "2 new seeds" in result["verdict"][
        "text"
    ]
    statuses = [run.info.status for run in children(project, result)]
    assert statuses.count("FAILED") == 1 and len(statuses) == 3 + len(result["repeats"])
    assert not tracking.connect(project).search_registered_models()
    assert load_recipe(folder / RECIPE).train.backbone.lr == result["best"]["params"]["train.backbone.lr"]


def test_a_stopped_study_continues_and_gives_a_recipe_with_the_full_schedule(project):
    command = ["tune", "--recipe", "demo", *(f"--set={setting}" for setting in TINY)]
    command += ["--trial-steps", "4", "--repeats", "0", "--workers", "1", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*FACEFIT, *command, "--trials", "500"], **pipes) as process:
        first = next(line for line in process.stderr if line.startswith("✓ trial 0"))
        process.terminate()
        errors = process.stderr.read()
        assert (process.wait(), process.stdout.read()) == (128 + signal.SIGTERM, "")
    assert "run the same `facefit tune` command again" in errors and "Traceback" not in errors
    assert [run["state"] for run in facefit("runs", "list", "--json")] == ["cancelled"]

    total = errors.count("✓ trial") + 3
    result = facefit(*command, "--trials", total, "-o", "tuned.yaml")
    assert len(result["trials"]) == len(children(project, result)) == total
    assert f"NME {result['trials'][0]['value']:.3f}" in first
    assert (result["trial_steps"], result["full_steps"]) == ({"backbone": 4}, {"backbone": 800})
    asked = make_job(project, recipe="demo", overrides=TINY).recipe
    assert make_job(project, recipe="tuned.yaml").recipe == override(asked, result["best"]["params"])
    logged = {file.path for file in tracking.connect(project).list_artifacts(result["run_id"])}
    assert logged == {RECIPE, SUMMARY, *(Path(plot).name for plot in result["plots"])}
    assert [run["state"] for run in facefit("runs", "list", "--json")] == ["succeeded"]


@pytest.mark.parametrize(("asked", "cores", "shared"), [(1, 8, (1, 8)), (4, 7, (2, 3)), (2, 1, (1, 1))])
def test_local_workers_share_the_cores(asked, cores, shared):
    assert share_cores(asked, cores) == shared
