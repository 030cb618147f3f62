"""WFLW's lists: one face to a line, as 98 points, a box, six attributes and the photo's path."""

import re
from pathlib import Path

from facefit.data.readers.folder import Folder
from facefit.data.text import LabelError, number, read_lines

ATTRIBUTES = ("pose", "expression", "illumination", "make-up", "occlusion", "blur")
_FIELDS = 207


def claims(file: Path, head: str) -> bool:
    # The download also has list_98pt_test_*.txt: the test faces again, with no box or attributes.
    lines = (line.split(maxsplit=_FIELDS - 1) for line in head.splitlines())
    return "list_98pt_rect_attr" in file.name.lower() or any(
        len(fields) == _FIELDS and re.search(r"\.[a-zA-Z]{3,4}\s*$", fields[-1]) for fields in lines
    )


def read(folder: Folder, files: list[Path]) -> None:
    for file in files:
        with folder.reading(file):
            split = folder.split_of(file)
            for line, text in read_lines(file):
                with folder.reading(file, line) as source:
                    *fields, name = text.split(maxsplit=_FIELDS - 1)
                    if len(fields) + 1 != _FIELDS:
                        raise LabelError(f"a WFLW line has {_FIELDS} fields, and this has {len(fields) + 1}")
                    values = [number(field, f"field {i}") for i, field in enumerate(fields, 1)]
                    if not set(values[200:]) <= {0, 1}:
                        raise LabelError("fields 201 to 206 are the attributes, and must each be 0 or 1")
                    subsets = tuple(name for name, on in zip(ATTRIBUTES, values[200:], strict=True) if on)
                    photo = folder.photo(name, file)
                    folder.add(source, photo, values[:196], values[196:200], split=split, subsets=subsets)
