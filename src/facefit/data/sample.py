"""What every reader gives: labelled faces, and the problems met on the way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from facefit.errors import FacefitError
from facefit.inference.images import decode_image, read_bytes

MIN_POINTS = 4
MAX_POINTS = 2000


@dataclass(frozen=True, eq=False, slots=True)
class Sample:
    """One face. Coordinates are 0-based pixels of the photo as displayed, with centres at whole numbers."""

    image: Path | None  # None where the label file holds the pixels
    points: np.ndarray  # (N, 2); NaN, NaN where a point is not labelled
    box: np.ndarray | None = None  # x1, y1, x2, y2
    split: str | None = None  # "train", "val" or "test", where the dataset says
    subsets: tuple[str, ...] = ()
    group: str | None = None  # faces that must share a split: a person, a video
    name: str = ""  # the photo's path within the dataset
    source: str = ""  # where the label is, as "file:line"
    size: tuple[int, int] | None = None  # the photo's width and height, where the labels state them
    embedded: Callable[[], bytes] | None = field(default=None, repr=False)

    def encoded(self) -> bytes:
        """The photo's file, as bytes."""
        if self.embedded is not None:
            return self.embedded()
        if self.image is None:
            raise ValueError("no such photo")
        return read_bytes(self.image)

    def load(self) -> np.ndarray:
        """The photo as displayed: uint8 (H, W, 3) RGB."""
        try:
            return decode_image(self.encoded())
        except ValueError as error:
            raise FacefitError(f"{self.source}: {self.name}: {error}") from None


@dataclass(frozen=True)
class Problem:
    """An error stops a run. A warning is reported, and the run goes on."""

    source: str
    kind: str
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"{self.source}: {self.message}" if self.source else self.message


def refuse_errors(problems: Iterable[Problem], dataset: Path, shown: int = 10) -> None:
    """Raise one error that lists the first few errors among `problems`, if there are any."""
    errors = [str(problem) for problem in problems if problem.severity == "error"]
    if len(errors) > shown:
        errors[shown:] = [f"and {len(errors) - shown} more: `facefit data check` lists them all"]
    if errors:
        raise FacefitError("\n  ".join([f"{dataset} cannot be used as it is:", *errors]))
