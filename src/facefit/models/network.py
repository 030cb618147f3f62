"""One model with three slots: an encoder, a first-stage head and an offset network."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from facefit.data.augment import Batch
from facefit.data.scheme import Scheme
from facefit.models.encoder import Encoder
from facefit.models.hybrid_head import HybridHead
from facefit.models.light_offsets import LightOffsets, Refined
from facefit.models.pose_head import PoseHead, pose_weight
from facefit.models.prior_head import PriorHead
from facefit.models.vgg_offsets import VggOffsets
from facefit.recipes.schema import Recipe

HEADS: dict[str, type[PriorHead | HybridHead]] = {"priors": PriorHead, "hybrid": HybridHead}
OFFSETS: dict[str, type[LightOffsets | VggOffsets]] = {"light": LightOffsets, "vgg": VggOffsets}


class Outputs(NamedTuple):
    points: Tensor  # (B, N, 2) in crop units: the final answer
    raw: tuple[Tensor, ...]  # the head's own
    pose: Tensor | None
    refined: Refined | None


class Network(nn.Module):
    """The first stage alone, until `add_offsets` completes it."""

    def __init__(self, recipe: Recipe, scheme: Scheme, priors: np.ndarray, download: bool = False) -> None:
        super().__init__()
        self.recipe, self.scheme = recipe, scheme
        self.encoder = Encoder(recipe.encoder, download)
        channels = self.encoder.channels[-1]
        self.head = HEADS[recipe.head](recipe, scheme, priors, channels)
        self.pose = PoseHead(recipe, channels) if recipe.pose.predict else None
        self.offsets: LightOffsets | VggOffsets | None = None

    def add_offsets(self, download: bool = False) -> None:
        if self.recipe.offsets.kind != "none":
            self.offsets = OFFSETS[self.recipe.offsets.kind](
                self.recipe, self.scheme.points, self.encoder, download
            )

    def forward(self, images: Tensor, mirrored: Tensor | None = None) -> Outputs:
        """`images` is (B, 3, S, S) RGB in 0-255. `mirrored` is 1 for each that is a photo's mirror image."""
        features = self.encoder(images)
        # bfloat16 has 8 bits of precision, which is half a pixel of a crop: coordinates stay in float32.
        with torch.autocast(images.device.type, enabled=False):
            last = features.pyramid[-1].float()
            raw = self.head(last)
            points = self.head.decode(raw).detach()
            pose = None if self.pose is None else self.pose(last)
        if self.offsets is None:
            return Outputs(points, raw, pose, None)
        refined = self.offsets(features, points, mirrored)
        return Outputs(refined.passes[-1], raw, pose, refined)

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        """Each part's loss, as a mean over the batch."""
        head = self.head.loss(outputs.raw, batch.points, batch.labelled) * self.recipe.train.head_weight
        losses = {"head": head}
        if outputs.pose is not None:
            # HPP learns from its own loss: through γ it would only learn to switch the other loss off.
            known, label = batch.pose[:, 0].isfinite(), batch.pose.nan_to_num()
            gamma = pose_weight(self.recipe.pose.gamma, outputs.pose.detach(), label)
            losses["head"] = head * gamma.where(known, 1)
            losses["pose"] = (outputs.pose - label).abs().mean(1) * known * self.recipe.pose.loss_weight
        if self.offsets is not None and outputs.refined is not None:
            losses["offsets"] = self.offsets.loss(outputs.refined, batch)
        return {name: loss.mean() for name, loss in losses.items()}
