"""PLA's head: a classifier over K-Means priors, and offsets from each of them."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from facefit.data.anatomy import eye_distance
from facefit.data.scheme import Scheme
from facefit.models.layers import conv_block, zeroed
from facefit.models.pl_loss import regression_loss
from facefit.recipes.schema import Recipe


class PriorHead(nn.Module):
    def __init__(self, recipe: Recipe, scheme: Scheme, priors: np.ndarray, channels: int) -> None:
        super().__init__()
        self.config = config = recipe.priors
        self.priors = nn.Buffer(torch.tensor(priors, dtype=torch.float32))
        self.eyes = nn.Buffer(torch.tensor(eye_distance(priors, scheme), dtype=torch.float32).view(-1, 1, 1))
        pool = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        if config.pool == "average":  # As published. On pooled features a 1×1 convolution is a linear layer.
            self.neck = nn.Sequential()
            self.to_scores = nn.Sequential(conv_block(channels, config.width, 1), *pool)
            self.to_offsets = nn.Sequential(*pool)
        else:  # A shallow encoder's features do not say where they are, so their layout has to be kept.
            cells = (recipe.crop.size // recipe.encoder.stride + 1) // 2
            self.neck = nn.Sequential(
                conv_block(channels, channels, 3, stride=2, groups=channels),
                conv_block(channels, config.width // 2, 1),
                nn.Flatten(),
                nn.Linear(config.width // 2 * cells**2, config.width),
                nn.ReLU(),
            )
            self.to_scores, self.to_offsets, channels = nn.Sequential(), nn.Sequential(), config.width
        self.out = nn.ModuleList(
            [nn.Linear(config.width, len(priors)), zeroed(nn.Linear(channels, priors.size))]
        )

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        """(B, k) scores and (B, k, N, 2) offsets."""
        shared = self.neck(features)
        offsets = self.out[1](self.to_offsets(shared))
        return self.out[0](self.to_scores(shared)), offsets.view(-1, *self.priors.shape)

    def encode(self, points: Tensor) -> Tensor:
        """Eq. 12: (B, N, 2) points to their (B, k, N, 2) offsets, in each prior's eye distances."""
        return (points[:, None] - self.priors) / self.eyes

    def decode(self, raw: tuple[Tensor, ...]) -> Tensor:
        """Section IV.C: the mean of the best-scored priors' predictions."""
        scores, offsets = raw
        chosen = torch.zeros_like(scores).scatter(
            1, scores.topk(self.config.top, 1).indices, 1 / self.config.top
        )
        shapes = (self.priors + offsets * self.eyes).flatten(2)
        return (chosen[:, None] @ shapes).view(-1, *self.priors.shape[1:])

    def loss(self, raw: tuple[Tensor, ...], points: Tensor, labelled: Tensor) -> Tensor:
        """Eq. 13, for each face."""
        scores, offsets = raw
        gaps = (points[:, None] - self.priors) * labelled[:, None, :, None]
        distances = gaps.flatten(2).norm(dim=2)  # Eq. 3
        classes = functional.cross_entropy(scores, distances.argmin(1), reduction="none")  # Eq. 1
        regression = regression_loss(offsets - self.encode(points), distances, labelled, self.config)
        return (classes * labelled.amax(1) + self.config.reg_weight * regression) / len(self.priors)
