"""A scheme says what a dataset's points are: how many, which mirror which, and which measure the face."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)

from facefit.data.sample import MAX_POINTS, MIN_POINTS
from facefit.data.shapes import align, as_complex, normalise
from facefit.data.text import read_yaml
from facefit.errors import FacefitError

_FOLDER = Path(__file__).with_name("schemes")
BUILT_IN = tuple(sorted(path.stem for path in _FOLDER.glob("*.yaml")))

# The names that `Scheme.pose` may use, each with its rough place on a frontal face: x in outer-eye
# distances from the midline, y down from the eyes. Left and right are as seen in the picture.
_SIDES = {
    "eye_outer": (0.5, 0.0),
    "eye_inner": (0.2, 0.0),
    "eye_centre": (0.35, 0.0),
    "brow_outer": (0.63, -0.15),
    "brow_inner": (0.13, -0.2),
    "nose_wing": (0.16, 0.48),
    "mouth": (0.3, 0.75),
    "jaw_top": (0.8, 0.05),
}
_MIDLINE = {"nose_bridge": 0.0, "nose_tip": 0.4, "nose_base": 0.52, "upper_lip": 0.68, "chin": 1.25}
NAMED_POINTS = {
    **{f"left_{name}": complex(-x, y) for name, (x, y) in _SIDES.items()},
    **{f"right_{name}": complex(x, y) for name, (x, y) in _SIDES.items()},
    **{name: complex(0, y) for name, y in _MIDLINE.items()},
}

Indices = Annotated[list[StrictInt], Field(min_length=1)]


class Scheme(BaseModel):
    """Indices are 0-based. Each end of a normalising distance is the mean of a list of points."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    points: Annotated[StrictInt, Field(ge=MIN_POINTS, le=MAX_POINTS)]
    mirror: list[tuple[StrictInt, StrictInt]] | None = None  # None: faces are never flipped
    interocular: tuple[Indices, Indices] | None = None
    interpupil: tuple[Indices, Indices] | None = None
    parts: dict[str, Indices] = {}
    pose: dict[str, StrictInt] = {}
    # The data's mean shape, which tells two schemes of one size apart. None: a point that no face labels.
    shape: list[tuple[float, float] | None] | None = Field(default=None, repr=False)

    @field_validator("interocular", "interpupil", mode="before")
    @classmethod
    def _allow_single_points(cls, ends: Any) -> Any:
        if isinstance(ends, list | tuple):
            return [[end] if isinstance(end, int) else end for end in ends]
        return ends

    @model_validator(mode="after")
    def _check_indices(self) -> Self:
        paired = [index for left, right in self.mirror or [] for index in {left, right}]
        used = {"mirror": paired, "pose": list(self.pose.values())}
        used |= {f"parts.{name}": indices for name, indices in self.parts.items()}
        for key, ends in (("interocular", self.interocular), ("interpupil", self.interpupil)):
            if ends and set(ends[0]) == set(ends[1]):
                raise ValueError(f"{key} needs two different ends")
            used[key] = ends[0] + ends[1] if ends else []
        for key, indices in used.items():
            if outside := [index for index in indices if not 0 <= index < self.points]:
                raise ValueError(
                    f"{key} names point {outside[0]}, but points run from 0 to {self.points - 1}"
                )
        if len(set(paired)) < len(paired):
            raise ValueError(f"mirror puts point {max(paired, key=paired.count)} in more than one pair")
        if unknown := sorted(self.pose.keys() - NAMED_POINTS.keys()):
            raise ValueError(f"pose has no point called {unknown[0]!r}; it knows {', '.join(NAMED_POINTS)}")
        if self.shape is not None and len(self.shape) != self.points:
            raise ValueError(f"shape has {len(self.shape)} points, not {self.points}")
        return self

    def flip_order(self) -> list[int] | None:
        """`points[order]` relabels a mirrored face. None when flipping is off."""
        if self.mirror is None:
            return None
        order = list(range(self.points))
        for left, right in self.mirror:
            order[left], order[right] = right, left
        return order

    def named_shape(self) -> np.ndarray:
        """Where the points named in `pose` are on an upright frontal face; NaN for the others."""
        shape = np.full(self.points, np.nan, dtype=complex)
        shape[list(self.pose.values())] = [NAMED_POINTS[name] for name in self.pose]
        return normalise(shape)

    def compatible(self, other: Scheme) -> bool:
        """Whether both describe the same points in the same order, as far as can be told."""
        if self.points != other.points:
            return False
        orders = self.flip_order(), other.flip_order()
        same_pairs = None in orders or orders[0] == orders[1]
        if self.shape is None or other.shape is None:
            return same_pairs
        ours, theirs = (
            as_complex(np.array([point or (np.nan, np.nan) for point in shape]))
            for shape in (self.shape, other.shape)
        )
        moved, turn = align(ours, theirs)
        # Inferred pairs can differ between points that nearly coincide, but then the shapes agree closely.
        return bool(abs(turn) < 60 and not (np.abs(moved - theirs) > (0.45 if same_pairs else 0.15)).any())


def load_scheme(name_or_file: str | Path, points: int | None = None) -> Scheme:
    """A built-in scheme by name, or a YAML file. `points` is the count to use where the file gives none."""
    name = str(name_or_file).lower()
    path = _FOLDER / f"{name}.yaml" if name in BUILT_IN else Path(name_or_file)
    if not path.is_file():
        raise FacefitError(f"{path} is neither a scheme file nor a built-in scheme ({', '.join(BUILT_IN)})")
    document = read_yaml(path)
    if not isinstance(document, dict):
        raise FacefitError(f"{path}: a scheme file holds keys such as points, mirror, interocular and parts")
    try:
        return Scheme.model_validate(
            {"name": path.stem, **({"points": points} if points else {}), **document}
        )
    except ValidationError as error:
        faults = [
            ": ".join(
                filter(None, [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")])
            )
            for fault in error.errors()[:5]
        ]
        raise FacefitError(f"{path}: {'; '.join(faults)}") from None
