"""Adam, or Muon for the dense matrices and AdamW for the rest, under one learning-rate schedule."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from facefit.recipes.schema import Stage, Train
from facefit.training.hardware import has_bfloat16


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised (Jordan et al., 2024), and scaled to the size of AdamW's update.

    torch's and timm's work one matrix at a time and always in bfloat16, which is very slow on a CPU without
    it. This one batches the matrices of one shape, in the precision that the hardware has.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: Tensor, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        parameters = group["params"]
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        momenta, updates = [self.state[p]["momentum"] for p in parameters], [p.grad for p in parameters]
        torch._foreach_lerp_(momenta, updates, 1 - group["momentum"])
        torch._foreach_lerp_(updates, momenta, group["momentum"])  # Nesterov
        alike = defaultdict(list)
        for wide in map(_as_wide_matrix, updates):
            alike[wide.shape].append(wide)
        for (_, columns), members in alike.items():
            steps = orthogonalise(torch.stack(members)) * (group["lr"] * 0.2 * columns**0.5)
            torch._foreach_copy_(members, steps.unbind())
        torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_sub_(parameters, updates)


def _as_wide_matrix(weights: Tensor) -> Tensor:
    """A view, in either memory format: the order of a matrix's columns does not matter to Muon."""
    matrix = (weights if weights.is_contiguous() else weights.movedim(1, -1)).view(len(weights), -1)
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def orthogonalise(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps take the singular values of wide (B, rows, columns) matrices near one."""
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    if has_bfloat16(x.device):
        x = x.bfloat16()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()


def make_optimizers(module: nn.Module, train: Train, lr: Tensor) -> list[torch.optim.Optimizer]:
    """The schedule writes into `lr`, where a CUDA graph sees it too."""
    dense, decayed, plain = [], [], []
    for name, parameter in module.named_parameters():
        if not parameter.requires_grad:
            continue
        if parameter.ndim < 2 or name.endswith("identity"):
            plain.append(parameter)
        # Not depthwise filters, the RGB stem or output layers: their rows are not interchangeable features.
        elif train.optimizer == "muon" and min(parameter.shape[:2]) >= 8 and ".out." not in name:
            dense.append(parameter)
        else:
            decayed.append(parameter)
    groups = [{"params": decayed, "weight_decay": train.weight_decay}, {"params": plain, "weight_decay": 0.0}]
    adam = torch.optim.AdamW(groups, lr, fused=True, capturable=lr.is_cuda)
    return [adam, Muon(dense, lr, train.weight_decay)] if dense else [adam]


def learning_rate(stage: Stage, step: int, steps: int) -> float:
    """The rate for the 0-based `step`."""
    rate = stage.lr * min(1.0, (step + 1) / max(1.0, stage.warmup * steps))
    if stage.decay == "linear":
        return rate * (1 - step / steps)
    if stage.decay == "steps":
        return rate * stage.factor ** sum(step >= round(share * steps) for share in stage.milestones)
    return rate
