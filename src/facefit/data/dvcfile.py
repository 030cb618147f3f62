"""A version of a dataset, and the `data.dvc` that records the current one for git."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from facefit.errors import FacefitError
from facefit.stored import FORMAT, check_format, write_text

HASH_PATTERN = r"^[0-9a-f]{32}$"


class DataVersion(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    hash: str = Field(pattern=HASH_PATTERN, description="DVC's hash of the snapshot folder, without '.dir'")
    faces: int
    points: int
    scheme: str
    size: int
    files: int
    added: str = Field("", description="UTC, ISO 8601. Empty when only data.dvc tells of the version")


def dvc_output(digest: str, path: str, **sizes: int) -> dict[str, Any]:
    """One entry of a .dvc file's `outs`, with its keys in DVC's own order."""
    return {"md5": f"{digest}.dir", **sizes, "hash": "md5", "path": path}


class DvcFile:
    """The project's `data.dvc`, or `facefit.dvc` where a `data.dvc` of the user's own is in the way."""

    def __init__(self, root: Path) -> None:
        usual, other = root / "data.dvc", root / "facefit.dvc"
        self.path = other if _ours(other) or (usual.exists() and not _ours(usual)) else usual

    def read(self) -> DataVersion | None:
        if not (document := _ours(self.path)):
            return None
        about = check_format(document["meta"]["facefit"], self.path)
        try:
            (output,) = document["outs"]
            digest = output["md5"].removesuffix(".dir")
            return DataVersion(**about, hash=digest, size=output["size"], files=output["nfiles"])
        except ValidationError, AttributeError, KeyError, TypeError, ValueError:
            raise FacefitError(f"{self.path} is damaged: restore it from git, or delete it") from None

    def write(self, version: DataVersion, folder: str) -> None:
        """Record that `version` belongs in `folder`. The same version always gives the same bytes."""
        if self.path.exists() and not _ours(self.path):
            raise FacefitError(f"facefit needs data.dvc or {self.path.name}, and both are yours: rename one")
        about = version.model_dump(include={"name", "faces", "points", "scheme"})
        document = {
            "outs": [dvc_output(version.hash, folder, size=version.size, nfiles=version.files)],
            "meta": {"facefit": {"format": FORMAT, **about}},
        }
        text = yaml.safe_dump(document, sort_keys=False)
        if not self.path.exists() or self.path.read_text(encoding="utf-8") != text:
            write_text(self.path, text)


def _ours(path: Path) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    try:
        document = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError:
        raise FacefitError(f"{path} is not valid YAML: is a merge conflict left in it?") from None
    meta = document.get("meta") if isinstance(document, dict) else None
    return document if isinstance(meta, dict) and "facefit" in meta else None
