"""Running a pipeline on this machine, with KFP's own local runner."""

import json
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from kfp import local

from facefit.errors import FacefitError
from facefit.ops import events
from facefit.ops.space import occupying

Event = dict[str, Any]
LOG = "pipeline.log"


class PipelineError(FacefitError):
    """A pipeline did not reach its end. `stopped_by` is the signal, if the user stopped it."""

    def __init__(self, message: str, stopped_by: int | None) -> None:
        super().__init__(message)
        self.stopped_by = stopped_by


def execute(pipeline: Any, arguments: dict[str, Any], folder: Path, show: Callable[[Event], None]) -> None:
    """Run to the end. Steps' events go to `show`, and KFP's own output to a log in `folder`."""
    with ExitStack() as stack:
        stack.enter_context(occupying(folder))
        # KFP builds shell commands around this path, so it must not be one that the user chose.
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="facefit-")))
        watcher = stack.enter_context(_Watcher(scratch / "events.jsonl", show))
        variables = {events.VARIABLE: str(watcher.path), "FACEFIT_PID": str(os.getpid())}
        # Steps start in the user's folder, where a file called `random.py` must not shadow Python's.
        stack.enter_context(environment(variables | {"PYTHONSAFEPATH": "1"}))
        log = stack.enter_context((folder / LOG).open("a", encoding="utf-8", buffering=1))
        stack.enter_context(redirect_stdout(log))
        stack.enter_context(redirect_stderr(log))
        local.init(local.SubprocessRunner(use_venv=False), str(scratch / "outputs"), raise_on_error=True)
        try:
            pipeline(**arguments)
        except RuntimeError:
            logging.exception("the pipeline failed")
        else:
            return
    if watcher.signal or any(event["kind"] == "stopped" for event in watcher.seen):
        raise PipelineError("stopped", watcher.signal or signal.SIGTERM)
    failure = next((event for event in watcher.seen if event["kind"] == "failed"), None)
    if failure and failure["expected"]:
        raise PipelineError(f"{failure['step']}: {failure['text']}", None)
    step = (failure or (watcher.seen or [{"step": "the pipeline"}])[-1])["step"]
    cause = failure["text"] if failure else "it ended without a word, perhaps for lack of memory or disk"
    raise PipelineError(f"{step}: {cause} (the log is {folder / LOG})", None)


class _Watcher:
    """Follows the steps' events, and passes Ctrl-C or SIGTERM on to them so that they can save."""

    def __init__(self, path: Path, show: Callable[[Event], None]) -> None:
        self.path, self.show = path, show
        self.signal: int | None = None
        self.seen: list[Event] = []
        self._done, self._thread = threading.Event(), threading.Thread(target=self._follow, daemon=True)
        self._others = set(psutil.Process().children(recursive=True))

    def __enter__(self) -> _Watcher:
        self.path.touch()
        self._handlers = {
            number: signal.signal(number, self._stop) for number in (signal.SIGINT, signal.SIGTERM)
        }
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _stop(self, number: int, _: object) -> None:
        self.signal = number

    def _follow(self) -> None:
        with self.path.open("rb") as file:
            pending, last = b"", False
            while not last:
                last = self._done.wait(0.1)
                *lines, pending = (pending + file.read()).split(b"\n")
                for event in map(json.loads, lines):
                    if event["kind"] != "progress":
                        self.seen.append(event)
                    self.show(event)
                if self.signal:
                    self._pass_on()

    def _pass_on(self) -> None:
        """Again and again, because the signal may have come between two steps."""
        for child in set(psutil.Process().children(recursive=True)) - self._others:
            self._others.add(child)
            with suppress(psutil.NoSuchProcess):
                child.terminate()


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
