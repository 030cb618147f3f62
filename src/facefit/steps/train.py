"""The three training steps. torch is imported only by one that has training left to do."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from facefit.errors import FacefitError
from facefit.ops.job import Plan
from facefit.ops.store import CHECKPOINTS
from facefit.recipes.schema import StageName
from facefit.steps.context import Context, step
from facefit.steps.prepare import PRIORS, draw_augmented
from facefit.steps.reporter import CURVES, Reporter
from facefit.stored import write_text
from facefit.training.callback import StoppedError

_OUTCOME = "outcome.json"


def train(context: Context, stage: StageName) -> str:
    if stage not in context.plan.keys:
        missing = "no offset network" if context.recipe.offsets.kind == "none" else "no steps for it"
        return f"skipped: the recipe has {missing}"

    def write(folder: Path) -> None:
        require_gpus(context.job.gpus)
        (folder / CHECKPOINTS).mkdir(exist_ok=True)
        if context.store.bucket:
            context.store.bucket.fetch_checkpoints(context.plan.keys[stage], folder / CHECKPOINTS)
        if context.job.gpus > 1:
            launch(context.plan, stage, folder, context.job.gpus)
        else:
            _work(context, stage, folder)
        if stage == "backbone":
            draw_augmented(context, folder / "augmented.png")

    reused = context.make(stage, write)
    curves = [json.loads(line) for line in (context.result(stage) / CURVES).read_text().splitlines()]
    if reused:
        Reporter(context, stage).replay(curves)
    score = f"validation NME {curves[-1]['val_nme']:.2f}" if "val_nme" in curves[-1] else ""
    return ", ".join(filter(None, [reused, f"{context.recipe.train.stage(stage).steps} steps", score]))


def require_gpus(count: int) -> None:
    """A newer SDK against an older server can drop the request, and leave a run days on a CPU."""
    import torch

    if torch.cuda.device_count() < count:
        raise FacefitError(
            f"this step was promised {count} GPU(s) and has {torch.cuda.device_count()}: "
            "check the node's drivers and device plugin, or set `gpus: 0` in facefit.yaml"
        )


def _work(context: Context, stage: StageName, folder: Path) -> None:
    import numpy as np

    from facefit.data.crops import Crops
    from facefit.ops.packaging import WEIGHTS
    from facefit.training.distributed import rank_and_size
    from facefit.training.stages import train_stage
    from facefit.training.weights import Weights

    previous, start = (
        Weights.load(context.store.require(key) / WEIGHTS) if key else None
        for key in (context.plan.trained_before(stage), context.plan.start)
    )
    crops, priors = Crops.open(context.result("crops")), np.load(context.result("priors") / PRIORS)
    with Reporter(context, stage, folder) as reporter:
        weights = train_stage(
            context.recipe, stage, crops, priors, previous, start, reporter, folder / CHECKPOINTS
        )
        if rank_and_size()[0] == 0:
            weights.save(folder / WEIGHTS)


def launch(plan: Plan, stage: StageName, folder: Path, processes: int) -> None:
    """Train under `torchrun`, with one process for each GPU."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [f"--nproc-per-node={processes}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, "-m", "torch.distributed.run", *options, "-m", __name__]
    outcome = folder / _OUTCOME
    outcome.unlink(missing_ok=True)
    with subprocess.Popen([*command, plan.encode(), stage, str(folder)]) as torchrun:
        try:
            torchrun.wait()
        except StoppedError:
            torchrun.send_signal(signal.SIGTERM)
            torchrun.wait()
            raise
    if outcome.exists():
        message = json.loads(outcome.read_text())
        raise FacefitError(message) if message else StoppedError()
    if torchrun.returncode:
        raise FacefitError(f"torchrun failed with status {torchrun.returncode}: the step's log has the cause")


def _worker(plan: Plan, stage: StageName, folder: Path) -> None:
    import torch.distributed

    from facefit.training.hardware import prepare, training_device

    device = training_device()
    prepare(device)
    torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        _work(Context(stage, plan), stage, folder)
    except FacefitError as error:
        write_text(folder / _OUTCOME, json.dumps(str(error)))
        os._exit(1)  # At once: the others may be waiting for this process, and torchrun then ends them.
    except StoppedError:
        write_text(folder / _OUTCOME, json.dumps(""))
    torch.distributed.destroy_process_group()


def _step_for(stage: StageName) -> Callable[[str], str]:
    return step(stage)(lambda context: train(context, stage))


backbone, offsets, joint = _step_for("backbone"), _step_for("offsets"), _step_for("joint")

if __name__ == "__main__":
    _worker(Plan.decode(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))  # type: ignore[arg-type]
