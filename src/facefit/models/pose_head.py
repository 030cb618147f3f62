"""AWMOP's head-pose prediction (HPP, 3.2) and the weight γ that it gives each face's loss."""

from torch import Tensor, nn

from facefit.models.layers import conv_block, zeroed
from facefit.recipes.schema import Recipe


class PoseHead(nn.Sequential):
    """Features to (B, 3) yaw, pitch and roll in radians."""

    def __init__(self, recipe: Recipe, channels: int) -> None:
        width, cells = recipe.pose.width, (recipe.crop.size // recipe.encoder.stride + 3) // 4
        super().__init__(
            conv_block(channels, width, 3, stride=2),
            conv_block(width, width, 3, stride=2),
            nn.Flatten(),
            zeroed(nn.Linear(width * cells**2, 3)),
        )


def pose_weight(form: str, predicted: Tensor, label: Tensor) -> Tensor:
    """Eq. 6's γ for each face.

    As printed it is zero for a pose that is predicted exactly, which switches the landmark loss off.
    The prose asks for larger poses to weigh more, which is the form "label".
    """
    if form == "printed":
        return (1 - (predicted - label).cos()).sum(1)
    return 1 + (1 - label.cos()).sum(1) * (form == "label")
