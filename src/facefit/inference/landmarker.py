"""Landmarks for the faces in a photo, from an exported model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from .crop import cut, extent, frame_boxes, to_photo

METADATA_KEY = "facefit"
FORMAT = 1
# Past this, a batch's activations leave the CPU's cache, and each face costs more.
_BATCH = {"CPUExecutionProvider": 4}
_ACCELERATOR_BATCH = 128
# A face is cropped again when its points' frame is this far from the one shown, as a share of its side.
_OFF_CENTRE, _OFF_SIZE = 0.045, 0.08
# A third look is for boxes so far off that the first could only find the face roughly.
_THIRD_LOOK_SLACK = 2.0


@dataclass(frozen=True)
class Face:
    points: np.ndarray
    """(N, 2) x, y in 0-based pixels of the photo."""
    confidence: np.ndarray | None
    """(N,) in 0-1, or None if the model has not learnt it."""
    pose: np.ndarray | None
    """Yaw, pitch and roll in degrees, or None if the model has not learnt them."""


class Landmarker:
    """A trained model. One instance can serve several threads at once."""

    def __init__(self, session: onnxruntime.InferenceSession, metadata: dict[str, Any]) -> None:
        self.session = session
        self.metadata = metadata
        self.scheme: dict[str, Any] = metadata["scheme"]
        self._crop = metadata["crop"]
        self._outputs = [output.name for output in session.get_outputs()]
        self._batch = _BATCH.get(session.get_providers()[0], _ACCELERATOR_BATCH)

    @classmethod
    def load(
        cls, model: str | PathLike[str], threads: int | None = None, providers: Sequence[Any] | None = None
    ) -> Self:
        """Open an `.onnx` file or `models:/NAME@champion`, on the CPU or on ONNX Runtime's `providers`."""
        if str(model).startswith("models:/"):
            # By name, because this folder also ships inside served models, where facefit is absent.
            project = import_module("facefit.project").Project.open()
            model = import_module("facefit.ops.registry").fetch_model(project, str(model)).onnx
        if not Path(model).is_file():
            raise FileNotFoundError(f"{model}: no such model file")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        # A spinning pool would take the cores from the decoding of the next photo.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            session = onnxruntime.InferenceSession(str(model), options, providers or ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise ValueError(f"{model}: not a readable ONNX model ({error})") from error
        text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if text is None:
            raise ValueError(f"{model}: this ONNX file was not exported by facefit")
        metadata = json.loads(text)
        if metadata["format"] > FORMAT:
            raise ValueError(f"{model}: model format {metadata['format']} needs a newer facefit")
        return cls(session, metadata)

    def predict(self, rgb: np.ndarray, boxes: ArrayLike) -> list[Face]:
        """One `Face` for each xyxy box of a uint8 (H, W, 3) photo."""
        return self.predict_batch([rgb], [boxes])[0]

    def predict_batch(self, photos: Sequence[np.ndarray], boxes: Sequence[ArrayLike]) -> list[list[Face]]:
        """`predict` for several photos, whose faces share the network's batches."""
        checked = [_checked(rgb, own) for rgb, own in zip(photos, boxes, strict=True)]
        sources = [rgb for rgb, own in zip(photos, checked, strict=True) for _ in range(len(own))]
        if not sources:
            return [[] for _ in photos]
        found = self._locate(sources, np.concatenate(checked))
        absent = [None] * len(sources)
        faces = map(
            Face, found["points"], found.get("confidence", absent), found.get("pose", absent), strict=True
        )
        return [[next(faces) for _ in range(len(own))] for own in checked]

    def _locate(self, sources: list[np.ndarray], boxes: np.ndarray) -> dict[str, np.ndarray]:
        """Look at each box, then again around the points wherever the two disagree."""
        scale, square = self._crop["scale"], self._crop["square"]
        frames = frame_boxes(boxes, scale, square)
        found = self._look(sources, frames)
        for look in range(1, self._crop["looks"]):
            wanted = frame_boxes(extent(found["points"]), scale, square)
            slack = 1.0 if look == 1 else _THIRD_LOOK_SLACK
            gap = np.abs(wanted - frames) / np.maximum(wanted[:, [2, 3, 2, 3]], 1)
            again = np.flatnonzero((gap / slack > (_OFF_CENTRE, _OFF_CENTRE, _OFF_SIZE, _OFF_SIZE)).any(1))
            if not len(again):
                break
            frames[again] = wanted[again]
            for name, values in self._look([sources[i] for i in again], frames[again]).items():
                found[name][again] = values
        return found

    def _look(self, sources: list[np.ndarray], frames: np.ndarray) -> dict[str, np.ndarray]:
        size, results = self._crop["size"], []
        for start in range(0, len(sources), self._batch):
            chunk = range(start, min(start + self._batch, len(sources)))
            crops = np.stack([cut(sources[i], frames[i], size) for i in chunk])
            results.append(self.session.run(self._outputs, {"crops": crops}))
        found = dict(zip(self._outputs, map(np.concatenate, zip(*results, strict=True)), strict=True))
        found["points"] = to_photo(found["points"], frames)
        return found


def _checked(rgb: np.ndarray, boxes: ArrayLike) -> np.ndarray:
    if not isinstance(rgb, np.ndarray) or rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
        got = f"{rgb.dtype} {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise ValueError(f"the photo must be a uint8 array of shape (H, W, 3) in RGB order, not {got}")
    array = np.asarray(boxes, np.float64)
    if array.size and (array.ndim not in (1, 2) or array.shape[-1] != 4):
        raise ValueError(f"boxes must have the shape (faces, 4), as x1, y1, x2, y2, not {array.shape}")
    array = array.reshape(-1, 4)
    good = np.isfinite(array).all(1) & (array[:, 2:] > array[:, :2]).all(1)
    if not good.all():
        raise ValueError(f"the box {array[~good][0].tolist()} is not x1, y1, x2, y2 with x1 < x2 and y1 < y2")
    return array
