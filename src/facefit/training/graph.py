"""A training step replayed as one CUDA graph.

A small network's step is a thousand tiny kernels. Launched one by one, they leave a GPU mostly idle.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from facefit.data.augment import Batch

# Ordinary steps first: they create the optimisers' state and let cuDNN choose, which a graph cannot record.
_ORDINARY_STEPS = 3


class Replayed:
    """Calls `step`, which must keep its shapes, read nothing back, and take what changes from tensors."""

    def __init__(self, step: Callable[[Batch], dict[str, Tensor]]) -> None:
        self.step, self.calls = step, 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        """The result is overwritten by the next call."""
        self.calls += 1
        if self.calls <= _ORDINARY_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self.stream):
                result = self.step(batch)
            torch.cuda.synchronize()
            return result
        if self.calls == _ORDINARY_STEPS + 1:
            self.batch = Batch(*(tensor.clone() for tensor in batch))
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.result = self.step(self.batch)
        for recorded, tensor in zip(self.batch, batch, strict=True):
            recorded.copy_(tensor)
        self.graph.replay()
        return self.result
