"""A training stage's link to the outside: progress, curves in MLflow, checkpoints in S3, and signals."""

import json
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from facefit.errors import FacefitError
from facefit.ops import tracking
from facefit.ops.events import Progress, emit
from facefit.recipes.schema import STAGES, StageName
from facefit.steps.context import STOP_SIGNALS, Context, starter_is_gone
from facefit.stored import write_text
from facefit.training.callback import Callback

CURVES = "curves.jsonl"
_SEND_SECONDS = 10


class Reporter(Callback):
    """An outage of MLflow or S3 never stops training: what could not be sent goes with the next attempt."""

    def __init__(self, context: Context, stage: StageName, folder: Path | None = None) -> None:
        self.context, self.stage, self.folder = context, stage, folder
        self._progress, self._stop, self._next_send = Progress(stage), False, time.monotonic() + _SEND_SECONDS
        self._rows: list[dict[str, float]] = []
        self._sent = 0
        self._sender = ThreadPoolExecutor(1)
        self._sending = self._sender.submit(lambda: None)
        self._earlier_steps = sum(
            context.recipe.train.stage(s).steps or 0 for s in STAGES[: STAGES.index(stage)]
        )

    def __enter__(self) -> Self:
        """A signal now only asks the loop to stop, which it does after saving."""
        self._handlers = {number: signal.signal(number, self._ask_to_stop) for number in STOP_SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        self._sender.shutdown()
        self._send()
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_IGN if self._stop else handler)

    def _ask_to_stop(self, *_: Any) -> None:
        self._stop = True

    def should_stop(self) -> bool:
        return self._stop or starter_is_gone()

    def progress(self, step: int, steps: int) -> None:
        self._progress(step, steps)

    def note(self, text: str) -> None:
        emit(self.stage, "note", text=text)

    def metrics(self, step: int, values: dict[str, float]) -> None:
        assert self.folder is not None
        file = self.folder / CURVES
        if not self._rows and file.exists():  # what a resumed stage measured up to its checkpoint
            self._rows = [row for row in map(json.loads, file.read_text().splitlines()) if row["step"] < step]
        self._rows.append({"step": step, "time": time.time(), **values})
        write_text(file, "".join(json.dumps(row) + "\n" for row in self._rows))
        if "val_nme" in values:
            self._progress.text = f"validation NME {values['val_nme']:.2f}"
        if time.monotonic() >= self._next_send and self._sending.done():
            self._next_send = time.monotonic() + _SEND_SECONDS
            self._sending = self._sender.submit(self._send)

    def saved(self, checkpoint: Path) -> None:
        if bucket := self.context.store.bucket:
            self._attempt(lambda: bucket.save_checkpoint(self.context.plan.keys[self.stage], checkpoint))

    def replay(self, rows: list[dict[str, float]]) -> None:
        """Give this run the curves of a stage that another run trained. MLflow drops exact repeats."""
        self._rows = rows
        self._send()

    def _send(self) -> None:
        rows = self._rows[self._sent :]
        if rows and self._attempt(lambda: self._log(rows)):
            self._sent += len(rows)

    def _log(self, rows: list[dict[str, float]]) -> None:
        client = self.context.client
        from mlflow.entities import Metric

        metrics = [
            Metric(name, value, int(row["time"] * 1000), self._earlier_steps + int(row["step"]))
            for row in rows
            for name, value in row.items()
            if name not in ("step", "time")
        ]
        with tracking.reaching(client.tracking_uri):
            client.log_batch(self.context.plan.run_id, metrics)

    def _attempt(self, send: Callable[[], None]) -> bool:
        try:
            send()
        except FacefitError as error:
            self.note(f"training goes on, but {error}")
            return False
        return True
