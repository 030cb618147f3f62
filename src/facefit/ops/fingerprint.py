"""One fingerprint for a whole run, and for each step a key made of the parts that it reads."""

import hashlib
import json
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from facefit.recipes.schema import STAGES, Recipe


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


@cache
def code_version() -> str:
    """A hash of facefit's own files, the same from a checkout, a wheel and an image."""
    root = Path(str(files("facefit")))
    sources = {}
    # A checkout keeps these two folders beside src/, and an installed package inside itself.
    for name in ("", "components", "pipelines"):
        folder = root / name if (root / name).is_dir() else root.parents[1] / name
        for path in folder.rglob("*"):
            if path.suffix in (".py", ".yaml", ".html") and not path.name.startswith("."):
                sources[Path(name, path.relative_to(folder)).as_posix()] = path.read_text(encoding="utf-8")
    return digest(sources)[:12]


def fingerprint_parts(
    data: str, scheme: Any, recipe: Recipe, start: str | None, smoke: bool
) -> dict[str, str]:
    return {
        "data": data,
        "scheme": digest(scheme),
        "recipe": digest(recipe.model_dump(mode="json", exclude={"seed"})),
        "seed": str(recipe.seed),
        "start": start or "none",
        "smoke": str(smoke).lower(),
        "code": code_version(),
    }


def step_keys(recipe: Recipe, parts: dict[str, str], split: str) -> dict[str, str]:
    """The store's entry for each step that runs. Each key includes the one before it.

    Settings are excluded by name, so that one added later counts for every step unless it is listed here.
    """
    keys: dict[str, str] = {}

    def add(step: str, *reads: Any) -> None:
        keys[step] = f"{step}-{digest([list(keys.values()), *reads])}"

    def settings(**choice: Any) -> dict[str, Any]:
        return recipe.model_dump(mode="json", **choice)

    add(
        "crops",
        parts["data"],
        parts["scheme"],
        parts["code"],
        settings(include={"crop"}, exclude={"crop": {"looks"}}),
    )
    add("priors", recipe.seed, recipe.priors.k, settings(include={"augment"}))
    for stage in STAGES:
        if recipe.train.stage(stage).steps:
            # The schedule's totals have already been turned into each stage's own steps.
            others = {"steps", "min_steps", "max_steps", *STAGES} - {stage}
            unread = {
                "export": True,
                "crop": {"looks"},
                "train": others,
                "offsets": stage == "backbone" or set(),
            }
            add(stage, settings(exclude=unread), parts["start"], bool(recipe.train.offsets.steps))
    add("export", parts["recipe"])
    add("evaluate", split, parts["smoke"])
    return keys
