"""Batches for the network: one batched augmentation, on whichever device trains."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from facefit.data.crops import Crops
from facefit.data.pose import fit_pose
from facefit.data.views import UNCHANGED, draw_views
from facefit.recipes.schema import Augment, Recipe


class Batch(NamedTuple):
    images: Tensor  # (B, 3, S, S) in 0-255
    points: Tensor  # (B, N, 2) in crop units
    labelled: Tensor  # (B, N), 0 or 1; all 0 for a crop with no face
    units: Tensor  # (B, 1, 2): eye distances to one crop unit
    pose: Tensor  # (B, 3) in radians; NaN where the labels do not tell
    mirrored: Tensor  # (B,), 0 or 1

    def pixels(self) -> np.ndarray:
        """The images as uint8 (B, S, S, 3), which is how an exported model takes them."""
        return self.images.permute(0, 2, 3, 1).round().byte().contiguous().cpu().numpy()


class Batches:
    """Makes a batch from any faces. On a GPU the crops stay in its memory, if they fit."""

    def __init__(self, crops: Crops, recipe: Recipe, device: torch.device) -> None:
        self.crops, self.recipe, self.device = crops, recipe, device
        self.resident = None
        if device.type == "cuda" and crops.pixels.nbytes < torch.cuda.mem_get_info(device)[0] / 3:
            self.resident = torch.empty(crops.pixels.shape, dtype=torch.uint8, device=device)
            for start in range(0, len(crops.pixels), 1024):
                self.resident[start : start + 1024] = torch.tensor(crops.pixels[start : start + 1024])
        self.centres = (torch.arange(recipe.crop.size, device=device) + 0.5) / recipe.crop.size

    def plain(self, faces: np.ndarray) -> Batch:
        return self.draw(faces, np.random.default_rng(0), UNCHANGED)

    def draw(
        self, faces: np.ndarray, rng: np.random.Generator, augment: Augment, part: slice = slice(None)
    ) -> Batch:
        """Every random number is drawn for all of `faces`, so that processes that each take a `part` see
        between them just what one process would."""
        views = draw_views(self.crops, faces, self.recipe.crop, augment, rng)
        dice = rng.random((len(faces), 16))[part]
        seeds = rng.integers(2**62, size=len(faces))[part]
        faceless = dice[:, 0] < augment.faceless
        labelled, pose = views.labelled[part] & ~faceless[:, None], np.full((len(dice), 3), np.nan)
        if self.recipe.pose.predict:
            pose = fit_pose(np.where(labelled[..., None], views.upright[part], np.nan), self.crops.scheme)

        matrices, line = self._send(views.matrices[part]), self.centres * 2 - 1
        across = matrices[:, None, None, :, 0] * line[:, None] + matrices[:, None, None, :, 2]
        grid = across + matrices[:, None, None, :, 1] * line[:, None, None]
        for row in np.flatnonzero(faceless):
            grid[row] = self._scrambled_grid(np.random.default_rng(seeds[row]))
        if self.resident is None:
            stored = self._send(self.crops.pixels[faces[part]], np.uint8)
        else:
            stored = self.resident[self._send(faces[part], np.int64)]
        images = functional.grid_sample(stored.permute(0, 3, 1, 2).float(), grid, align_corners=False)

        images = self._recolour(self._occlude(images, augment, dice[:, 1:9]), augment, dice[:, 9:])
        for row in np.flatnonzero(faceless & (seeds % 4 == 0)):
            static = self._send(np.random.default_rng(seeds[row]).uniform(0, 255, images.shape[1:]))
            images[row] = images[row].lerp(static, float(dice[row, 1]) ** 0.5)
        return Batch(
            images.contiguous(memory_format=torch.channels_last),
            self._send(views.points[part]),
            self._send(labelled),
            self._send(views.units[part, None]),
            self._send(pose),
            self._send(views.mirrored[part]),
        )

    def _send(self, array: np.ndarray, dtype: type = np.float32) -> Tensor:
        """Through pinned memory, so that the next batch is made while a GPU works on this one."""
        tensor = torch.from_numpy(np.asarray(array, dtype))
        return (
            tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor
        )

    def _scrambled_grid(self, rng: np.random.Generator) -> Tensor:
        """A warp that leaves no face: anything from one flat colour to a busy texture."""
        knots = rng.integers(2, 7)
        centre = rng.choice([-0.75, 0.75], (2, 1, 1))
        field = self._send(centre + rng.standard_normal((1, 2, knots, knots)) * 0.4 * rng.random() ** 2)
        grid = functional.interpolate(field, len(self.centres), mode="bicubic", align_corners=True)
        return grid[0].permute(1, 2, 0)

    def _occlude(self, images: Tensor, augment: Augment, dice: np.ndarray) -> Tensor:
        if not augment.occlude:
            return images
        size = dice[:, 1:3] * augment.occluder_size * (dice[:, :1] < augment.occlude)
        corner = dice[:, 3:5] * (1 - size)
        low, high = self._send(corner[..., None]), self._send((corner + size)[..., None])
        inside = (self.centres > low) & (self.centres < high)
        hidden = inside[:, None, 0, None, :] & inside[:, None, 1, :, None]
        cover = self._send(255 * dice[:, 5:8, None, None])
        if augment.occluder_texture:  # The crop's own skin, hair and background, lying on their side.
            texture = self._send(dice[:, :1, None, None] < augment.occlude * augment.occluder_texture)
            cover = cover.lerp(images.transpose(2, 3).flip(2), texture * 0.85)
        return torch.where(hidden, cover, images)

    def _recolour(self, images: Tensor, augment: Augment, dice: np.ndarray) -> Tensor:
        if augment.blur:
            rows = self._send(np.flatnonzero(dice[:, 0] < augment.blur), np.int64)
            if len(rows):
                sigma = 0.4 + dice[dice[:, 0] < augment.blur, :1] / augment.blur * len(self.centres) / 100
                images[rows] = _blur(images[rows], self._send(sigma))
        if augment.grey or augment.colour:
            grey = (dice[:, 1] < augment.grey)[:, None, None]
            gain = np.exp(augment.colour * (dice[:, 2:3] * 2 - 1 + (dice[:, 3:6] - 0.5) / 2)) / 255
            mixing = np.where(grey, gain.mean(1)[:, None, None] / 3, np.eye(3) * gain[:, None])
            mixed = (self._send(mixing) @ images.flatten(2)).view_as(images).clamp_(1e-4, 1)
            gamma = np.exp(augment.colour * 1.5 * (dice[:, 6:7] * 2 - 1))
            images = mixed.log_().mul_(self._send(gamma[..., None, None])).exp_().mul_(255)
        return images


def _blur(images: Tensor, sigma: Tensor) -> Tensor:
    """A Gaussian blur with its own (B, 1) sigma for each image, as two matrix products."""
    line = torch.arange(images.shape[-1], device=images.device)
    weights = (-(((line[:, None] - line) / sigma[..., None]) ** 2) / 2).clamp_(min=-30).softmax(-1)[:, None]
    return weights @ images @ weights.transpose(-1, -2)
