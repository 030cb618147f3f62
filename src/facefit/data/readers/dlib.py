"""dlib's imglab XML: images hold boxes, and boxes hold named parts."""

from pathlib import Path

import numpy as np

from facefit.data.readers.folder import Folder
from facefit.data.readers.named import Draft, Mark, add_drafts, by_name
from facefit.data.text import attributes, line_of, read_xml

_ABSENT = "2147483647"  # dlib's OBJECT_PART_NOT_PRESENT


def claims(file: Path, head: str) -> bool:
    return "<dataset" in head and "<part" in head


def read(folder: Folder, files: list[Path]) -> None:
    drafts = []
    for file in files:
        with folder.reading(file):
            split = folder.split_of(file)
            for image in read_xml(file).iter("image"):
                for box in image.findall("box"):
                    with folder.reading(file, line_of(box)) as source:
                        if box.get("ignore", "0").lower() in ("1", "true"):
                            continue
                        marks = [
                            Mark(part.attrib["name"], attributes(part, "x", "y")[None], None, line_of(part))
                            for part in box.findall("part")
                            if part.get("x") != _ABSENT
                        ]
                        if not marks:
                            folder.warn(source, "unlabelled", "the box has no parts, so it is passed over")
                            continue
                        draft = Draft(file, line_of(box), by_name(marks))
                        if box.attrib.keys() & {"left", "top", "width", "height"}:
                            corner, size = attributes(box, "left", "top"), attributes(box, "width", "height")
                            # dlib's width counts pixels, the first and the last included.
                            draft.box = np.concatenate([corner, corner + size - 1])
                        draft.fields = {
                            "image": folder.photo(image.attrib["file"], file),
                            "split": split,
                            "size": [image.get("width"), image.get("height")],
                        }
                        drafts.append(draft)
    add_drafts(folder, drafts)
