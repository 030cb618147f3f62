"""COFW's MATLAB 7.3 files, which hold the photos too. HDF5 shows each MATLAB array transposed."""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from facefit.data.readers.folder import Folder
from facefit.data.text import LabelError, numbers
from facefit.inference.images import MAX_PIXELS

_POINTS = 29


def claims(file: Path, head: str) -> bool:
    # 300W's bounding_boxes_*.mat files are of an older kind, which is not HDF5.
    return "cofw" in file.name.lower() or head.startswith(("MATLAB 7.3", "HDF"))


def read(folder: Folder, files: list[Path]) -> None:
    import h5py

    for file in files:
        if file.with_stem(f"{file.stem}_color") in files:  # the same faces, in grey
            continue
        with folder.reading(file):
            try:
                with h5py.File(file, "r", locking=False) as mat:
                    split, suffix = ("train", "Tr") if "phisTr" in mat else ("test", "T")
                    shapes, boxes, photos = (
                        _variable(mat, name + suffix) for name in ("phis", "bboxes", "Is")
                    )
            except OSError:
                raise LabelError(
                    "not a MATLAB 7.3 file, or a damaged one; use COFW's colour release"
                ) from None
            if shapes.shape != (3 * _POINTS, photos.size) or boxes.shape != (4, photos.size):
                raise LabelError(f"phis{suffix} and bboxes{suffix} must hold 87 and 4 numbers for each photo")
            for index in range(photos.size):
                with folder.reading(file, f"face {index + 1}") as source:
                    # The last 29 numbers flag occlusion. An occluded point is labelled all the same.
                    points = numbers(shapes[: 2 * _POINTS, index].tolist()).reshape(2, _POINTS).T - 1
                    x, y, width, height = numbers(boxes[:, index].tolist())
                    folder.add(
                        source,
                        None,
                        points,
                        [x - 1, y - 1, x - 1 + width, y - 1 + height],
                        split=split,
                        name=f"{folder.name(file)}/{index + 1}",
                        embedded=partial(_photo, file, photos.flat[index]),
                    )


def _variable(mat: Any, name: str) -> np.ndarray:
    import h5py

    if not isinstance(mat.get(name, getlink=True), h5py.HardLink):
        raise LabelError(f"the file holds no variable called {name}, as COFW's do")
    return _array(mat[name])


def _array(dataset: Any) -> np.ndarray:
    if dataset.external or dataset.is_virtual:
        raise LabelError("the file points to data in other files, which facefit does not follow")
    if dataset.nbytes > 3 * MAX_PIXELS:
        raise LabelError(f"an array of {dataset.nbytes >> 20} MiB is over the limit")
    return dataset[()]


def _photo(file: Path, reference: Any) -> bytes:
    import h5py

    try:
        with h5py.File(file, "r", locking=False) as mat:
            pixels = np.ascontiguousarray(_array(mat[reference]).T, dtype=np.uint8)
        return cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()
    except LookupError, TypeError, AttributeError, cv2.error:
        raise ValueError("the photo is damaged") from None
