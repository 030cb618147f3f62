"""Train, evaluate and ship facial-landmark models."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from facefit.errors import FacefitError

if TYPE_CHECKING:
    from facefit.data.readers import read_dataset
    from facefit.inference.landmarker import Face, Landmarker

__all__ = ["Face", "FacefitError", "Landmarker", "read_dataset"]

# MLflow reads this as it is imported, so it is set before any module of ours can import it.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

_HOMES = {
    "Face": "facefit.inference.landmarker",
    "Landmarker": "facefit.inference.landmarker",
    "read_dataset": "facefit.data.readers",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'facefit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
