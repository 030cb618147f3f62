"""From files and folders to each photo's faces."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from facefit.errors import FacefitError
from facefit.evaluation.drawing import GREEN, draw_points
from facefit.inference.detector import Detector
from facefit.inference.images import SUFFIXES, read_image
from facefit.inference.landmarker import Face, Landmarker
from facefit.inference.parallel import ordered_map

# In the name of every drawn picture, so that one never replaces a photo, nor is taken for one.
DRAWN = ".landmarks"


@dataclass(frozen=True)
class Result:
    """What came of one photo. `scores` are the detector's, where it gave the boxes."""

    path: Path
    size: tuple[int, int] | None = None  # width, height
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    scores: np.ndarray | None = None
    faces: Sequence[Face] = ()
    error: str | None = None


def list_photos(inputs: Sequence[Path]) -> list[Path]:
    """The files named, and the photos at any depth in the folders named, each once."""
    photos: dict[Path, Path] = {}
    for given in inputs:
        if not given.exists():
            raise FacefitError(f"{given}: no such photo or folder")
        for path in _photos_in(given) if given.is_dir() else [given]:
            photos.setdefault(absolute(path), path)
    return list(photos.values())


def _photos_in(folder: Path) -> list[Path]:
    from facefit.data.readers.folder import Folder

    root = folder.resolve()
    photos = [
        folder / path.relative_to(root) for path in Folder(root).photos if not path.stem.endswith(DRAWN)
    ]
    if not photos:
        raise FacefitError(f"{folder} holds no photos ({', '.join(sorted(SUFFIXES))})")
    return photos


def absolute(path: Path) -> Path:
    """With links to folders followed, but not a link to the photo itself, whose name is the user's."""
    return path.parent.resolve() / path.name


def predict_photos(
    landmarker: Landmarker,
    photos: Sequence[Path],
    source: Detector | Mapping[Path, np.ndarray],
    draw: Path | None = None,
) -> Iterator[Result]:
    """Each photo's result, in order, with detected or given boxes. A broken photo stops nothing."""
    drawing_for = _drawing_paths(photos, draw) if draw else None

    def work(path: Path) -> Result:
        try:
            rgb = read_image(path)
        except ValueError as error:
            return Result(path, error=str(error).removeprefix(f"{path}: "))
        boxes, scores = source.detect(rgb) if isinstance(source, Detector) else (source[path], None)
        faces = landmarker.predict(rgb, boxes)
        if not all(np.isfinite(face.points).all() for face in faces):
            return Result(path, error="the model gave NaN or infinite points")
        if drawing_for:
            _save_drawing(rgb, boxes, faces, drawing_for(path))
        return Result(path, (rgb.shape[1], rgb.shape[0]), boxes, scores, faces)

    return ordered_map(work, photos)


def _drawing_paths(photos: Sequence[Path], folder: Path) -> Callable[[Path], Path]:
    """Pictures keep the photos' own folders, so that two photos of one name stay two."""
    folder.mkdir(parents=True, exist_ok=True)
    common = os.path.commonpath([absolute(path).parent for path in photos])
    return lambda path: folder / absolute(path).relative_to(common).with_name(f"{path.name}{DRAWN}.jpg")


def _save_drawing(rgb: np.ndarray, boxes: np.ndarray, faces: Sequence[Face], path: Path) -> None:
    for (x1, y1, x2, y2), face in zip(np.rint(boxes).astype(int).tolist(), faces, strict=True):
        cv2.rectangle(rgb, (x1, y1), (x2, y2), (255, 200, 0), max(1, min(x2 - x1, len(rgb)) // 250))
        draw_points(rgb, face.points, GREEN)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].data)
