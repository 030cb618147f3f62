"""PL-Loss (PLA, Eq. 2-11). B faces, k priors, N points."""

import math

import torch
from torch import Tensor

from facefit.recipes.schema import Priors

# The paper's 30 hard points are for 68 or more; a smaller scheme keeps the same share.
_OHEM_SCHEME = 68


def wing(x: Tensor, width: float, curvature: float) -> Tensor:
    """Eq. 2, with the constant C that joins its two pieces."""
    x = x.abs()
    joint = width - width * math.log1p(width / curvature)
    return torch.where(x < width, width * torch.log1p(x / curvature), x - joint)


def prior_weights(distances: Tensor, theta: float, nearest_boost: float) -> Tensor:
    """Eq. 4-8: (B, k) distances to (B, k) weights that sum to one.

    Normalised powers are a softmax of logarithms, in which Eq. 4's sum cancels and no θ can overflow.
    """
    nearest = torch.zeros_like(distances).scatter_(-1, distances.argmin(-1, keepdim=True), 1)  # Eq. 6
    return (nearest * math.log(nearest_boost) - theta * distances.clamp(min=1e-12).log()).softmax(-1)


def point_weights(errors: Tensor, labelled: Tensor, config: Priors) -> Tensor:
    """Eq. 9 and OHEM: (B, k, N) errors, zero where unlabelled, to weights that carry no gradient."""
    errors = errors.detach()
    weights = torch.ones_like(errors)
    if config.point_weights:
        weights = labelled.sum(-1)[:, None, None] * errors / errors.sum(-1, keepdim=True).clamp(min=1e-12)
    points = errors.shape[-1]
    hard = min(points, round(config.ohem_points * min(1, points / _OHEM_SCHEME)))
    worst = errors.topk(hard, -1, sorted=False).indices
    return weights * torch.ones_like(errors).scatter_(-1, worst, config.ohem_boost)


def regression_loss(residuals: Tensor, distances: Tensor, labelled: Tensor, config: Priors) -> Tensor:
    """Eq. 10-11: (B, k, N, 2) errors of the offsets to each face's L_reg."""
    errors = wing(residuals, config.wing_width, config.wing_curvature).sum(-1) * labelled[:, None]
    per_prior = (point_weights(errors, labelled, config) * errors).sum(-1)
    return (prior_weights(distances, config.theta, config.nearest_boost) * per_prior).sum(-1)
