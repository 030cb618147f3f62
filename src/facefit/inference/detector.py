"""Finding faces in plain photos with YuNet (Wu, Peng and Yu), through OpenCV."""

import hashlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

URL = "https://github.com/opencv/opencv_zoo/raw/main/models/face_detection_yunet/face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
THRESHOLD = 0.6  # OpenCV's own 0.9 misses one in twenty of 300W's test faces.

_MAX_DOWNLOAD = 1 << 20
# YuNet finds faces of about 10 to 300 pixels, so a photo is searched at up to three sizes.
_FINEST, _FINE, _MIDDLE, _COARSE = 2048, 1280, 400, 144
_LARGEST_FACE = 280
_BORDER = 24


def fetch_yunet() -> Path:
    """The publisher's file, from the user's cache, where it is downloaded once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "facefit" / URL.rpartition("/")[2]
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == SHA256:
        return path
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(URL, timeout=20) as response:
            data = response.read(_MAX_DOWNLOAD)
        if hashlib.sha256(data).hexdigest() != SHA256:
            raise OSError("what arrived does not have the published SHA-256")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.part")
        partial.write_bytes(data)
        return partial.replace(path)
    except (OSError, HTTPException) as error:
        raise ValueError(
            f"cannot get the face detector from {URL}: {getattr(error, 'reason', error)}.\n"
            "Download it elsewhere and pass --detector FILE, or give your own boxes with --boxes CSV "
            "(columns image,x1,y1,x2,y2)."
        ) from None


class Detector:
    """Safe to share between threads. With no `path`, YuNet is fetched on first use."""

    def __init__(self, path: str | Path | None = None, threshold: float = THRESHOLD) -> None:
        self.path, self.threshold = Path(path) if path else fetch_yunet(), threshold
        self._local = threading.local()
        if not self.path.is_file():
            raise ValueError(f"{self.path}: no such detector file")
        # Otherwise OpenCV 5 prints a warning about its own defaults for every network that it loads.
        cv2.utils.logging.setLogLevel(min(cv2.utils.logging.getLogLevel(), cv2.utils.logging.LOG_LEVEL_FATAL))
        try:
            self._search(np.zeros((32, 32, 3), np.uint8))
        except cv2.error:
            raise ValueError(f"{self.path} is not a YuNet face detector. OpenCV's is at {URL}") from None

    def detect(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(F, 4) xyxy boxes and (F,) scores in a uint8 (H, W, 3) photo, largest face first."""
        found = []
        for level, border in _pyramid(rgb):
            boxes, scores = self._search(
                cv2.copyMakeBorder(level, border, border, border, border, cv2.BORDER_CONSTANT)
            )
            # A face that is too large for a level comes out as a box on part of it.
            fits = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) <= _LARGEST_FACE
            scale = np.tile(np.divide(rgb.shape[1::-1], level.shape[1::-1]), 2)
            found.append(np.column_stack([(boxes - border) * scale - 0.5, scores])[fits])
        faces = _distinct(np.concatenate(found))
        faces = faces[np.argsort(-area(faces[:, :4]), kind="stable")]
        return faces[:, :4], faces[:, 4]

    def _search(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not hasattr(self._local, "network"):
            self._local.network = cv2.FaceDetectorYN.create(str(self.path), "", (32, 32), self.threshold)
        self._local.network.setInputSize(rgb.shape[1::-1])
        rows = self._local.network.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1]
        rows = np.zeros((0, 15)) if rows is None else rows[(rows[:, 2:4] > 0).all(axis=1)]
        return np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]]), rows[:, -1]


def _pyramid(rgb: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Each size to search, with its border. The last has one, for a face that fills the photo."""
    longest = max(rgb.shape[:2])
    if longest > 1.5 * _COARSE:
        # Half size keeps every face that has pixels enough for landmarks, at a quarter of the cost.
        yield (rgb := _resize(rgb, min(longest, max(longest // 2, _FINE), _FINEST))), 0
    if longest > 2 * _MIDDLE:
        yield (rgb := _resize(rgb, _MIDDLE)), 0
    yield _resize(rgb, _COARSE), _BORDER


def _resize(rgb: np.ndarray, longest: int) -> np.ndarray:
    width, height = (max(1, round(side * longest / max(rgb.shape[:2]))) for side in rgb.shape[1::-1])
    # Bilinear steps of at most a half average every pixel, several times faster than INTER_AREA.
    while rgb.shape[:2] != (height, width):
        rgb = cv2.resize(rgb, (max(width, rgb.shape[1] // 2), max(height, rgb.shape[0] // 2)))
    return rgb


def _distinct(faces: np.ndarray) -> np.ndarray:
    """Of boxes that lie mostly one inside the other, the best scored. Rows are x1, y1, x2, y2, score."""
    faces = faces[np.argsort(-faces[:, 4], kind="stable")]
    areas, kept = area(faces[:, :4]), np.zeros(len(faces), bool)
    for index, face in enumerate(faces):
        shared = overlap(faces[kept, :4], face[:4])
        kept[index] = not (shared > 0.6 * np.minimum(areas[kept], areas[index])).any()
    return faces[kept]


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that xyxy boxes share."""
    corners = np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    return area(np.concatenate(corners, axis=-1))
