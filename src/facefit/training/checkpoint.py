"""A stage's whole state on disk. Files are safetensors, so loading one never runs code."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from facefit.errors import FacefitError

FORMAT = 1
KEPT = 2


class DamagedFileError(FacefitError):
    pass


def save_tensors(path: Path, tensors: dict[str, Tensor], about: dict[str, Any]) -> None:
    """Write under another name and then rename, so that `path` is never half a file."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    about = {"format": FORMAT, "checksum": _checksum(tensors), **about}
    partial = path.with_suffix(".partial")
    try:
        save_file(tensors, partial, {"facefit": json.dumps(about)})
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, SafetensorError) as error:
        partial.unlink(missing_ok=True)
        raise FacefitError(
            f"cannot write {path}: {error}. Free some space (`facefit cache`), then resume."
        ) from error


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {})["facefit"])
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (SafetensorError, KeyError, ValueError) as error:
        raise DamagedFileError(f"{path} is cut off, or was not written by facefit") from error
    if about["format"] > FORMAT:
        raise FacefitError(f"{path} has format {about['format']}, which needs a newer facefit")
    if about["checksum"] != _checksum(tensors):
        raise DamagedFileError(f"{path} is damaged: its checksum does not match")
    return tensors, about


def _checksum(tensors: dict[str, Tensor]) -> int:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return total


def checkpoints(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("step-*.safetensors"), reverse=True)


def save_checkpoint(folder: Path, step: int, tensors: dict[str, Tensor], about: dict[str, Any]) -> Path:
    path = folder / f"step-{step:09d}.safetensors"
    save_tensors(path, tensors, {"step": step, **about})
    for old in checkpoints(folder)[KEPT:]:
        old.unlink()
    return path


def within(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
