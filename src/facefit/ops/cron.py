"""Ordinary five-field cron, and its translation for Kubeflow.

Kubeflow's cron has six fields, seconds first. It accepts five too, and misreads them: `0 3 * * 1` runs
hourly in January. Only the syntax that Kubeflow and crontab read alike is accepted here.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from croniter import CroniterError, croniter

from facefit.errors import FacefitError

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_ITEM = re.compile(r"(?:\*|([a-z0-9]+)-([a-z0-9]+))(?:/([0-9]+))?|([a-z0-9]+)")


@dataclass(frozen=True)
class _Field:
    name: str
    first: int
    last: int
    words: str = ""

    def number(self, word: str) -> int:
        if word in self.words.split():
            return self.first + self.words.split().index(word)
        if not word.isdigit() or not self.first <= int(word) <= self.last:
            raise ValueError(f"the {self.name} runs from {self.first} to {self.last}, not {word!r}")
        return int(word)

    def values(self, text: str) -> list[int]:
        found: set[int] = set()
        for item in text.split(","):
            match = _ITEM.fullmatch(item)
            if not match or int(match[3] or 1) == 0:
                raise ValueError(f"the {self.name} {item!r} is not *, N or N-M; * and N-M can end in /STEP")
            low, high = match[1] or match[4], match[2] or match[4]
            start, end = (self.number(low), self.number(high)) if low else (self.first, self.last)
            if high == "sun" and start > 0:
                end = 7
            if start > end:
                raise ValueError(f"the {self.name} {item!r} runs backwards: write it as two ranges")
            found.update(range(start, end + 1, int(match[3] or 1)))
        return sorted(found)


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    _Field("day of the week", 0, 7, "sun mon tue wed thu fri sat"),
)


@dataclass(frozen=True)
class Cron:
    """Five fields, with months and weekdays as numbers, and Sunday as 0 because Kubeflow refuses 7."""

    text: str

    @classmethod
    def parse(cls, text: str) -> Self:
        fields = _SHORTHANDS.get(text.strip().lower(), text.lower()).split()
        try:
            if len(fields) != 5:
                raise ValueError(
                    'it needs five fields (minute hour day month weekday) in quotes: "0 3 * * 1"'
                )
            *_, months, weekdays = (field.values(each) for field, each in zip(_FIELDS, fields, strict=True))
            days = fields[2], fields[4]
            if "*" not in days and "*" in "".join(days):
                raise ValueError(
                    "crons disagree on */N in one day field when the other is set: list the days"
                )
            for place, values in ((3, months), (4, sorted({day % 7 for day in weekdays}))):
                if fields[place] != "*":
                    fields[place] = ",".join(map(str, values))
            cron = cls(" ".join(fields))
            cron.next_times(datetime(2000, 1, 1), 1)
        except CroniterError:
            raise FacefitError(f"cannot use the cron expression {text!r}: that date never comes") from None
        except ValueError as error:
            raise FacefitError(f"cannot use the cron expression {text!r}: {error}") from None
        return cron

    @classmethod
    def from_kubeflow(cls, text: str) -> Self:
        return cls.parse(text.split(maxsplit=1)[-1])

    def for_kubeflow(self) -> str:
        return f"0 {self.text}"

    def next_times(self, after: datetime, count: int = 3) -> list[datetime]:
        """The next firings, read on the clock of `after`'s zone."""
        times = croniter(self.text, after)
        return [times.get_next(datetime) for _ in range(count)]

    def crontab_line(self, folder: Path, commands: Sequence[Sequence[str]], log: Path) -> str:
        """A line that runs `commands` in `folder`, each only if the one before it succeeded."""
        script = " && ".join(map(shlex.join, commands))
        line = f"cd {shlex.quote(str(folder))} && ({script}) >> {shlex.quote(str(log))} 2>&1"
        if "\n" in line or "\\%" in line:
            raise FacefitError("a crontab line cannot hold a line break, or a backslash before %")
        # cron ends the command at a bare %, even inside quotes.
        return f"{self.text} " + line.replace("%", "\\%")
