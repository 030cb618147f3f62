"""A dataset in its canonical form: checked, grouped, split, and the same bytes for the same input.

snapshot.json     the scheme, notes, and one record for each face
points.npy        (F, N, 2) float32, NaN where a point is not labelled
boxes.npy         (F, 4) float32 xyxy, NaN where the dataset gives none
photos/           each photo once, unchanged, named by its digest
"""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from facefit.data.photos import digest_of
from facefit.data.sample import Sample, refuse_errors
from facefit.data.scheme import Scheme
from facefit.data.shapes import extent
from facefit.data.splits import short_hash
from facefit.data.text import read_json
from facefit.errors import FacefitError

FORMAT = 1
MANIFEST = "snapshot.json"


class Record(BaseModel):
    """One face, apart from its coordinates."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    photo: str = Field(pattern=r"^[0-9a-f]{24}\.[a-z]{3,4}$")
    group: str
    split: Literal["train", "val", "test"]
    excluded: bool = False  # kept apart from `split`, so that a corrected face returns to where it was
    stated: Literal["train", "val", "test"] | None = None  # the dataset's own split
    named: str | None = None  # the dataset's own group
    subsets: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        return self.photo.partition(".")[0]

    def path(self, folder: Path) -> Path:
        return folder / "photos" / self.photo[:2] / self.photo

    def identities(self) -> set[str]:
        return {self.digest, self.group} | ({short_hash(f"named {self.named}")} if self.named else set())


class Snapshot:
    """One version of a dataset. Arrays and lists have one entry for each face."""

    def __init__(self, folder: Path, manifest: dict) -> None:
        self.folder = folder
        self.scheme = Scheme.model_validate(manifest["scheme"])
        self.notes: list[str] = manifest["notes"]
        self.records = [Record.model_validate(face) for face in manifest["faces"]]
        self.points: np.ndarray = np.load(folder / "points.npy", allow_pickle=False)
        self._own_boxes: np.ndarray = np.load(folder / "boxes.npy", allow_pickle=False)
        if self.points.shape != (len(self), self.scheme.points, 2) or self._own_boxes.shape != (len(self), 4):
            raise ValueError("its arrays do not match its manifest")
        own = np.isfinite(self._own_boxes).all(axis=1)
        self.boxes: np.ndarray = np.where(own[:, None], self._own_boxes, extent(self.points))
        self.box_source = "dataset" if own.any() else "labels' extent"
        self.names = [record.name for record in self.records]
        self.groups = np.array([record.group for record in self.records])
        self.splits = np.array(["excluded" if record.excluded else record.split for record in self.records])
        self.subsets = {
            name: np.array([name in record.subsets for record in self.records])
            for name in sorted({name for record in self.records for name in record.subsets})
        }

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        manifest = read_json(folder / MANIFEST)
        try:
            if manifest["format"] <= FORMAT:
                return cls(folder, manifest)
        except (LookupError, TypeError, ValueError, OSError, EOFError) as error:
            raise FacefitError(f"{folder} is a damaged snapshot: {str(error).splitlines()[0]}") from None
        raise FacefitError(f"{folder} is in snapshot format {manifest['format']}; upgrade facefit to read it")

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def images(self) -> list[Path]:
        return [record.path(self.folder) for record in self.records]

    def indices(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.splits == split)

    def identities(self, indices: Iterable[int]) -> set[str]:
        """What a model records as trained on: these faces' groups, with every photo and name in them."""
        groups = {self.records[index].group for index in indices}
        return {key for record in self.records if record.group in groups for key in record.identities()}

    def unseen(self, indices: Iterable[int], identities: set[str]) -> np.ndarray:
        """Those of `indices` whose whole group is new to a model that trained on `identities`."""
        seen = {record.group for record in self.records if not identities.isdisjoint(record.identities())}
        return np.array([index for index in indices if self.records[index].group not in seen], dtype=int)

    def samples(self, indices: Iterable[int] | None = None) -> list[Sample]:
        """Faces as a reader gives them. By default, all that are not excluded."""
        return [
            Sample(
                self.images[index],
                self.points[index].astype(float),
                box.astype(float) if np.isfinite(box := self._own_boxes[index]).all() else None,
                (record := self.records[index]).split,
                record.subsets,
                record.named,
                record.name,
                f"{MANIFEST}:face {index}",
            )
            for index in (np.flatnonzero(self.splits != "excluded") if indices is None else indices)
        ]


def write_snapshot(
    source: Path, folder: Path, scheme: str | Path | None = None, previous: Snapshot | None = None
) -> Snapshot:
    """Check the dataset at `source` and write it into `folder`, which must be new or empty.

    Faces of `previous`, the data's last version, stay in their splits. The user's files are only read.
    """
    from facefit.data.check import check_dataset  # the check reads snapshots too

    if folder.exists() and any(folder.iterdir()):
        raise FacefitError(f"{folder} is not empty, so a snapshot cannot be written there")
    checked = check_dataset(Path(source), scheme, previous)
    refuse_errors(checked.problems, source)
    assert checked.scheme is not None

    for sample, record in zip(checked.samples, checked.records, strict=True):
        if not (path := record.path(folder)).exists():
            data = sample.encoded()
            if digest_of(data) != record.digest:
                raise FacefitError(f"{sample.name} changed while it was being added; try again")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    boxes = [np.full(4, np.nan) if sample.box is None else sample.box for sample in checked.samples]
    np.save(folder / "points.npy", np.array([sample.points for sample in checked.samples], dtype="<f4"))
    np.save(folder / "boxes.npy", np.array(boxes, dtype="<f4"))
    manifest = {
        "format": FORMAT,
        "scheme": checked.scheme.model_dump(mode="json"),
        "notes": checked.notes,
        "faces": [record.model_dump(mode="json", exclude_defaults=True) for record in checked.records],
    }
    (folder / MANIFEST).write_bytes(json.dumps(manifest, separators=(",", ":")).encode())
    return Snapshot.open(folder)
