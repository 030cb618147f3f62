"""Several processes, started by `torchrun`, that together make the update of one."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def rank_and_size() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def summed(values: Tensor) -> Tensor:
    """`values`, added up over the processes."""
    if dist.is_initialized():
        values = values.clone()
        dist.all_reduce(values)
    return values


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        return summed(values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return summed(gradients[0].contiguous())


class SharedBatchNorm(TorchFunctionMode):
    """Within this, batch norm takes its statistics over every process's share of the batch.

    `SyncBatchNorm` has no CPU form, and replaces timm's fused norm layers. This runs alike on both devices.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.batch_norm and kwargs and kwargs["training"]:
            return _batch_norm(*args, **kwargs)
        return func(*args, **(kwargs or {}))


def _batch_norm(
    x: Tensor,
    means: Tensor,
    variances: Tensor,
    weight: Tensor,
    bias: Tensor,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    size = dist.get_world_size()
    variance, mean = torch.var_mean(x.float(), (0, 2, 3), correction=0)
    moments = torch.stack([mean.double(), variance.double() + mean.double().square()])
    mean, square = _Sum.apply(moments) / size
    mean, variance = mean.float(), (square - mean.square()).float()
    with torch.no_grad():
        count = x.numel() // x.shape[1] * size
        means.lerp_(mean, momentum)
        variances.lerp_(variance * count / (count - 1), momentum)
    scale = weight * torch.rsqrt(variance + eps)
    return ((x - mean[:, None, None]) * scale[:, None, None] + bias[:, None, None]).to(x.dtype)
