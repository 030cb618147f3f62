"""Label files as text, JSON, YAML and XML, within stated limits, with errors that name the line."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
import yaml

from facefit.errors import FacefitError

MAX_LABEL_BYTES = 512 << 20
MAX_SMALL_BYTES = 1 << 20  # a scheme, or one face
MAX_DEPTH = 64
MAX_COORDINATE = 1e7


class LabelError(FacefitError):
    """A fault in a label file. Raised with no path, it is the current file's."""

    def __init__(self, message: str, line: int | None = None, path: Path | None = None) -> None:
        super().__init__(f"{path}{f':{line}' if line else ''}: {message}" if path else message)
        self.message, self.line, self.path = message, line, path


def _read(path: Path, limit: int) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise LabelError(f"the file is over the limit of {limit >> 20} MiB", path=path)
        return path.read_bytes()
    except OSError as error:
        raise LabelError(f"cannot be read ({error.strerror})", path=path) from None


def read_text(path: Path, limit: int = MAX_LABEL_BYTES) -> str:
    try:
        return _read(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise LabelError("this is not UTF-8 text; save the file as UTF-8", line, path) from None


def read_lines(path: Path, limit: int = MAX_LABEL_BYTES) -> list[tuple[int, str]]:
    """The lines that are neither blank nor a # comment, stripped, each with its number."""
    lines = enumerate(map(str.strip, read_text(path, limit).splitlines()), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except RecursionError:
        raise LabelError("the JSON is nested too deeply", path=path) from None
    except ValueError as error:
        message = f"not valid JSON: {getattr(error, 'msg', error)}"
        raise LabelError(message, getattr(error, "lineno", None), path) from None


def read_yaml(path: Path) -> Any:
    text = read_text(path, MAX_SMALL_BYTES)
    try:
        depth = 0
        for event in yaml.parse(text):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            # Aliases of aliases unfold a few lines into billions of values.
            if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
                fault = (
                    f"nested over {MAX_DEPTH} deep" if depth > MAX_DEPTH else "uses an alias; write it out"
                )
                raise LabelError(
                    f"the YAML {fault}", event.start_mark.line + 1 if event.start_mark else 1, path
                )
        return yaml.safe_load(text)
    except LabelError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        message = f"not valid YAML: {getattr(error, 'problem', error)}"
        raise LabelError(message, mark.line + 1 if mark else None, path) from None


class Node(Element):
    line = 0


def read_xml(path: Path) -> Node:
    """The root element. Entities are refused, so nothing is fetched or unfolded."""
    builder, parser, depth = TreeBuilder(element_factory=Node), expat.ParserCreate(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise LabelError(f"the XML is nested over {MAX_DEPTH} deep", parser.CurrentLineNumber, path)
        node: Any = builder.start(tag, attributes)
        node.line = parser.CurrentLineNumber

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def entity(*_: object) -> None:
        raise LabelError("XML entities are not allowed in a label file", parser.CurrentLineNumber, path)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, entity
    try:
        parser.Parse(_read(path, MAX_LABEL_BYTES), True)
    except expat.ExpatError as error:
        raise LabelError(f"not valid XML: {expat.ErrorString(error.code)}", error.lineno, path) from None
    root: Any = builder.close()
    return root


def number(value: Any, what: str = "a coordinate") -> float:
    """A coordinate, from text or JSON. NaN passes: it marks a point that is not labelled."""
    try:
        if isinstance(value, bool) or (isinstance(value, str) and "_" in value):
            raise ValueError
        result = float(value.replace("−", "-") if isinstance(value, str) else value)
    except TypeError, ValueError, OverflowError:
        raise LabelError(f"{what} is {str(value)[:40]!r}, which is not a number") from None
    if abs(result) > MAX_COORDINATE:
        raise LabelError(f"{what} is {result:g}, far beyond any photo")
    return result


def numbers(values: Sequence[Any], what: str = "a coordinate") -> np.ndarray:
    return np.array([number(value, what) for value in values])


def line_of(element: Element) -> int:
    return element.line if isinstance(element, Node) else 0


def attributes(element: Element, *names: str) -> np.ndarray:
    """An XML element's numeric attributes."""
    try:
        return np.array([number(element.get(name, ""), f"{name} of <{element.tag}>") for name in names])
    except LabelError as error:
        raise LabelError(error.message, line_of(element)) from None
