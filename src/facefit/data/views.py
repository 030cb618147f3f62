"""The geometry of augmentation: where each network input lies in its stored crop, and its labels there."""

from dataclasses import dataclass

import numpy as np

from facefit.data.anatomy import eye_distance
from facefit.data.crops import Crops
from facefit.inference.crop import extent, frame_boxes, to_crop
from facefit.recipes.schema import Augment, Crop

UNCHANGED = Augment(flip=0)


@dataclass(frozen=True)
class Views:
    matrices: np.ndarray  # (B, 2, 3): the input's corners, at ±1, to the stored crop's, at ±1
    points: np.ndarray  # (B, N, 2) in crop units
    labelled: np.ndarray  # (B, N)
    upright: np.ndarray  # (B, N, 2): the same points, turned and flipped but not stretched
    units: np.ndarray  # (B, 2): eye distances to one crop unit, across and down
    mirrored: np.ndarray  # (B,)


def draw_views(
    crops: Crops, faces: np.ndarray, crop: Crop, augment: Augment, rng: np.random.Generator
) -> Views:
    count = len(faces)

    def sometimes(chance: float) -> np.ndarray:
        return rng.random((count, 1)) < chance

    def normal(sigma: float, columns: int = 1) -> np.ndarray:
        return sigma * rng.standard_normal((count, columns)).clip(-2.5, 2.5)

    angle = (normal(np.radians(augment.rotate_degrees)) * sometimes(augment.rotate))[:, 0]
    flipped = sometimes(augment.flip)
    turn = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], 1).reshape(-1, 2, 2)
    turn[:, 0] *= np.where(flipped, -1, 1)
    points = (crops.points[faces] - 0.5) @ turn.transpose(0, 2, 1)
    labelled = crops.labelled[faces]
    if flipped.any():
        order = crops.scheme.flip_order()
        points = np.where(flipped[..., None], points[:, order], points)
        labelled = np.where(flipped, labelled[:, order], labelled)

    # The extent is taken after turning, as it would be for a face that was photographed at that angle.
    boxes = extent(points) if crop.around == "labels" else crops.boxes[faces] - 0.5
    frames = frame_boxes(boxes.astype(np.float64), float(crop.scale), crop.square)
    loose = sometimes(augment.loose)
    zoom = normal(augment.zoom) + loose * rng.uniform(-0.15, np.log(crops.looseness), (count, 1))
    frames[:, 2:] *= np.exp(zoom + normal(augment.stretch / 2) * (1, -1))
    jump = sometimes(augment.jump) * augment.jump_size + loose * 0.13
    frames[:, :2] += frames[:, 2:] * (normal(augment.shift, 2) + jump * rng.uniform(-1, 1, (count, 2)))

    back = turn.transpose(0, 2, 1)
    matrices = np.concatenate([back * frames[:, None, 2:], 2 * back @ frames[:, :2, None]], 2)
    units = frames[:, 2:] / eye_distance(points, crops.scheme)[:, None]
    return Views(matrices, to_crop(points, frames), labelled, points, units, flipped[:, 0])
