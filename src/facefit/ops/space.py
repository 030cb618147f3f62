"""What takes the space under `.facefit/`, and freeing the part that can be made again."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from facefit.errors import FacefitError
from facefit.ops.store import UNFINISHED
from facefit.project import DEMO, Project
from facefit.recipes.schema import STAGES

_BUSY, _STARTING = "running.lock", "starting.lock"


@dataclass(frozen=True)
class Use:
    what: str
    paths: list[Path]
    size: int
    freed: bool


@contextmanager
def occupying(folder: Path) -> Iterator[None]:
    """Mark `.facefit/runs/KEY` as running: nothing is cleaned meanwhile, and it cannot be run twice."""
    lock = FileLock(folder / _BUSY)
    try:
        with FileLock(folder.parent / _STARTING):
            lock.acquire(timeout=0)
    except Timeout:
        raise FacefitError("this run is still going, in another process") from None
    try:
        yield
    finally:
        lock.release()


def survey(project: Project, checkpoints: bool = False) -> list[Use]:
    """`checkpoints` also gives up the training that stopped runs could resume from."""

    def found(*patterns: str) -> list[Path]:
        return [path for state in _states(project) for pattern in patterns for path in state.glob(pattern)]

    stages = found(*(f"steps/{stage}-*" for stage in (*STAGES, "start")))
    plans = "".join(plan.read_text(encoding="utf-8") for plan in found(f"runs/*/plan{UNFINISHED}"))
    resumable = [path for path in stages if path.name.removesuffix(UNFINISHED) in plans]
    kinds = [
        ("crops", found("steps/crops-*"), True),
        ("weights of finished runs' stages", [path for path in stages if path not in resumable], True),
        ("other step results", found("steps/priors-*", "steps/export-*", "steps/evaluate-*"), True),
        ("checkpoints of unfinished runs", resumable, checkpoints),
        ("data versions", found("cache", "snapshots"), False),
        ("MLflow's runs and models", found("mlflow.db", "artifacts", "models"), False),
        ("each run's model, report and log", found("runs"), False),
    ]
    return [Use(what, paths, _size(paths), freed) for what, paths, freed in kinds]


def clean(project: Project, checkpoints: bool = False) -> list[Use]:
    with FileLock(project.state / "runs" / _STARTING):
        for path in (path for state in _states(project) for path in state.glob(f"runs/*/{_BUSY}")):
            try:
                with FileLock(path, timeout=0):
                    pass
            except Timeout:
                raise FacefitError("a run or a study is using these files: clean when it has ended") from None
        uses = survey(project, checkpoints)
        for path in (path for use in uses if use.freed for path in use.paths):
            # Renamed first, so that an interruption cannot leave half an entry under its key.
            shutil.rmtree(path.rename(path.with_name(f"{path.name}.{os.getpid()}.removed")))
    return uses


def _states(project: Project) -> list[Path]:
    return [project.state, project.state / DEMO / project.state.name]


def _size(paths: list[Path]) -> int:
    """Hard links count once: a snapshot shares its photos with DVC's cache."""
    files = (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return sum({(stat := file.stat()).st_ino: stat.st_size for file in files}.values())
