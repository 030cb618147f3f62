"""What the light offset network's points have beyond one patch and the layers that they share.

Each starts by changing nothing. Its constant factors set how fast it learns beside the shared layers. A
parameter whose name ends in `identity` has a row for each point, and is left out of Muon and weight decay.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from facefit.models.layers import zeroed


class Context(nn.Module):
    """What a patch cannot show: the encoder's deepest features at the point, and the whole shape."""

    def __init__(self, count: int, channels: int, width: int) -> None:
        super().__init__()
        self.deep = zeroed(nn.Linear(channels, width))
        self.whole_shape = zeroed(nn.Linear(2 * count, width))

    def forward(self, deep: Tensor, points: Tensor) -> Tensor:
        under = functional.grid_sample(deep, points[:, None] * 2 - 1, align_corners=False)
        shape = self.whole_shape((points - 0.5).flatten(1) * 4)
        return self.deep(under.flatten(2).transpose(1, 2)) + shape[:, None]


class PointWeights(nn.Module):
    """Each point's own weights, in and out: a lip's corner and the jaw's edge read a patch differently."""

    def __init__(self, count: int, inputs: int, width: int) -> None:
        super().__init__()
        self.gate_identity = nn.Parameter(torch.zeros(count, inputs))
        self.move_identity = nn.Parameter(torch.zeros(count, 2, width))

    def gate(self, patches: Tensor) -> Tensor:
        return patches * (1 + 3 * self.gate_identity)

    def moves(self, tokens: Tensor) -> Tensor:
        return (tokens[:, :, None] * (0.3 * self.move_identity)).sum(3)


class PointFilters(nn.Module):
    """A few whole filters for each point, over its patch."""

    def __init__(self, count: int, inputs: int, filters: int, width: int) -> None:
        super().__init__()
        self.filter_identity = nn.Parameter(torch.zeros(count, filters, inputs))
        self.widen = nn.Linear(filters, width, bias=False)

    def forward(self, patches: Tensor) -> Tensor:
        if self.training:  # The same product. Backward, this form is 3 times as fast; in ONNX, the other is.
            return self.widen(torch.einsum("bnc,nfc->bnf", patches.contiguous(), self.filter_identity))
        return self.widen((self.filter_identity @ patches[..., None]).flatten(2))
