"""Training that is killed, or runs out of disk, goes on to the very weights of an unbroken run."""

import multiprocessing
import os
import random
import resource
import signal
import threading

import pytest
import torch

from facefit import FacefitError
from facefit.data.crops import Crops
from facefit.training import checkpoint
from facefit.training.callback import Callback, StoppedError
from facefit.training.stages import train_stage
from facefit.training.weights import Weights
from tests.training.drawn import steps

STEPS = 6


class Watcher(Callback):
    def __init__(self, stop_at=None):
        self.stop_at, self.steps, self.notes = stop_at, [], []

    def progress(self, step, steps):
        self.steps.append(step)

    def note(self, text):
        self.notes.append(text)

    def should_stop(self):
        return self.steps[-1] == self.stop_at


@pytest.fixture(scope="module")
def stages(drawn):
    """For each stage, its arguments and the weights that it reaches unbroken."""
    recipe, previous, found = (
        drawn.recipe(settings=steps(STEPS, STEPS, STEPS) | {"train.keep": "best"}),
        None,
        {},
    )
    for name in ("backbone", "offsets", "joint"):
        arguments = (recipe, name, drawn.crops, drawn.priors, previous)
        previous = train_stage(*arguments)
        found[name] = arguments, previous.tensors
    return found


@pytest.fixture(autouse=True)
def save_every_step(monkeypatch):
    monkeypatch.setenv("FACEFIT_CHECKPOINT_SECONDS", "0")


def train_until_killed(arguments, root, folder, step, delay):
    """SIGKILL comes `delay` seconds after `step`, or with no delay, halfway through that step's save."""
    os.environ["FACEFIT_CHECKPOINT_SECONDS"] = "0"

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def write_half(tensors, path, metadata, write=checkpoint.save_file):
        write(tensors, path, metadata)
        os.truncate(path, path.stat().st_size // 2)
        die()

    class Killer(Callback):
        def progress(self, done, total):
            if done == step and delay is None:
                checkpoint.save_file = write_half
            elif done == step:
                threading.Timer(delay, die).start()
            elif done == total:
                threading.Event().wait()

    recipe, name, priors, file = arguments
    previous = Weights.load(file) if file.exists() else None
    train_stage(recipe, name, Crops.open(root), priors, previous, callback=Killer(), checkpoints=folder)


@pytest.mark.parametrize("name", ["backbone", "offsets", "joint"])
def test_sigkill_at_random_moments_and_during_a_save(drawn, stages, tmp_path, name):
    (recipe, _, crops, priors, previous), unbroken = stages[name]
    context, rng = multiprocessing.get_context("forkserver"), random.Random(name)
    context.set_forkserver_preload(["facefit.training.stages"])
    if previous:
        previous.save(tmp_path / "previous")
    for step, delay in [(2, None), (rng.randint(2, 4), rng.uniform(0, 0.05))]:
        arguments = (recipe, name, priors, tmp_path / "previous"), drawn.root, tmp_path, step, delay
        (process := context.Process(target=train_until_killed, args=arguments)).start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    resumed = train_stage(
        recipe, name, crops, priors, previous, callback=(watcher := Watcher()), checkpoints=tmp_path
    )
    assert watcher.steps[0] > 1
    torch.testing.assert_close(resumed.tensors, unbroken, rtol=0, atol=0)


def stopped_at(step, arguments, folder):
    with pytest.raises(StoppedError):
        train_stage(*arguments, callback=Watcher(stop_at=step), checkpoints=folder)


@pytest.mark.parametrize("damage", [lambda data: data[:-1000], lambda data: data[:-4] + b"flip"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_resumes(stages, tmp_path, damage):
    arguments, unbroken = stages["joint"]
    stopped_at(4, arguments, tmp_path)
    newest, _ = checkpoint.checkpoints(tmp_path)
    newest.write_bytes(damage(newest.read_bytes()))
    resumed = train_stage(*arguments, callback=(watcher := Watcher()), checkpoints=tmp_path)
    assert newest.name in watcher.notes[0] and watcher.steps == [4, 5, 6]
    torch.testing.assert_close(resumed.tensors, unbroken, rtol=0, atol=0)


def test_a_full_disk_is_named_and_loses_no_checkpoint(stages, tmp_path):
    arguments, unbroken = stages["joint"]
    stopped_at(3, arguments, tmp_path)
    before, limits = sorted(tmp_path.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (before[0].stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(FacefitError, match=r"cannot write .*step-000000004.*Free some space"):
            train_stage(*arguments, checkpoints=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(tmp_path.iterdir()) == before
    torch.testing.assert_close(
        train_stage(*arguments, checkpoints=tmp_path).tensors, unbroken, rtol=0, atol=0
    )
