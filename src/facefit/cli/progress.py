"""A pipeline's events, as a line for each step and a bar with the time left."""

import sys
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

_PLAIN_SECONDS = 15


class Display:
    def __init__(self) -> None:
        # Bound to the stream itself: while a pipeline runs, sys.stderr is KFP's log.
        self.console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self.bars = Progress(
            TextColumn("  {task.description:<9}", markup=False),
            BarColumn(24),
            MofNCompleteColumn(),
            TimeRemainingColumn(compact=True),
            TextColumn("left  {task.fields[text]}", markup=False),
            console=self.console,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self.console.is_terminal,
        )
        self.tasks: dict[str, tuple[TaskID, float]] = {}
        self.next_line = 0.0

    def __enter__(self) -> Self:
        self.bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bars.disable:
            self.bars.stop()

    def __call__(self, event: dict[str, Any]) -> None:
        step, kind, now = event["step"], event["kind"], event["time"]
        if kind == "started":
            self.tasks[step] = self.bars.add_task(step, total=None, text=""), now
            self.next_line = now + _PLAIN_SECONDS
        elif kind == "note":
            self.console.print(f"  note: {event['text']}", style="yellow")
        elif kind == "progress" and step in self.tasks:
            self._advance(step, event, now)
        elif step in self.tasks:
            task, began = self.tasks.pop(step)
            self.bars.remove_task(task)
            if kind == "finished":
                self.console.print(f"✓ {step:<9} {_clock(now - began):>5}  {event['text']}")
            else:
                self.console.print(f"✗ {step:<9} {_clock(now - began):>5}  {kind}", style="red")

    def _advance(self, step: str, event: dict[str, Any], now: float) -> None:
        task = self.tasks[step][0]
        self.bars.update(task, completed=event["done"], total=event["total"], text=event["text"])
        if self.bars.disable and now >= self.next_line:  # a log file has no use for a moving bar
            self.next_line = now + _PLAIN_SECONDS
            left = next(found.time_remaining for found in self.bars.tasks if found.id == task)
            count = f"{event['done']}/{event['total']}" + (
                f", {_clock(left)} left" if left is not None else ""
            )
            self.console.print(f"  {step:<9} {count}  {event['text']}")


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02d}"
