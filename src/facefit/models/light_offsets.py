"""The light offset network: look at the features around each point, compare notes across points, and move.

It is told which faces are mirrored, because labels are not symmetric: 300W's lie almost a pixel to one side.
A network that cannot tell learns the mean of that habit and its mirror image, and matches neither.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from facefit.data.augment import Batch
from facefit.models.encoder import Encoder, Features
from facefit.models.layers import conv_block, labelled_mean, lengths, zeroed
from facefit.models.point_layers import Context, PointFilters, PointWeights
from facefit.recipes.schema import Recipe

_HEADS = 4
# In eye distances: the expected error at which confidence is one half, and the error of a crop with no face.
_HALF_CONFIDENT, _FACELESS_ERROR = 0.08, 1.0
_CONFIDENCE_WEIGHT = 0.03


class Refined(NamedTuple):
    passes: list[Tensor]  # the (B, N, 2) points after each pass
    doubt: Tensor | None  # (B, N): the log of each point's expected error over _HALF_CONFIDENT


class Mixer(nn.Module):
    """A pre-norm transformer layer across the points, written out so that it exports to few operators."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.width = width

    def forward(self, tokens: Tensor, count: int) -> Tensor:
        """`tokens` is (B × count, width): flat, so that each linear layer is one fused matrix product."""
        q, k, v = (
            self.qkv(tokens)
            .view(-1, count, 3 * _HEADS, self.width // _HEADS)
            .transpose(1, 2)
            .split(_HEADS, 1)
        )
        attention = (q @ k.transpose(2, 3) * (self.width // _HEADS) ** -0.5).softmax(-1)
        tokens = tokens + self.project((attention @ v).transpose(1, 2).reshape(-1, self.width))
        return tokens + self.mlp(tokens)


class Pass(nn.Module):
    def __init__(self, recipe: Recipe, count: int, reach: float) -> None:
        super().__init__()
        config, line = recipe.offsets, torch.tensor([-reach, 0, reach])
        self.count, self.reach, self.width = count, reach, config.width
        self.patch = nn.Buffer(torch.cartesian_prod(line, line)[:, None] * 2 - 1, persistent=False)
        self.inputs = inputs = 9 * config.channels
        self.embed = nn.Linear(inputs + 2, config.width)
        self.identity = nn.Parameter(torch.randn(count, config.width) * 0.2)
        self.mirrored_identity = nn.Parameter(torch.zeros(count, config.width))
        self.mixers = nn.ModuleList(Mixer(config.width) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)
        self.move = zeroed(nn.Linear(config.width, 2))
        self.context = Context(count, config.channels, config.width) if config.context else None
        self.own = PointWeights(count, inputs, config.width) if config.point_weights else None
        filters = config.point_filters
        self.filters = PointFilters(count, inputs, filters, config.width) if filters else None

    def forward(
        self, fine: Tensor, deep: Tensor, points: Tensor, mirrored: Tensor | None, memory: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        # With the points on the last axis, ONNX Runtime transposes a plain matrix, which is its fast case.
        patches = functional.grid_sample(fine, points[:, None] * 2 + self.patch, align_corners=False)
        patches = patches.reshape(-1, self.inputs, self.count).transpose(1, 2)
        seen = torch.cat([self.own.gate(patches) if self.own else patches, (points - 0.5) * 4], 2)
        tokens = self.embed(seen.view(-1, self.inputs + 2)).view(-1, self.count, self.width) + self.identity
        if self.filters:
            tokens = tokens + self.filters(patches)
        if self.context:
            tokens = tokens + self.context(deep, points)
        if mirrored is not None:
            tokens = tokens + mirrored[:, None, None] * self.mirrored_identity
        tokens = tokens.view(-1, self.width)
        tokens = tokens if memory is None else tokens + memory
        for mixer in self.mixers:
            tokens = mixer(tokens, self.count)
        tokens = self.norm(tokens)
        moves = self.move(tokens).float().view(-1, self.count, 2)
        if self.own:
            moves = moves + self.own.moves(tokens.view(-1, self.count, self.width))
        return points + moves * self.reach, tokens


class LightOffsets(nn.Module):
    def __init__(self, recipe: Recipe, count: int, encoder: Encoder, download: bool) -> None:
        super().__init__()
        self.config = config = recipe.offsets
        self.laterals = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, config.channels, 1, bias=False), nn.BatchNorm2d(config.channels)
            )
            for channels in encoder.channels
        )
        self.smooth = conv_block(config.channels, config.channels, 3, groups=config.channels)
        if config.linear_features:
            self.smooth.pop(-1)
        self.passes = nn.ModuleList(Pass(recipe, count, reach) for reach in config.patches)
        self.doubt = nn.Sequential(nn.Linear(config.width, 32), nn.ReLU(), zeroed(nn.Linear(32, 1)))

    def forward(self, features: Features, points: Tensor, mirrored: Tensor | None) -> Refined:
        if mirrored is not None and not self.config.mirror_aware:
            mirrored = torch.zeros_like(mirrored)
        levels = [lateral(level) for lateral, level in zip(self.laterals, features.pyramid, strict=True)]
        fused = deep = levels.pop()
        while levels:
            fused = levels.pop() + functional.interpolate(fused, scale_factor=2, mode=self.config.upsample)
        fused, deep = self.smooth(fused).float(), deep.float()
        passes, memory = [], None
        for refine in self.passes:
            points, memory = refine(fused, deep, points.detach(), mirrored, memory)
            passes.append(points)
        return Refined(passes, self.doubt(memory).float().view(-1, points.shape[1]))

    def loss(self, refined: Refined, batch: Batch) -> Tensor:
        """Each pass's mean error in eye distances, and the Laplace likelihood of the last one's."""
        errors = lengths((torch.stack(refined.passes) - batch.points) * batch.units)
        assert refined.doubt is not None
        faceless = 1 - batch.labelled.amax(1, keepdim=True)
        error = torch.where(faceless > 0, _FACELESS_ERROR, errors[-1].detach()) / _HALF_CONFIDENT
        # Laplace's negative log-likelihood, made linear where the model is far too sure.
        surprise = error.log() - refined.doubt
        likelihood = torch.where(surprise < 1, surprise.clamp(max=1).exp(), torch.e * surprise) - surprise - 1
        confidence = labelled_mean(likelihood, batch.labelled + faceless)
        passes = labelled_mean(errors, batch.labelled)
        return passes[-1] + self.config.early_weight * passes[:-1].sum(0) + _CONFIDENCE_WEIGHT * confidence


def confidence(doubt: Tensor) -> Tensor:
    return torch.sigmoid(-2 * doubt)
