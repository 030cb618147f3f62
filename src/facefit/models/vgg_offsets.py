"""AWMOP's offset prediction network (OPN, 3.3): an attention mask from the first points, then VGG16."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from facefit.data.augment import Batch
from facefit.models.encoder import Encoder, Features, create, widen_input
from facefit.models.layers import labelled_mean, lengths, zeroed
from facefit.models.light_offsets import Refined
from facefit.recipes.schema import Recipe

# Crop units to one unit of the output. The offsets are a few pixels, and VGG's logits are of order ten.
_OUTPUT_UNIT = 0.01


def heatmaps(points: Tensor, side: int, sigma: float) -> Tensor:
    """(B, N, 2) points to (B, N, side, side) Gaussians of peak one."""
    centres = (torch.arange(side, device=points.device) + 0.5) / side
    # Clamped, because denormal tails make a CPU's convolutions many times slower.
    bumps = (-((centres - points[..., None]) / sigma).square() / 2).clamp(min=-20).exp()
    return bumps[:, :, 1, :, None] * bumps[:, :, 0, None, :]


def attend(features: Tensor, logits: Tensor) -> Tensor:
    """Eq. 1's softmax and product. The mask is rescaled to mean one: it would shrink the features by H·W."""
    height, width = logits.shape[2:]
    mask = logits.flatten(1).softmax(1).view(-1, 1, height, width) * (height * width)
    return features * functional.interpolate(mask, features.shape[2:], mode="bilinear").to(features.dtype)


class VggOffsets(nn.Module):
    def __init__(self, recipe: Recipe, count: int, encoder: Encoder, download: bool) -> None:
        super().__init__()
        self.config, self.side, width = recipe.offsets, recipe.crop.size // 4, recipe.offsets.width
        self.mask = nn.Sequential(
            nn.AvgPool2d(2),
            nn.Conv2d(count, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, 1, 3, padding=1, bias=False),
        )
        self.vgg = create(self.config.vgg, recipe.encoder.pretrained and download, "offsets.vgg")
        widen_input(self.vgg, encoder.stem_channels)
        # Adaptive pooling to 7×7 as a matrix, since ONNX has no such operator for 8×8.
        cells = torch.eye(recipe.crop.size // 32)
        self.pool = nn.Buffer(functional.adaptive_avg_pool1d(cells, 7), persistent=False)
        self.out = zeroed(nn.Linear(self.vgg.num_classes, 2 * count))

    def forward(self, features: Features, points: Tensor, mirrored: Tensor | None) -> Refined:
        logits = self.mask(heatmaps(points, self.side, self.config.heatmap_sigma)).float()
        pooled = self.pool.T @ self.vgg.forward_features(attend(features.stem, logits)) @ self.pool
        offsets = self.out(self.vgg.forward_head(pooled)).float() * _OUTPUT_UNIT
        return Refined([points + offsets.view_as(points)], None)

    def loss(self, refined: Refined, batch: Batch) -> Tensor:
        """Eq. 2: the mean Euclidean error that is left, in crop units."""
        return labelled_mean(lengths(batch.points - refined.passes[0]), batch.labelled)
