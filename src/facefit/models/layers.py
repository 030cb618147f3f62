"""Small pieces that several networks use."""

import torch
from torch import Tensor, nn


def conv_block(
    inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1, groups: int = 1
) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def zeroed(layer: nn.Linear) -> nn.Linear:
    """An output layer that starts by changing nothing."""
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def labelled_mean(values: Tensor, labelled: Tensor) -> Tensor:
    """The mean over the last axis's labelled points, and 0 for a face with none."""
    return (values * labelled).sum(-1) / labelled.sum(-1).clamp(min=1)


def lengths(vectors: Tensor) -> Tensor:
    """Euclidean lengths along the last axis, with a gradient at zero."""
    return torch.sqrt(vectors.square().sum(-1) + 1e-12)
