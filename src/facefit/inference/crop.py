"""The crop rule, shared by training and inference.

A *frame* is a rectangle `(cx, cy, width, height)` in photo pixels. *Crop units* run from 0 at the frame's
left and top edges to 1 at its right and bottom edges.
"""

import math

import cv2
import numpy as np


def extent(points: np.ndarray) -> np.ndarray:
    """(..., N, 2) points to (..., 4) xyxy boxes."""
    return np.concatenate([points.min(-2), points.max(-2)], -1)


def frame_boxes(boxes: np.ndarray, scale: float, square: bool) -> np.ndarray:
    """(..., 4) xyxy boxes to the (..., 4) frames that the network is shown."""
    size = (boxes[..., 2:] - boxes[..., :2]) * scale
    if square:
        size = np.maximum(size, size[..., ::-1])
    return np.concatenate([(boxes[..., :2] + boxes[..., 2:]) / 2, size], -1)


def to_crop(points: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """(..., N, 2) photo pixels to crop units."""
    return (points - frames[..., None, :2]) / frames[..., None, 2:] + 0.5


def to_photo(points: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """(..., N, 2) crop units to photo pixels."""
    return (points - 0.5) * frames[..., None, 2:] + frames[..., None, :2]


def cut(rgb: np.ndarray, frame: np.ndarray, size: int) -> np.ndarray:
    """The frame's pixels as (size, size, 3), black where it leaves the photo.

    Bilinear sampling skips pixels once it shrinks by more than two, so a large face is first averaged down
    by a whole factor, which is OpenCV's fast case.
    """
    cx, cy, width, height = frame.tolist()
    left, top = cx - width / 2, cy - height / 2
    factor = int(min(width, height) / size + 0.25)
    if factor > 1:
        x0, y0 = max(0, math.floor(left) - factor), max(0, math.floor(top) - factor)
        columns = (min(rgb.shape[1], math.ceil(left + width) + 2 * factor) - x0) // factor
        rows = (min(rgb.shape[0], math.ceil(top + height) + 2 * factor) - y0) // factor
        if columns < 1 or rows < 1:
            return np.zeros((size, size, 3), np.uint8)
        region = rgb[y0 : y0 + rows * factor, x0 : x0 + columns * factor]
        rgb = cv2.resize(region, (columns, rows), interpolation=cv2.INTER_AREA)
        left, top = (left - x0 + 0.5) / factor - 0.5, (top - y0 + 0.5) / factor - 0.5
        width, height = width / factor, height / factor
    step_x, step_y = width / size, height / size
    matrix = np.array([[step_x, 0, left + step_x / 2], [0, step_y, top + step_y / 2]])
    return cv2.warpAffine(rgb, matrix, (size, size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
