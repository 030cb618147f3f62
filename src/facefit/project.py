"""A project is a folder: an optional `facefit.yaml`, a `data.dvc`, and facefit's own state in `.facefit/`."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from facefit.data.dvcfile import DvcFile
from facefit.errors import FacefitError
from facefit.ops.cluster_settings import ClusterSettings
from facefit.ops.gate import GateSettings
from facefit.stored import parse_document, write_document, write_text

DEMO = "demo"
STATE = ".facefit"
SETTINGS_FILE = "facefit.yaml"
# A name goes into file names, model URIs and MLflow's filter strings, so it holds nothing that needs quoting.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"


def check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise FacefitError(
            f"{name!r} cannot be a model's name: use up to 63 letters, digits, '.', '_' and '-', "
            "starting with a letter or a digit"
        )
    return name


class Settings(BaseModel):
    """What does not change between runs."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    name: Annotated[str, Field(pattern=NAME_PATTERN)] | None = None
    recipe: str | None = None
    set: dict[str, Any] = {}
    scheme: str | None = None
    gate: GateSettings = GateSettings()
    remote: str | None = None
    gpus: int = Field(default=0, ge=0)
    cluster: ClusterSettings = ClusterSettings()

    @classmethod
    def read(cls, file: Path) -> Settings:
        try:
            text = file.read_text(encoding="utf-8-sig")
            return cls.model_validate(yaml.safe_load(text) or {})
        except UnicodeDecodeError:
            raise FacefitError(f"{file}: save this file as UTF-8") from None
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            place = f"{file}:{mark.line + 1}" if mark else file
            raise FacefitError(f"{place}: not valid YAML: {getattr(error, 'problem', error)}") from None
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                key = ".".join(map(str, problem["loc"])) or "the whole file"
                cause = "no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
                problems.append(f"{file}:{_line_of(text, problem['loc'])}: {key}: {cause}")
            raise FacefitError("\n".join(problems)) from None


def _line_of(text: str, keys: tuple[int | str, ...]) -> int:
    node, line = yaml.compose(text, yaml.SafeLoader), 0
    for wanted in keys:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if key.value == wanted:
                node, line = value, key.start_mark.line
    return line + 1


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings = field(default_factory=Settings)

    @classmethod
    def open(cls, root: str | Path = ".") -> Project:
        folder = Path(root).resolve()
        file = folder / SETTINGS_FILE
        return cls(folder, Settings.read(file) if file.exists() else Settings())

    @property
    def state(self) -> Path:
        """The folder for everything that facefit keeps. Asking for it makes it."""
        folder = self.root.absolute() / STATE
        if not (folder / ".gitignore").exists():
            write_text(folder / ".gitignore", "*\n")
        return folder

    @property
    def own_name(self) -> str | None:
        """The name that commands use without --name. The demo's never becomes it."""
        if self.settings.name:
            return self.settings.name
        if (tracked := DvcFile(self.root).read()) and tracked.name != DEMO:
            return tracked.name
        record = self.root / STATE / "project.json"
        return parse_document(record.read_bytes(), record)["name"] if record.exists() else None

    def name(self, given: str | None = None) -> str:
        name = self.own_name if given is None else given
        if name is None:
            raise FacefitError(
                "this project has no data of its own yet: add some with `facefit data add PATH`, "
                f"or choose a model with --name (the demo's is {DEMO!r})"
            )
        return check_name(name)

    def name_for(self, dataset: Path, given: str | None = None) -> str:
        """The name that `dataset` goes under: the one given, else the project's, else its folder's."""
        if given is not None or self.own_name:
            return self.name(given)
        folder = dataset.resolve() if dataset.is_dir() else dataset.resolve().parent
        plain = unicodedata.normalize("NFKD", folder.name).encode("ascii", "ignore").decode().lower()
        name = "-".join(re.findall(r"[a-z0-9_]+", plain)).lstrip("_-")[:63] or "faces"
        return f"{DEMO}-faces" if name == DEMO else name

    def adopt(self, name: str) -> None:
        """Record the first dataset's name as the project's."""
        if name != DEMO and self.own_name is None:
            write_document(self.state / "project.json", {"name": name})
