"""CSV as spreadsheets save it: any delimiter, decimal commas, empty rows, a title above the header."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from facefit.data.text import LabelError, number, read_text

HeaderTest = Callable[[list[str]], bool]

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_EMPTY = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-"})
_SPACES = re.compile(r"(?<=\d)[\s'’](?=\d{3})")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d?([.,])\d{3}")  # 1,234: a decimal, or a thousand pixels and more
_DECIMAL = re.compile(r"[-+]?(?:\d{1,3}[.,](?=\d{3}[.,]))?\d*([.,])\d+")
_GROUPED = re.compile(r"[-+]?\d{1,3}(?:,\d{3}\.|\.\d{3},)\d+")


def column_name(cell: str) -> str:
    """A heading in lower case, with underscores between its words: `Left Eye.X` is `left_eye_x`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"[(\[](px|pixels?)[)\]]", "", cell.casefold())))


class Table:
    """`columns` are the headings, through `column_name`. Iterating gives each `Row` that is not empty."""

    def __init__(self, path: Path, text: str, delimiter: str, line: int, columns: list[str]) -> None:
        self.path, self.line, self.columns = path, line, columns
        self._text, self._delimiter = text, delimiter
        self.places = {name: place for place, name in enumerate(columns) if name}
        if twice := [name for place, name in enumerate(columns) if name and self.places[name] != place]:
            raise LabelError(f"two columns are called {twice[0]!r}; rename one", line, path)

    def __iter__(self) -> Iterator[Row]:
        first = min(self.places.values())
        for line, cells in _records(self._text, self._delimiter, self.path):
            comment = cells[0].startswith("#") and not any(cells[1:])
            # Files joined end to end repeat their header.
            heading = len(cells) > first and column_name(cells[first]) == self.columns[first]
            if line > self.line and not comment and not (heading and _names(cells) == self.columns):
                yield Row(self, line, cells)

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the file's unmistakable numbers use, if they agree."""
        marks = {
            match[1]
            for row in islice(self, 1000)
            for cell in row.cells
            if (match := _DECIMAL.fullmatch(cell)) and not _EITHER_WAY.fullmatch(cell)
        }
        if not marks and self._delimiter == "," and '"' not in self._text:
            return "."
        return marks.pop() if len(marks) == 1 else None


@dataclass(frozen=True)
class Row:
    """One record. Its faults are raised as `LabelError`, a `FacefitError` that names the file and line."""

    table: Table
    line: int
    cells: list[str]

    def text(self, column: str | None) -> str:
        """The cell, without the spaces around it. Empty for a column that the table lacks."""
        place, width = self.table.places.get(column or ""), len(self.table.columns)
        if place is None:
            return ""
        if place >= len(self.cells) or any(self.cells[width:]):
            hint = (
                ": is there a comma, or a decimal comma, outside quotes?" if len(self.cells) > width else ""
            )
            raise self.error(f"the row has {len(self.cells)} cells, but the header has {width}{hint}")
        return self.cells[place]

    def number(self, column: str) -> float:
        """The cell as a number of pixels. NaN where it is empty."""
        cell = self.text(column)
        if cell.lower() in _EMPTY:
            return math.nan
        plain = _SPACES.sub("", cell).replace("−", "-")
        if match := _EITHER_WAY.fullmatch(plain):
            if self.table.decimal_mark is None:
                raise self.error(
                    f"{column} is {cell!r}, which could be a decimal or a number in the thousands; "
                    "save the numbers with no thousands separator and two decimals"
                )
            plain = plain if match[1] == self.table.decimal_mark else plain.replace(match[1], "")
        elif _GROUPED.fullmatch(plain):
            plain = re.sub("[.,]", "", plain, count=1)
        try:
            return number(plain.replace(",", ".") if plain.count(",") == 1 else plain, column)
        except LabelError as error:
            raise self.error(error.message) from None

    def error(self, message: str) -> LabelError:
        return LabelError(message, self.line, self.table.path)


def read_table(path: Path, header: Sequence[str] | HeaderTest) -> Table:
    """Open a CSV file. `header` is the columns that it must have, or a test that a row is its header."""
    text = read_text(path)
    if found := find_header(text, header if callable(header) else lambda names: set(header) <= set(names)):
        return Table(path, text, *found)
    wanted = "that names its columns" if callable(header) else f"with the columns {', '.join(header)}"
    raise LabelError(f"no header row {wanted}", 1, path)


def find_header(text: str, is_header: HeaderTest) -> tuple[str, int, list[str]] | None:
    """The delimiter, line and column names of the first row that passes the test."""
    for line, content in enumerate(islice(io.StringIO(text, newline=""), _TITLE_LINES), 1):
        for delimiter in sorted(_DELIMITERS, key=content.count, reverse=True):
            try:
                names = _names(next(csv.reader([content], delimiter=delimiter, skipinitialspace=True), []))
            except csv.Error:
                continue
            if is_header(names):
                return delimiter, line, names
    return None


def _names(cells: list[str]) -> list[str]:
    names = [column_name(cell) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _records(text: str, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise LabelError(f"not valid CSV ({error}): is a quote left open?", line, path) from None
