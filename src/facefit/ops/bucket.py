"""The store's entries and checkpoints in S3, where a pod on another node finds them."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from facefit.errors import FacefitError
from facefit.outages import cause
from facefit.stored import dump_document, parse_document

_CHECKPOINTS_KEPT = 2


class Bucket:
    """`KEY/entry.json` is written last and names one upload's files, so two writers cannot mix theirs."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.name, _, prefix = url.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix}/".lstrip("/")
        config = Config(connect_timeout=5, read_timeout=15, retries={"mode": "standard", "max_attempts": 2})
        self.client = boto3.client("s3", config=config)

    def has(self, key: str) -> bool:
        return bool(self._list(f"{key}/entry.json"))

    def upload(self, key: str, folder: Path) -> None:
        upload, files = uuid.uuid4().hex, sorted(path.name for path in folder.iterdir())
        with self._reaching():
            for name in files:
                self.client.upload_file(str(folder / name), self.name, f"{self.prefix}{key}/{upload}/{name}")
            entry = dump_document({"upload": upload, "files": files})
            self.client.put_object(Bucket=self.name, Key=f"{self.prefix}{key}/entry.json", Body=entry)
        self._delete(self._list(f"{key}/checkpoints/"))

    def download(self, key: str, folder: Path) -> bool:
        """False if the entry is absent, or a lifecycle rule has expired part of it."""
        present, marker = set(self._list(f"{key}/")), f"{self.prefix}{key}/entry.json"
        if marker not in present:
            return False
        with self._reaching():
            entry = parse_document(
                self.client.get_object(Bucket=self.name, Key=marker)["Body"].read(), marker
            )
        wanted = [f"{self.prefix}{key}/{entry['upload']}/{name}" for name in entry["files"]]
        if not present.issuperset(wanted):
            return False
        self._download(wanted, folder)
        return True

    def save_checkpoint(self, key: str, path: Path) -> None:
        with self._reaching():
            self.client.upload_file(str(path), self.name, f"{self.prefix}{key}/checkpoints/{path.name}")
        self._delete(self._list(f"{key}/checkpoints/")[:-_CHECKPOINTS_KEPT])

    def fetch_checkpoints(self, key: str, folder: Path) -> None:
        self._download(self._list(f"{key}/checkpoints/"), folder)

    def _download(self, objects: list[str], folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with self._reaching():
            for name in objects:
                self.client.download_file(self.name, name, str(folder / Path(name).name))

    def _list(self, prefix: str) -> list[str]:
        with self._reaching():
            pages = self.client.get_paginator("list_objects_v2").paginate(
                Bucket=self.name, Prefix=self.prefix + prefix
            )
            return sorted(item["Key"] for page in pages for item in page.get("Contents", []))

    def _delete(self, objects: list[str]) -> None:
        with self._reaching():
            for name in objects:
                self.client.delete_object(Bucket=self.name, Key=name)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError, Boto3Error) as error:
            raise FacefitError(
                f"cannot use {self.url}: {cause(error)}. Check AWS_ENDPOINT_URL and the S3 credentials."
            ) from None
