"""What every step has around it: its inputs, its MLflow run, and one way to start, stop and fail."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from facefit.data.snapshot import Snapshot
from facefit.data.versions import DataVersions
from facefit.errors import FacefitError
from facefit.ops import tracking
from facefit.ops.events import emit
from facefit.ops.fingerprint import code_version
from facefit.ops.job import Job, Plan
from facefit.outages import redact
from facefit.startup import collect_garbage_seldom
from facefit.training.callback import StoppedError

if TYPE_CHECKING:
    from mlflow import MlflowClient

P = ParamSpec("P")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Context:
    """Each thing is opened when it is first asked for: importing MLflow or DVC costs a step seconds."""

    def __init__(self, step: str, plan: Plan) -> None:
        self.step, self.plan, self.job, self.recipe = step, plan, plan.job, plan.recipe
        self.project, self.store = plan.job.project(), plan.job.store()

    @cached_property
    def client(self) -> MlflowClient:
        return tracking.connect(self.project)

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot.open(DataVersions(self.project).checkout(self.plan.data))

    def result(self, step: str) -> Path:
        return self.store.require(self.plan.keys[step])

    def make(self, step: str, write: Callable[[Path], object]) -> str:
        """Run `write` unless its result is stored already. Returns a word for the progress display."""
        return "" if self.store.make(self.plan.keys[step], write) else "reused"

    def mark(self) -> None:
        """Show the run as running this step, also after a retry or a resume."""
        self.client.update_run(self.plan.run_id, status="RUNNING")
        self.client.set_tag(self.plan.run_id, "facefit.step", self.step)
        self.client.set_tag(self.plan.run_id, "facefit.error", "")


@contextmanager
def guarded(step: str, job: Job, run_id: Callable[[], str | None] = lambda: None) -> Iterator[None]:
    """Report a step's start, and its failure or interruption, to the user and to its MLflow run."""

    def stop(*_: Any) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise StoppedError

    collect_garbage_seldom()
    emit(step, "started")
    before = {number: signal.signal(number, stop) for number in STOP_SIGNALS}
    try:
        if job.code != code_version():
            advice = (
                "`facefit runs resume` carries on with the new code"
                if job.root
                else "build and push the image again"
            )
            raise FacefitError(
                f"this step has facefit code {code_version()}, but the run has {job.code}: {advice}"
            )
        with tracking.reaching(tracking.tracking_uri(job.project())):
            yield
    except (Exception, StoppedError) as error:
        stopped, expected = isinstance(error, StoppedError), isinstance(error, FacefitError | OSError)
        message = "" if stopped else redact(str(error) if expected else f"{type(error).__name__}: {error}")
        with suppress(OSError):  # the disk may be what failed
            emit(step, "stopped" if stopped else "failed", text=message, expected=expected)
        # On a laptop the command that started the run does this, and also sees a step that was killed.
        if job.root is None and (run := run_id()):
            end_run(job, run, "KILLED" if stopped else "FAILED", message)
        if stopped or expected:
            raise SystemExit(f"{step}: {message or 'stopped'}") from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def end_run(job: Job, run_id: str, status: str, message: str) -> None:
    """MLflow may be the very thing that failed, and then the first error is the one to report."""
    with suppress(FacefitError), tracking.reaching(tracking.tracking_uri(job.project())):
        client = tracking.connect(job.project())
        client.set_tag(run_id, "facefit.error", message[:4000])
        client.set_terminated(run_id, status)


def step(name: str) -> Callable[[Callable[Concatenate[Context, P], str]], Callable[Concatenate[str, P], str]]:
    """Make `work(context) -> summary` a step that takes the encoded plan and hands it on."""

    def decorate(work: Callable[Concatenate[Context, P], str]) -> Callable[Concatenate[str, P], str]:
        @wraps(work)
        def run(text: str, /, *args: P.args, **kwargs: P.kwargs) -> str:
            plan = Plan.decode(text)
            with guarded(name, plan.job, lambda: plan.run_id):
                context = Context(name, plan)
                if plan.job.root is None:
                    context.mark()
                emit(name, "finished", text=work(context, *args, **kwargs))
            return text

        return run

    return decorate


def starter_is_gone() -> bool:
    """Whether the command that started a local run was killed outright, leaving this step behind."""
    import psutil

    return "FACEFIT_PID" in os.environ and not psutil.pid_exists(int(os.environ["FACEFIT_PID"]))
