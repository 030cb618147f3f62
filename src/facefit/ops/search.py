"""The search space of a study: which recipe settings vary, and over what."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict

from facefit.errors import FacefitError
from facefit.recipes import Recipe, flatten, override

# PLA's α, θ and λ, and AWMOP's α, each from well below to well above its published value.
DEFAULTS = {
    "priors": {
        "priors.nearest_boost": "1..8:log",
        "priors.theta": "0..4",
        "priors.reg_weight": "0.25..16:log",
    },
    "hybrid": {"hybrid.offset_weight": "0.01..1:log"},
}
_UNSEARCHABLE = {
    r"seed|format": "it is not a hyperparameter",
    r"train\.(\w+[._])?steps": "every trial has the same length, which --trial-steps sets",
    r"crop\.looks|export\..*": "it acts only on the exported model: compare with `facefit run --experiment`",
}
_FORMS = "write LOW..HIGH, LOW..HIGH:log, LOW..HIGH:STEP, or two or more choices such as adam,muon"


class Range(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = None

    @property
    def size(self) -> float:
        return round((self.high - self.low) / self.step) + 1 if self.step else math.inf

    def __str__(self) -> str:
        spacing = ":log" if self.log else f":{self.step:g}" if self.step not in (None, 1) else ""
        return f"{self.low:g}..{self.high:g}{spacing}"


Space = dict[str, Range | list[Any]]


def search_space(recipe: Recipe, file: Path | None, searches: Iterable[str], only: bool = False) -> Space:
    """The head's own settings (unless `only`), then the file's, then the command line's. The last wins."""
    entries: list[tuple[str, str, Any]] = [] if only else [("", *e) for e in DEFAULTS[recipe.head].items()]
    entries += _read(file) if file else []
    for search in searches:
        key, equals, values = search.partition("=")
        if not equals:
            raise FacefitError(f"--search {search}: write KEY=VALUES, such as train.joint.lr=1e-4..1e-2:log")
        entries.append((f"--search {search}", key.strip(), values))
    if not entries:
        raise FacefitError("--only leaves nothing to search: add --search KEY=VALUES or --space FILE")
    space: Space = {}
    for place, key, values in entries:
        try:
            space[key] = _dimension(recipe, key, values)
        except FacefitError as error:
            raise FacefitError(f"{place}: {error}") from None
    return dict(sorted(space.items()))


def space_size(space: Space) -> float:
    return math.prod(len(each) if isinstance(each, list) else each.size for each in space.values())


def describe(settings: dict[str, Any]) -> str:
    """Values or dimensions, in the form that --set and --search take."""
    return " ".join(f"{key}={show(value)}" for key, value in settings.items())


def show(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, list):
        return f"[{','.join(map(show, value))}]"
    return str(value) if isinstance(value, str | Range) else json.dumps(value)


def _read(file: Path) -> Iterator[tuple[str, str, Any]]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        document = yaml.safe_load(text)
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise FacefitError(f"{file}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(document, dict) or not document:
        raise FacefitError(f"{file}:1: a search space is a mapping, with lines such as `priors.theta: 0..4`")
    root: Any = yaml.compose(text)
    lines = {key.value: key.start_mark.line + 1 for key, _ in root.value}
    for section, content in document.items():
        for key, values in flatten({section: content}).items():
            yield f"{file}:{lines.get(section, 1)}", key, values


def _dimension(recipe: Recipe, key: str, values: Any) -> Range | list[Any]:
    for pattern, reason in _UNSEARCHABLE.items():
        if re.fullmatch(pattern, key):
            raise FacefitError(f"{key} cannot be searched: {reason}")

    def checked(value: Any) -> Any:
        """The value as the recipe holds it, which also tells whole numbers from real ones."""
        return flatten(override(recipe, {key: value}).model_dump(mode="json"))[key]

    if isinstance(values, str) and (
        found := re.fullmatch(r"([^,:]+?)\.\.([^,:]+)(?::(.+))?", values.strip())
    ):
        return _range(checked(found[1]), checked(found[2]), (found[3] or "").strip())
    if isinstance(values, str):
        try:
            values = yaml.safe_load(f"[{values}]")
        except yaml.YAMLError:
            raise FacefitError(_FORMS) from None
        values = values[0] if len(values) == 1 else values
    if not isinstance(values, list) or any(isinstance(value, dict) for value in values):
        raise FacefitError(_FORMS)
    # In one order, so that the same choices written another way continue the same study.
    choices = sorted({json.dumps(checked(value)) for value in values})
    if len(choices) < 2:
        raise FacefitError(_FORMS)
    return [json.loads(choice) for choice in choices]


def _range(low: Any, high: Any, spacing: str) -> Range:
    if not {type(low), type(high)} <= {int, float}:
        raise FacefitError("this setting is not a number: list its choices, with commas")
    if low >= high:
        raise FacefitError("a range goes from its low end to its high end")
    step: float | None = 1 if isinstance(low, int) else None
    if spacing == "log" and low <= 0:
        raise FacefitError("a logarithmic range must start above 0")
    if spacing not in ("", "log"):
        try:
            step = type(low)(spacing)
            count = (high - low) / step
        except ValueError, ZeroDivisionError:
            raise FacefitError(_FORMS) from None
        if not (count > 0 and math.isclose(count, round(count))):
            raise FacefitError(f"steps of {spacing} do not lead from {low:g} to {high:g}")
    return Range(low=low, high=high, log=spacing == "log", step=step)
