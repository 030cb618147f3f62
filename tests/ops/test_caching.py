import pytest

from facefit import FacefitError
from facefit.data.scheme import load_scheme
from facefit.ops import space
from facefit.ops.fingerprint import digest, fingerprint_parts, step_keys
from facefit.ops.job import Job
from facefit.ops.store import Store
from facefit.project import Project
from facefit.recipes import load_recipe, override
from facefit.recipes.resolve import resolve

STEPS = ["crops", "priors", "backbone", "offsets", "joint", "export", "evaluate"]


def keys(settings=None, **parts):
    recipe = resolve(override(load_recipe("fast"), settings or {}), load_scheme("300w"), 2000)
    parts = fingerprint_parts("data", "scheme", recipe, None, False) | parts
    return step_keys(recipe, parts, "test"), digest(parts)


@pytest.mark.parametrize(
    ("settings", "parts", "first"),
    [
        ({}, {"data": "new"}, "crops"),
        ({}, {"scheme": "new"}, "crops"),
        ({}, {"code": "new"}, "crops"),
        ({"crop.size": 96}, {}, "crops"),
        ({"seed": 1}, {}, "priors"),
        ({"priors.k": 4}, {}, "priors"),
        ({"augment.rotate": 0.1}, {}, "priors"),
        ({}, {"start": "new"}, "backbone"),
        ({"priors.theta": 3}, {}, "backbone"),
        ({"train.steps": 99}, {}, "backbone"),
        ({"train.subset_a": 0.5}, {}, "backbone"),
        ({"offsets.width": 32}, {}, "offsets"),
        ({"train.offsets.lr": 0.5}, {}, "offsets"),
        ({"train.joint.lr": 0.5}, {}, "joint"),
        ({"train.joint.steps": 7}, {}, "joint"),
        ({"crop.looks": 1}, {}, "export"),
        ({"export.mirror_average": True}, {}, "export"),
    ],
)
def test_a_change_redoes_the_first_step_that_reads_it_and_all_after(settings, parts, first):
    (before, old), (after, new) = keys(), keys(settings, **parts)
    assert [step for step in STEPS if before[step] != after[step]] == STEPS[STEPS.index(first) :]
    assert old != new


def test_an_interrupted_step_leaves_no_result_but_keeps_its_work(tmp_path):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    store = Store(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        store.make("joint-1", interrupted)
    with pytest.raises(FacefitError, match="joint step left no result"):
        store.require("joint-1")
    assert store.make("joint-1", lambda folder: (folder / "half").rename(folder / "whole"))
    assert not store.make("joint-1", interrupted)
    assert [path.name for path in store.require("joint-1").iterdir()] == ["whole"]


def test_another_pod_finds_checkpoints_and_results_in_the_bucket(tmp_path, s3_bucket):
    first, second, third = (Store(tmp_path / name, f"{s3_bucket}/steps") for name in "abc")
    for step in (1, 2, 3):
        (file := tmp_path / f"step-{step}").write_text(str(step))
        first.bucket.save_checkpoint("joint-1", file)
    second.make("joint-1", lambda folder: second.bucket.fetch_checkpoints("joint-1", folder))
    assert sorted(path.read_text() for path in third.require("joint-1").iterdir()) == ["2", "3"]
    third.bucket.fetch_checkpoints("joint-1", tmp_path / "left")
    assert not list((tmp_path / "left").iterdir())


def test_cleaning_spares_what_a_resume_needs_and_waits_for_runs(tmp_path):
    project = Project(tmp_path)
    for path in (
        "crops-1/x",
        "backbone-1/x",
        "joint-1.unfinished/checkpoints/x",
        "joint-2/x",
        "../artifacts/x",
    ):
        (file := project.state / "steps" / path).parent.mkdir(parents=True)
        file.write_bytes(b"1234")
    (run := project.state / "runs" / "a").mkdir(parents=True)
    (run / "plan.unfinished").write_text("crops-1\nbackbone-1\njoint-1")
    with space.occupying(run), pytest.raises(FacefitError, match="clean when it has ended"):
        space.clean(project)
    assert sum(use.size for use in space.clean(project) if use.freed) == 8
    assert sorted(path.name for path in (project.state / "steps").iterdir()) == [
        "backbone-1",
        "joint-1.unfinished",
    ]
    space.clean(project, checkpoints=True)
    assert not list((project.state / "steps").iterdir()) and (project.state / "artifacts/x").exists()


def test_a_job_hides_what_kubeflow_would_rewrite():
    job = Job(
        key="k",
        name="n",
        recipe=load_recipe("fast"),
        recipe_name="{{$}}",
        data=None,
        code="c",
        root="/python3",
    )
    assert "python3" not in job.encode() and "{{" not in job.encode()
    assert Job.decode(job.encode()) == job
