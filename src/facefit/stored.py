"""Small records on disk or on a server: written whole or not at all, and marked with a format number."""

import json
import uuid
from pathlib import Path
from typing import Any

from facefit.errors import FacefitError

FORMAT = 1


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one step, so that no reader sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def dump_document(content: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **content}, allow_nan=False)


def write_document(path: Path, content: dict[str, Any]) -> None:
    write_text(path, dump_document(content) + "\n")


def parse_document(text: str | bytes, origin: object) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except ValueError as error:
        raise FacefitError(f"{origin} is damaged: {error}") from None
    return check_format(document, origin)


def check_format(document: Any, origin: object) -> dict[str, Any]:
    """Return the document's content, without its format number."""
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise FacefitError(f"{origin} is damaged: it has no format number")
    if document["format"] > FORMAT:
        raise FacefitError(f"{origin} was written by a newer facefit (format {document['format']}): upgrade")
    return {key: value for key, value in document.items() if key != "format"}
