"""Each step's result, kept under its key: in a folder, and on a cluster also in a shared bucket."""

import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from facefit.errors import FacefitError

if TYPE_CHECKING:
    from facefit.ops.bucket import Bucket

UNFINISHED = ".unfinished"
CHECKPOINTS = "checkpoints"


class Store:
    """An entry is a folder that appears whole or not at all, and never changes afterwards."""

    def __init__(self, root: Path, url: str | None = None) -> None:
        self.root, self.url = root, url
        root.mkdir(parents=True, exist_ok=True)

    @cached_property
    def bucket(self) -> Bucket | None:
        if self.url is None:
            return None
        from facefit.ops.bucket import Bucket

        return Bucket(self.url)

    def require(self, key: str) -> Path:
        """An earlier step's result. DockerRunner can call a failed step a success, so each one checks."""
        with self._lock(key):
            if not self._fetch(key):
                step = key.partition("-")[0]
                raise FacefitError(f"the {step} step left no result ({key}), so the run cannot go on")
        return self.root / key

    def make(self, key: str, write: Callable[[Path], object]) -> bool:
        """Have `write` fill the entry, unless it is there. Returns whether it had to.

        A second run that wants the same entry waits for the first. What an interrupted `write` left is
        given to the next one, which is how training finds its checkpoints.
        """
        with self._lock(key):
            folder = self.root / key
            if self.bucket and self.bucket.has(key) and self._fetch(key):
                return False
            missing = not folder.is_dir()
            if missing:
                work = self.root / f"{key}{UNFINISHED}"
                work.mkdir(exist_ok=True)
                write(work)
                work.rename(folder)
                shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
            if self.bucket:
                self.bucket.upload(key, folder)
            return missing

    def has(self, key: str) -> bool:
        return self.bucket.has(key) if self.bucket else (self.root / key).is_dir()

    def copy_checkpoints(self, old: str, new: str) -> None:
        """Let the unfinished entry `new` carry on from where `old` stopped."""
        source = self.root / f"{old}{UNFINISHED}"
        if self.bucket:
            self.bucket.fetch_checkpoints(old, source / CHECKPOINTS)
            for path in sorted((source / CHECKPOINTS).iterdir()):
                self.bucket.save_checkpoint(new, path)
        elif source.is_dir():
            with self._lock(old):
                shutil.copytree(source, self.root / f"{new}{UNFINISHED}", dirs_exist_ok=True)

    def _fetch(self, key: str) -> bool:
        folder = self.root / key
        if not folder.is_dir() and self.bucket:
            arriving = self.root / f"{key}.download"
            shutil.rmtree(arriving, ignore_errors=True)
            if self.bucket.download(key, arriving):
                arriving.rename(folder)
        return folder.is_dir()

    def _lock(self, key: str) -> FileLock:
        return FileLock(self.root / "locks" / key)
