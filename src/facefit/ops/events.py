"""What steps tell the person who is waiting: through a file on a laptop, and through the log in a pod."""

import json
import os
import time
from typing import Any

VARIABLE = "FACEFIT_EVENTS"


def emit(step: str, kind: str, **details: Any) -> None:
    """`kind` is started, progress, note, finished, stopped or failed."""
    if path := os.environ.get(VARIABLE):
        # One short append is atomic, so parallel steps can share the file.
        with open(path, "a", encoding="utf-8") as file:  # noqa: PTH123
            file.write(json.dumps({"step": step, "kind": kind, "time": time.time(), **details}) + "\n")
    else:
        print(f"{step}: {kind}", *(f"{key}={value}" for key, value in details.items()), flush=True)


class Progress:
    """Reports `done` of `total`, but not more often than a person can read."""

    def __init__(self, step: str) -> None:
        self.step, self.text, self._next = step, "", 0.0
        self._interval = 0.25 if VARIABLE in os.environ else 30.0

    def __call__(self, done: int, total: int) -> None:
        if done == total or time.monotonic() >= self._next:
            self._next = time.monotonic() + self._interval
            emit(self.step, "progress", done=done, total=total, text=self.text)
