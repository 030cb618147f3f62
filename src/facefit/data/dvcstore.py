"""Folders in DVC's cache and on its remotes.

This uses the object databases that DVC's commands use, without a DVC repository. So it holds no repository
lock, sends no usage report, and cannot disturb a DVC or git repository of the user's own.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

from dvc_data.hashfile.build import build
from dvc_data.hashfile.checkout import CheckoutError, checkout
from dvc_data.hashfile.db import HashFileDB, get_odb
from dvc_data.hashfile.hash_info import HashInfo
from dvc_data.hashfile.tree import Tree
from dvc_objects.fs import localfs

from facefit.errors import FacefitError
from facefit.outages import cause, promptly, redact

# DVC finishes a batch before it reports a failure, and a lost server fails slowly, one file at a time.
BATCH = 128


class Cache:
    def __init__(self, folder: Path) -> None:
        self.objects = get_odb(localfs, str(folder / "files" / "md5"), type=["hardlink", "copy"])

    def hash(self, folder: Path) -> str:
        """What `dvc add` would call the folder, without '.dir'. The .gitignore of a pulled copy aside."""
        tree = Tree()
        for parts, meta, file in self._scan(folder)[1]:
            if parts != (".gitignore",):
                tree.add(parts, meta, file)
        tree.digest()
        return tree.oid.removesuffix(".dir")

    def add(self, folder: Path) -> tuple[str, int, int]:
        """Take in a folder of facefit's own, by links where it can. Returns its hash, bytes and files."""
        meta, tree = self._scan(folder)
        paths = {file.value: str(folder.joinpath(*parts)) for parts, _, file in tree}
        # Not DVC's `transfer`, whose progress bar takes a brace in the cache's path for a format field.
        self.objects.add(list(paths.values()), localfs, list(paths), hardlink=True)
        self.objects.add(tree.path, tree.fs, tree.oid)
        return tree.oid.removesuffix(".dir"), meta.size, meta.nfiles

    def _scan(self, folder: Path) -> tuple[Any, Any]:
        return build(self.objects, str(folder), localfs, "md5", dry_run=True)[1:]

    def tree(self, digest: str) -> Tree:
        tree = Tree.load(self.objects, HashInfo("md5", f"{digest}.dir"))
        if any(part in ("", ".", "..") for parts, _, _ in tree for part in parts):
            raise FacefitError(f"data version {digest} names files outside its own folder")
        return tree

    def files(self, digest: str) -> list[str]:
        return sorted({file.value for _, _, file in self.tree(digest)})

    def has(self, digest: str) -> bool:
        return self.objects.exists(f"{digest}.dir") and all(map(self.objects.exists, self.files(digest)))

    def link(self, digest: str, folder: Path) -> None:
        """Fill a new folder with read-only links to the cache."""
        try:
            checkout(str(folder), localfs, self.tree(digest), self.objects, quiet=True)
        except CheckoutError:
            raise FacefitError(f"data version {digest} is incomplete in the cache: add or pull it") from None


class Remote:
    def __init__(self, url: str) -> None:
        from dvc.fs import get_cloud_fs

        self.url = url
        if os.environ.get("AWS_CONFIG_FILE") == os.devnull:
            # DVC fails on this usual way to say "none". To it and to boto3, a missing file says the same.
            os.environ["AWS_CONFIG_FILE"] = f"{os.devnull}/none"
        with self._reaching():
            timeouts = {"connect_timeout": 10, "read_timeout": 20} if url.startswith("s3://") else {}
            kind, config, self.path = get_cloud_fs({}, url=url, **timeouts)
            self.fs = kind(**config)
            if timeouts:
                # botocore's five attempts inside s3fs's five take minutes to report a server that is down.
                self.fs.fs_args["config_kwargs"]["retries"] = {"total_max_attempts": 3, "mode": "standard"}
                # A listing kept from earlier in this process would hide another machine's push.
                self.fs.fs_args |= {"skip_instance_cache": True, "use_listings_cache": False}
                self.fs.fs.retries = 1
            self.objects = get_odb(self.fs, self.fs.join(self.path, "files", "md5"))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except FacefitError:
            raise
        except Exception as error:  # Each kind of remote has errors of its own.
            advice = ", AWS_ENDPOINT_URL and your AWS credentials" if self.url.startswith("s3://") else ""
            raise FacefitError(
                f"cannot use the data remote {redact(self.url)}: {cause(error)}. "
                f"Check `remote` in facefit.yaml{advice}."
            ) from None

    def _read(self, path: str) -> bytes | None:
        # Asking whether it exists would take a refused credential for a missing file.
        def fetch() -> bytes | None:
            try:
                return self.fs.cat_file(path)
            except FileNotFoundError:
                return None

        with self._reaching():
            return promptly(fetch)

    def _pointer(self, name: str) -> str:
        return self.fs.join(self.path, "facefit", f"{name}.json")

    def read_pointer(self, name: str) -> bytes | None:
        return self._read(self._pointer(name))

    def write_pointer(self, name: str, text: str) -> None:
        with self._reaching():
            self.fs.makedirs(self.fs.parent(self._pointer(name)), exist_ok=True)
            # On a plain folder, DVC writes this under a temporary name first.
            self.fs.upload_fobj(BytesIO(text.encode()), self._pointer(name))

    def has(self, digest: str) -> bool:
        """A folder's listing goes up after its files, so it stands for all of them."""
        return self._read(self.objects.oid_to_path(f"{digest}.dir")) is not None

    def push(self, cache: Cache, digest: str) -> int:
        """Upload what the remote lacks, and return how many files that was."""
        files = cache.files(digest)
        with self._reaching():
            missing = sorted(set(files) - set(self.objects.oids_exist(files)))
            _copy(missing, cache.objects, self.objects)
            _copy([f"{digest}.dir"], cache.objects, self.objects)
        return len(missing)

    def pull(self, cache: Cache, digest: str) -> None:
        if not self.has(digest):
            raise FacefitError(
                f"data version {digest[:12]} is not on {redact(self.url)}: "
                "run `facefit data push` where it was added"
            )
        with self._reaching():
            self._fetch([f"{digest}.dir"], cache)
            self._fetch([file for file in cache.files(digest) if not cache.objects.exists(file)], cache)

    def _fetch(self, files: Sequence[str], cache: Cache) -> None:
        try:
            _copy(files, self.objects, cache.objects)
        finally:
            # Whatever stays in the cache is trusted from then on, even after an interrupted pull.
            arrived = {file: Path(cache.objects.oid_to_path(file)) for file in files}
            damaged = [path for file, path in arrived.items() if path.exists() and _md5(path) != file[:32]]
            for path in damaged:
                path.unlink()
        if damaged:
            where = f"files/md5/{damaged[0].parent.name}/{damaged[0].name}"
            raise FacefitError(f"{where} on {redact(self.url)} is damaged: delete it there and push again")


def _md5(path: Path) -> str:
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()


def _copy(files: Sequence[str], source: HashFileDB, target: HashFileDB) -> None:
    for start in range(0, len(files), BATCH):
        batch = list(files[start : start + BATCH])
        paths = [source.oid_to_path(file) for file in batch]
        target.add(paths, source.fs, batch, check_exists=False, batch_size=16)
