"""AWMOP's hybrid head (3.2): which cell holds each point, and where in that cell it lies."""

import numpy as np
import torch
from torch import Tensor, nn

from facefit.data.anatomy import neighbours
from facefit.data.scheme import Scheme
from facefit.models.layers import labelled_mean
from facefit.recipes.schema import Recipe


class HybridHead(nn.Module):
    """Each point's cell also votes for its V - 1 nearest neighbours, as in PIPNet."""

    def __init__(self, recipe: Recipe, scheme: Scheme, priors: np.ndarray, channels: int) -> None:
        super().__init__()
        self.config, self.side = recipe.hybrid, recipe.crop.size // recipe.encoder.stride
        count = scheme.points
        voted = np.column_stack([np.arange(count), neighbours(priors.mean(0), self.config.neighbours)])
        tally = (voted.ravel() == np.arange(count)[:, None]).astype(np.float32)
        self.voted = nn.Buffer(torch.from_numpy(voted))  # (N, V): the point itself, then its neighbours
        self.tally = nn.Buffer(torch.from_numpy(tally / tally.sum(1, keepdims=True)))
        maps = [nn.Conv2d(channels, outputs, 1) for outputs in (count, voted.size, voted.size)]
        for layer in maps:
            nn.init.normal_(layer.weight, std=0.001)
            nn.init.zeros_(layer.get_parameter("bias"))
        self.out = nn.ModuleList(maps)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        """The (B, N, cells) inclusion map, and the (B, N, V, cells) x and y offset maps."""
        inclusion, x, y = (layer(features).flatten(2) for layer in self.out)
        shape = (-1, *self.voted.shape, self.side**2)
        return inclusion, x.reshape(shape), y.reshape(shape)

    def encode(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(B, N, 2) points to (B, N) cells and (B, N, V, 2) offsets from those cells' corners.

        A point outside the crop takes the nearest cell, and its offset goes past 0-1 to reach it.
        """
        corners = (points * self.side).floor().clamp(0, self.side - 1)
        cells = (corners[..., 1] * self.side + corners[..., 0]).long()
        return cells, points[:, self.voted] * self.side - corners[:, :, None]

    def decode(self, raw: tuple[Tensor, ...]) -> Tensor:
        cells = raw[0].argmax(-1)
        corners = torch.stack([cells % self.side, cells // self.side], -1)
        votes = (corners[:, :, None] + self._offsets_at(raw, cells)) / self.side
        return self.tally @ votes.flatten(1, 2)

    def loss(self, raw: tuple[Tensor, ...], points: Tensor, labelled: Tensor) -> Tensor:
        """Eq. 3-5 for each face, before the pose weight γ."""
        cells, offsets = self.encode(points)
        target = torch.zeros_like(raw[0]).scatter_(2, cells[..., None], 1)
        inclusion = labelled_mean((raw[0] - target).square().mean(-1), labelled)  # Eq. 4
        errors = (self._offsets_at(raw, cells) - offsets).abs().mean(-1)
        both = labelled[:, :, None] * labelled[:, self.voted]
        own = labelled_mean(errors[..., 0], labelled)  # Eq. 5
        others = labelled_mean(errors[..., 1:].flatten(1), both[..., 1:].flatten(1))
        return inclusion + self.config.offset_weight * (own + others)  # Eq. 3

    def _offsets_at(self, raw: tuple[Tensor, ...], cells: Tensor) -> Tensor:
        index = cells[:, :, None, None].expand(-1, -1, self.voted.shape[1], 1)
        return torch.cat([raw[1].gather(3, index), raw[2].gather(3, index)], -1)
