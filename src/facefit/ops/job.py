"""What a user asked for, and the plan that the first step makes of it. Both travel between steps as JSON."""

import hashlib
import shutil
import tempfile
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from facefit.errors import FacefitError
from facefit.ops.fingerprint import digest
from facefit.ops.gate import GateSettings
from facefit.ops.packaging import TRAINED_ON, WEIGHTS
from facefit.ops.registry import fetch_model
from facefit.ops.store import Store
from facefit.project import Project, Settings
from facefit.recipes.schema import STAGES, Recipe
from facefit.stored import write_document

_STORED_START = "stored:"


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1

    def encode(self) -> str:
        # KFP's local runner replaces "python3" in any argument with the interpreter's path, and every
        # runner fills in "{{$...}}". JSON's own escapes hide both from it.
        return self.model_dump_json().replace("python3", "python\\u0033").replace("{{", "{\\u007b")

    @classmethod
    def decode(cls, text: str | bytes) -> Self:
        return cls.model_validate_json(text)


class Job(Message):
    key: str | None  # names the run; None for a schedule, where each firing takes KFP's run id
    name: str
    recipe: Recipe
    recipe_name: str
    data: str | None  # a data version; None for whatever was pushed last
    code: str
    start: str | None = None
    smoke: bool = False
    experiment: bool = False
    if_changed: bool = False
    gpus: int = 0
    gate: GateSettings = GateSettings()
    remote: str | None = None
    root: str | None = None  # the project's folder; None on a cluster
    bucket: str | None = None

    def project(self) -> Project:
        root = self.root or Path(tempfile.gettempdir(), "facefit")
        return Project(Path(root), Settings(remote=self.remote))

    def store(self) -> Store:
        return Store(self.project().state / "steps", self.bucket)

    def for_cluster(self, project: Project) -> Job:
        """The same job with no path of this machine in it."""
        bucket = project.settings.cluster.store
        if bucket is None:
            raise FacefitError("pods hand on their results through S3: set `cluster.store` in facefit.yaml")
        start = self.start
        if start and not start.startswith("models:"):
            start = f"{_STORED_START}{self.model_copy(update={'bucket': bucket}).store_start()}"
        return self.model_copy(update={"root": None, "bucket": bucket, "start": start})

    def store_start(self) -> str | None:
        """Put the model to start from in the store, where no moved alias or file can change it."""
        if self.start is None or self.start.startswith(_STORED_START):
            return self.start and self.start.removeprefix(_STORED_START)
        files = fetch_model(self.project(), self.start)
        # Without the record of faces trained on, the gate could score the new model on some of them.
        if (weights := files.weights) is None or not files.trained_on:
            raise FacefitError(f"--from {self.start}: keep the run's {WEIGHTS} and {TRAINED_ON} beside it")
        with weights.open("rb") as file:
            key = (
                f"start-{digest([hashlib.file_digest(file, 'sha256').hexdigest(), sorted(files.trained_on)])}"
            )

        def write(folder: Path) -> None:
            shutil.copyfile(weights, folder / WEIGHTS)
            write_document(folder / TRAINED_ON, {"identities": sorted(files.trained_on)})

        self.store().make(key, write)
        return key


class Plan(Message):
    job: Job
    recipe: Recipe  # resolved against the data
    data: str
    start: str | None  # the store's entry
    parts: dict[str, str]
    keys: dict[str, str]
    run_id: str = ""

    @property
    def fingerprint(self) -> str:
        return digest(self.parts)

    @property
    def split(self) -> str:
        return "val" if self.job.experiment else "test"

    def trained_before(self, step: str) -> str | None:
        """The entry of the last training stage that runs before `step`."""
        earlier = list(self.keys)[: list(self.keys).index(step)]
        return next((self.keys[name] for name in reversed(earlier) if name in STAGES), None)
