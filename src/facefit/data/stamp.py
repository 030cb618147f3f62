"""A quick sign that a dataset has not changed since it was last added: no photo is opened."""

import hashlib
from dataclasses import fields
from pathlib import Path

import numpy as np

from facefit.data.readers import read_dataset


def source_stamp(source: Path, scheme: str | Path | None) -> str:
    """A digest of the labels, and of the status of every file that a snapshot of `source` is made from."""
    digest = hashlib.sha256(repr((str(source.resolve()), str(scheme))).encode())
    # Files at the top may hold the pixels themselves, or describe the points. data.dvc is written afterwards.
    files = {file for file in source.glob("*") if file.is_file() and file.suffix != ".dvc"}
    files |= {source} if source.is_file() else set()
    files |= {Path(scheme)} if scheme else set()
    # An upgrade may group or split differently.
    files |= {file for kind in ("*.py", "*.yaml") for file in Path(__file__).parent.rglob(kind)}
    for sample in read_dataset(source):
        for value in (getattr(sample, field.name) for field in fields(sample)):
            if isinstance(value, Path):
                files.add(value)
            if isinstance(value, np.ndarray):
                digest.update(value.tobytes())
            elif not callable(value):
                digest.update(repr(value).encode())
    for file in sorted(files):
        if file.exists():
            # ctime moves even when a copying tool restores the size and the modification time.
            status = file.stat()
            digest.update(repr((str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return digest.hexdigest()
