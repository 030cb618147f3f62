"""Each name's history of datasets. A version is a snapshot folder, known by its DVC hash.

DVC is imported only when files have to move: most steps find their snapshot already checked out.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from filelock import FileLock
from pydantic import ValidationError

from facefit.data.dvcfile import HASH_PATTERN, DataVersion, DvcFile
from facefit.errors import FacefitError
from facefit.outages import redact
from facefit.project import DEMO, STATE, Project
from facefit.stored import dump_document, parse_document, write_document, write_text

if TYPE_CHECKING:
    from facefit.data.dvcstore import Cache, Remote

__all__ = ["DataVersion", "DataVersions", "Pulled", "Pushed"]


@dataclass(frozen=True)
class Pushed:
    latest: DataVersion
    """What the remote's pointer now names. Not this project's version, if the remote has a later one."""
    files: int


@dataclass(frozen=True)
class Pulled:
    version: DataVersion
    folder: Path
    newer: DataVersion | None


class DataVersions:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._state = project.root.absolute() / STATE

    def add(self, path: str | Path, name: str | None = None, scheme: str | Path | None = None) -> DataVersion:
        """Make the dataset at `path` the latest version under a name. Its own files are only read."""
        from facefit.data.stamp import source_stamp

        source = Path(path)
        # The project's scheme describes the project's model, and no other.
        if scheme is None and name != DEMO and name in (None, self.project.own_name):
            scheme = self.project.settings.scheme
            if scheme and (self.project.root / scheme).is_file():
                scheme = self.project.root / scheme
        stamp = source_stamp(source, scheme)
        with self._lock("add"):
            name = self.project.name_for(source, name)
            history = self.history(name)
            seen = self._state / "versions" / f"{name}.stamp"
            unchanged = history and seen.exists() and seen.read_text() == stamp + history[-1].hash
            if unchanged and self._folder(history[-1].hash).is_dir():
                version = history[-1]
            else:
                version = self._snapshot(source, name, scheme, history[-1] if history else None)
            self._record([*history, version])
            write_text(seen, stamp + version.hash)
            return version

    def _snapshot(
        self, source: Path, name: str, scheme: str | Path | None, latest: DataVersion | None
    ) -> DataVersion:
        from facefit.data.snapshot import MANIFEST, Snapshot, write_snapshot

        # A pulled data/ is a version already, and a snapshot of a snapshot would be another.
        pulled = scheme is None and (source / MANIFEST).is_file()
        if latest and pulled and self._cache.hash(source) == latest.hash and self._is_local(latest.hash):
            self.checkout(latest.hash)
            return latest
        # A clone with no remote cannot have the last version. The same files give the same hash without it.
        known = latest is not None and (bool(self.project.settings.remote) or self._is_local(latest.hash))
        previous = Snapshot.open(self.checkout(latest.hash)) if latest and known and name != DEMO else None
        with self._scratch() as folder:
            snapshot = write_snapshot(source, folder, scheme, previous)
            found = snapshot.scheme
            if latest and not (
                previous.scheme.compatible(found) if previous else found.points == latest.points
            ):
                raise FacefitError(
                    f"{source} has another scheme ({found.name}, {found.points} points) than {name!r} "
                    f"({latest.scheme}, {latest.points} points): give it a name of its own with --name"
                )
            faces = len(snapshot.points)
            digest, size, files = self._cache.add(folder)
        self.checkout(digest)
        if latest and latest.hash == digest:
            return latest
        return DataVersion(
            name=name,
            hash=digest,
            faces=faces,
            points=found.points,
            scheme=found.name,
            size=size,
            files=files,
            added=datetime.now(UTC).isoformat(timespec="milliseconds"),
        )

    def names(self) -> list[str]:
        names = {file.stem for file in self._state.glob("versions/*.json")}
        if tracked := DvcFile(self.project.root).read():
            names.add(tracked.name)
        return sorted(names)

    def history(self, name: str) -> list[DataVersion]:
        """Oldest first. What data.dvc names counts as the latest, so that data follows git."""
        file = self._state / "versions" / f"{self.project.name(name)}.json"
        versions = _parse(file.read_bytes(), file) if file.exists() else []
        if (tracked := DvcFile(self.project.root).read()) and tracked.name == name:
            versions.append(next((known for known in versions if known.hash == tracked.hash), tracked))
        return _distinct(versions)

    def resolve(self, name: str, prefix: str | None = None) -> DataVersion:
        """The latest version, or the one whose hash starts with `prefix`."""
        history = self.history(name)
        if prefix is None:
            if not history:
                raise FacefitError(f"there is no data under the name {name!r}: give --data PATH, or pull it")
            return history[-1]
        start = prefix.lower().removesuffix(".dir")
        matches = [version for version in history if start and version.hash.startswith(start)]
        if not matches and start and self.project.settings.remote:
            matches = [version for version in self._pushed(name) if version.hash.startswith(start)]
        if len(matches) != 1:
            count = f"{len(matches)} versions" if matches else "no version"
            raise FacefitError(f"{prefix!r} matches {count} of {name!r}: `facefit data list` shows them")
        return matches[0]

    def checkout(self, digest: str) -> Path:
        """The snapshot's folder, which is read-only and never changes once it is there."""
        folder = self._folder(digest)
        if folder.is_dir():
            return folder
        with self._lock("checkout"), self._scratch() as fresh:
            if not folder.is_dir():
                if not self._cache.has(digest):
                    self._remote(f"data version {digest[:12]} is not on this machine").pull(
                        self._cache, digest
                    )
                self._cache.link(digest, fresh)
                folder.parent.mkdir(exist_ok=True)
                fresh.rename(folder)
        return folder

    def push(self, name: str) -> Pushed:
        """Upload every version that is on this machine, and then point the name at the latest."""
        latest, remote = self.resolve(name), self._remote("nowhere to push to")
        self._pushed(name)  # A small request, which finds out soon if the remote is down.
        local = [version for version in self.history(name) if self._cache.has(version.hash)]
        files = sum(remote.push(self._cache, version.hash) for version in local)
        if latest not in local and not remote.has(latest.hash):
            raise FacefitError(
                f"data version {latest.hash[:12]} is neither here nor on the remote: add it again"
            )
        theirs = self._pushed(name)
        known = {version.hash for version in theirs}
        # A push from an old clone must not send a schedule back to old data.
        behind = latest.hash in known and latest.added <= theirs[-1].added
        new = [version for version in local if version.hash not in known]
        versions = _distinct([*theirs, *new, theirs[-1] if behind else latest])
        remote.write_pointer(name, dump_document(_document(versions)))
        return Pushed(versions[-1], files)

    def pull(self, name: str, latest: bool = False) -> Pulled:
        """Fetch the version that data.dvc names, or else the one that was pushed last."""
        theirs = [] if name == DEMO and not self.project.settings.remote else self._pushed(name)
        with self._lock("add"):
            history, tracked = self.history(name), DvcFile(self.project.root).read()
            pinned = tracked is not None and tracked.name == name
            # Nor does a plain pull step back from data that was added here and is not pushed yet.
            ahead = bool(history) and history[-1].hash not in {version.hash for version in theirs}
            if history and (pinned or ahead) and not latest:
                version = next((known for known in theirs if known.hash == history[-1].hash), history[-1])
            else:
                version = self._last_of(theirs, name)
            folder = self.checkout(version.hash)
            if self.project.own_name in (None, name) and self._may_fill_data(version.hash):
                folder = self._fill_data(folder)
            self._record([*history, *theirs, version])
        newer = theirs[-1] if theirs and theirs[-1].hash != version.hash and version in theirs else None
        return Pulled(version, folder, newer)

    def is_pushed(self, digest: str) -> bool:
        return self._remote("the data has not been pushed").has(digest)

    def latest_pushed(self, name: str) -> str:
        return self._last_of(self._pushed(name), name).hash

    def _last_of(self, pushed: list[DataVersion], name: str) -> DataVersion:
        if not pushed:
            remote = redact(self.project.settings.remote or "")
            raise FacefitError(f"nothing has been pushed to {remote} as {name!r}: run `facefit data push`")
        return pushed[-1]

    def _pushed(self, name: str) -> list[DataVersion]:
        pointer = self._remote("nowhere to pull from").read_pointer(self.project.name(name))
        return [] if pointer is None else _parse(pointer, f"the remote's facefit/{name}.json")

    def _record(self, versions: list[DataVersion]) -> None:
        latest, root = versions[-1], self.project.root
        write_document(self._state / "versions" / f"{latest.name}.json", _document(_distinct(versions)))
        self.project.adopt(latest.name)
        file = DvcFile(root)
        tracked = file.read()
        if self.project.own_name in (None, latest.name) or (tracked and tracked.name == latest.name):
            # `dvc checkout` would replace a data/ of the user's own, if the file pointed there.
            file.write(latest, "data" if self._may_fill_data(latest.hash) else f"{STATE}/data")

    def _may_fill_data(self, digest: str) -> bool:
        """Whether data/ is absent, or an untouched copy of a version that is safe in the cache."""
        target = self.project.root / "data"
        if DvcFile(self.project.root).path.name != "data.dvc" or target.is_symlink() or target.is_file():
            return False
        if not target.exists():
            return True
        # The first test spares a user's own photos from being hashed.
        present = {item.name for item in target.iterdir()} - {".gitignore"}
        alike = present == {item.name for item in self._folder(digest).iterdir()}
        return alike and self._cache.has(self._cache.hash(target))

    def _fill_data(self, snapshot: Path) -> Path:
        target = self.project.root / "data"
        with self._scratch() as fresh:
            # Copies and not links: people edit what they find here.
            shutil.copytree(snapshot, fresh, copy_function=shutil.copyfile)
            if any((folder / ".git").exists() for folder in target.absolute().parents):
                # Keeps the faces out of `git add .` without editing the user's own .gitignore.
                write_text(fresh / ".gitignore", "*\n")
            if target.exists():
                target.rename(fresh.with_name("replaced"))
            fresh.rename(target)
        return target

    def _folder(self, digest: str) -> Path:
        if not re.fullmatch(HASH_PATTERN, digest):
            raise FacefitError(f"{digest!r} is not the hash of a data version")
        return self._state / "snapshots" / digest

    def _is_local(self, digest: str) -> bool:
        return self._folder(digest).is_dir() or self._cache.has(digest)

    @cached_property
    def _cache(self) -> Cache:
        from facefit.data.dvcstore import Cache

        return Cache(self.project.state / "cache")

    def _remote(self, why: str) -> Remote:
        url = self.project.settings.remote
        if not url:
            raise FacefitError(f"{why}: set `remote: s3://BUCKET/PREFIX`, or a folder, in facefit.yaml")
        from facefit.data.dvcstore import Remote

        return Remote(url if "://" in url else str(self.project.root.absolute() / Path(url).expanduser()))

    def _lock(self, purpose: str) -> FileLock:
        return FileLock(self.project.state / f"{purpose}.lock")

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """A path that does not exist yet, on the cache's own file system."""
        with TemporaryDirectory(dir=self.project.state, prefix="tmp-") as folder:
            yield Path(folder, "snapshot")


def _distinct(versions: list[DataVersion]) -> list[DataVersion]:
    """Each hash once, where it last appears."""
    last = {version.hash: place for place, version in enumerate(versions)}
    return [versions[place] for place in sorted(last.values())]


def _document(versions: list[DataVersion]) -> dict[str, object]:
    return {"latest": versions[-1].hash, "versions": [version.model_dump() for version in versions]}


def _parse(text: bytes, origin: object) -> list[DataVersion]:
    try:
        return [DataVersion.model_validate(entry) for entry in parse_document(text, origin)["versions"]]
    except ValidationError, KeyError, TypeError:
        raise FacefitError(f"{origin} is damaged: it does not list data versions") from None
