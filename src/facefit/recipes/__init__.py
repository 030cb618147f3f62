"""Recipes: short YAML files that say which model to train, and how."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from facefit.errors import FacefitError
from facefit.recipes.schema import Recipe

__all__ = ["Recipe", "dump_recipe", "flatten", "load_recipe", "override", "parse_settings"]

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def load_recipe(name: str | Path) -> Recipe:
    """A built-in recipe by its name, or a recipe file."""
    path = BUILT_IN.get(str(name), Path(name))
    if not path.is_file():
        raise FacefitError(f"no recipe {str(name)!r}: give a YAML file or one of {', '.join(BUILT_IN)}")
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = yaml.safe_load(text)
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise FacefitError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict):
        raise FacefitError(f"{path}:1: a recipe is a mapping of settings")
    return _validated(document, {key: f"{path}:{line}: " for key, line in _lines(yaml.compose(text))})


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """`--set` arguments as a mapping from dotted keys to values."""
    parsed = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise FacefitError(f"--set {setting}: write KEY=VALUE, such as train.steps=2000")
        try:
            parsed[key.strip()] = yaml.safe_load(value)
        except yaml.YAMLError as error:
            raise FacefitError(f"--set {setting}: the value is not valid YAML") from error
    return parsed


def override(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """The recipe with these settings changed. Keys are dotted, nested, or both."""
    document = recipe.model_dump(mode="json")
    known = flatten(document)
    for key, value in flatten(settings).items():
        if key not in known:
            raise FacefitError(_unknown(key))
        *parents, leaf = key.split(".")
        section = document
        for parent in parents:
            section = section[parent]
        section[leaf] = value
    return _validated(document, {})


def flatten(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in document.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def dump_recipe(recipe: Recipe) -> str:
    return yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False)


def _validated(document: dict[str, Any], places: dict[str, str]) -> Recipe:
    try:
        return Recipe.model_validate(document)
    except ValidationError as error:
        known = flatten(Recipe().model_dump())
        problems: dict[str, str] = {}
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            # A union or a list adds its own parts to the location.
            key = next((name for name in known if key.startswith(f"{name}.")), key)
            wrong = f"{key}: {problem['msg'].lower().removeprefix('value error, ')}, not {problem['input']!r}"
            message = _unknown(key) if problem["type"] == "extra_forbidden" else wrong
            problems.setdefault(key, places.get(key, "") + message)
        raise FacefitError("\n".join(problems.values())) from error


def _unknown(key: str) -> str:
    known = flatten(Recipe().model_dump())
    close = [name for name in known if key in name.split(".")][:3] or difflib.get_close_matches(key, known, 2)
    hint = f"did you mean {' or '.join(close)}?" if close else "docs/recipes.md lists them"
    return f"{key} is not a recipe setting; {hint}"


def _lines(node: yaml.Node | None, prefix: str = "") -> Iterator[tuple[str, int]]:
    if isinstance(node, yaml.MappingNode) and prefix.count(".") < 3:
        for key, value in node.value:
            yield f"{prefix}{key.value}", key.start_mark.line + 1
            yield from _lines(value, f"{prefix}{key.value}.")
