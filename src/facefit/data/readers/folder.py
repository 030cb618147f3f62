"""A dataset's folder: its files, which photo a label means, and what its names say about splits."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from facefit.data.sample import MAX_POINTS, Problem, Sample
from facefit.data.text import LabelError, number
from facefit.inference.images import SUFFIXES

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_SPLIT_FOLDER = re.compile(rf"({'|'.join(SPLITS)})[-_ ]?(?:set|data|images|labels|\d*)")
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


def fold(text: str) -> str:
    """A name as file systems that ignore case and the form of accents see it."""
    return unicodedata.normalize("NFC", text).casefold()


def natural(text: str) -> list[str | int]:
    """A sort key under which 2 comes before 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d{1,18})", text))]


def folder_split(name: str) -> str | None:
    """The split that the folders of a path name, such as `trainset/` or `val2017/`."""
    matches = (_SPLIT_FOLDER.fullmatch(part) for part in reversed(name.lower().split("/")[:-1]))
    return next((SPLITS[match[1]] for match in matches if match), None)


class Folder:
    """The files under `root`, and the faces and problems that the readers have found in them."""

    def __init__(self, root: Path, only: Path | None = None) -> None:
        self.root = root
        self.only = only  # the one label file to read, where the user named one
        self.format = ""
        self.samples: list[Sample] = []
        self.problems: list[Problem] = []
        self.mirror: list[tuple[int, int]] | None = None  # pairs that the labels state
        self.files = sorted(_walk(root), key=lambda path: natural(str(path)))
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_stem: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        self.photos = [path for path in self.files if path.suffix.lower() in SUFFIXES]
        for path in self.photos:
            self._by_name[fold(path.name)].append(path)
            self._by_stem[path.parent, fold(path.stem)].append(path)
        self._photo_splits = {folder_split(self.name(path)) for path in self.photos}

    def name(self, path: Path) -> str:
        """A path as it is shown and stored: relative to the dataset, and valid text."""
        text = str(path).removeprefix(os.path.join(self.root, ""))  # noqa: PTH118
        return text.replace(os.sep, "/").encode(errors="replace").decode()

    def source(self, file: Path, line: int | str | None = None) -> str:
        return f"{self.name(file)}:{line}" if line else self.name(file)

    def split_of(self, file: Path) -> str | None:
        """The split of a file that lists many faces: a word in its name, else its folder."""
        words = {SPLITS.get(word) for word in re.findall(r"[a-z]+?(?=set|[^a-z]|$)", file.stem.lower())}
        words.discard(None)
        return words.pop() if len(words) == 1 else folder_split(self.name(file))

    def warn(self, source: str, kind: str, message: str) -> None:
        self.problems.append(Problem(source, kind, message, "warning"))

    @contextmanager
    def reading(self, file: Path, line: int | str | None = None) -> Iterator[str]:
        """Record a fault in this part of a file and carry on, so that one pass finds them all."""
        try:
            yield self.source(file, line)
        except LabelError as error:
            source = self.source(error.path or file, error.line or line)
            self.problems.append(Problem(source, "bad-label", error.message))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            # A document that parses, but does not have its format's structure.
            fault = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
            message = f"not laid out as {self.format} should be: {fault}"
            self.problems.append(Problem(self.source(file, line), "bad-label", message))

    def add(
        self,
        source: str,
        image: Path | None,
        points: Sequence[Any] | np.ndarray,
        box: Sequence[float] | np.ndarray | None = None,
        size: Sequence[Any] = (),
        **fields: Any,
    ) -> None:
        """Record one face. Half a point is a fault; a face with no points at all is passed over."""
        array = np.array(points, dtype=float).reshape(-1, 2)
        if len(array) > MAX_POINTS:
            raise LabelError(f"{len(array)} points is over the limit of {MAX_POINTS}")
        unlabelled = np.isnan(array)
        if (halves := np.flatnonzero(unlabelled[:, 0] != unlabelled[:, 1])).size:
            raise LabelError(f"point {halves[0]} has only one of its x and y")
        if unlabelled.all():
            self.warn(source, "unlabelled", "no point is labelled, so the face is passed over")
            return
        if image is not None:
            fields["name"] = self.name(image)
        fields["split"] = fields.get("split") or folder_split(fields["name"])
        corners = None if box is None else np.array(box, dtype=float).reshape(4)
        if corners is not None and np.isnan(corners).any():
            raise LabelError("the box lacks some of its four numbers")
        stated = [number(value or 0, "the photo's size") for value in size]
        if stated and all(value > 0 for value in stated):  # tools write 0 for a size they do not know
            fields["size"] = round(stated[0]), round(stated[1])
        self.samples.append(Sample(image, array, corners, source=source, **fields))

    def photo_called(self, folder: Path, stem: str) -> Path | None:
        """The photo in `folder` with this name and any suffix."""
        found = self._by_stem.get((folder, fold(stem)), [])
        return self._only([path for path in found if path.stem == stem] or found, stem)

    def photo_in_twin(self, file: Path) -> Path | None:
        """The photo for `labels/a/NAME.txt` in a parallel folder: `images/a/NAME.jpg`."""
        parts = file.parent.relative_to(self.root).parts
        for at in reversed(range(len(parts))):
            for twin in ("images", "Images", "photos", "imgs", "img"):
                parent = self.root.joinpath(*parts[:at], twin, *parts[at + 1 :])
                if folder_split(parts[at] + "/") is None and (photo := self.photo_called(parent, file.stem)):
                    return photo
        return None

    def photo(self, reference: str, file: Path) -> Path:
        """The photo that a label file names. It may be missing, or outside the dataset: the check says so.

        Tools write paths from the label file, from the dataset, from a folder of photos, or as they were
        on another machine. A path that leads nowhere is matched by its ending, if only one photo fits.
        """
        if _URL.match(reference):
            raise LabelError(
                f"{reference[:200]} is a URL, and facefit fetches nothing; put the photo in the dataset"
            )
        if not reference or "\0" in reference or len(reference) > 4096:
            raise LabelError("the photo's name is empty, or is no file name")
        reference = reference.replace("\\", "/")
        literal = [Path(os.path.normpath(base / reference)) for base in (file.parent, self.root)]
        for path in literal:
            if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
                return path
        wanted = "/" + "/".join(part for part in fold(reference).split("/") if part not in ("", ".", ".."))
        names = {
            path: "/" + fold(self.name(path)) for path in self._by_name.get(wanted.rpartition("/")[2], [])
        }
        found = [path for path, name in names.items() if name.endswith(wanted) or wanted.endswith(name)]
        if (split := self.split_of(file)) and split in self._photo_splits:
            found = [path for path in found if folder_split(self.name(path)) in (split, None)]
        nearby = [path for path in found if path.is_relative_to(file.parent)]
        return self._only(nearby or found, reference) or literal[0]

    def _only(self, found: list[Path], reference: str) -> Path | None:
        if len(found) > 1:
            raise LabelError(f"{reference} could be {' or '.join(map(self.name, found[:3]))}; keep only one")
        return found[0] if found else None


def in_order(names: Iterable[str]) -> list[str]:
    """The order of named points where the format gives none: by name, with numbers as numbers."""
    return sorted(names, key=lambda name: (natural(name), name))


def face_class(classes: dict[str, str]) -> str:
    """Of the classes that have points, by id and name: the only one, or the only one called a face."""
    faces = [key for key, name in classes.items() if len(classes) == 1 or "face" in name.lower()]
    if classes and len(faces) != 1:
        listed = ", ".join(sorted(classes.values())[:8])
        raise LabelError(f"several classes have points ({listed}); call exactly one of them `face`")
    return faces[0] if faces else ""


def _walk(root: Path) -> Iterator[Path]:
    seen = set()
    for folder, children, files in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen or real in root.parents:  # a link back to where we have been
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(name for name in children if name[0] != "." and name != "__MACOSX")
        paths = (Path(folder, name) for name in files if not name.startswith((".", "~$")))
        yield from (path for path in paths if path.is_file())
