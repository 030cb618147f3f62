"""A timm network as a feature pyramid, with AWMOP's multi-scale pre-extraction (MFP) before it if asked."""

from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn

from facefit.errors import FacefitError, RecipeError
from facefit.models.layers import conv_block
from facefit.recipes import schema

MFP_CHANNELS = 16


class Features(NamedTuple):
    stem: Tensor  # what the encoder was given: the normalised image, or MFP's features
    pyramid: list[Tensor]  # from stride 4 to the encoder's last


class Mfp(nn.Module):
    """AWMOP 3.1: four parallel branches of C/4 channels each, joined.

    The 1×1 branch is linear and starts as the identity, so pretrained filters behind it still see RGB.
    """

    def __init__(self) -> None:
        super().__init__()
        quarter, eighth = MFP_CHANNELS // 4, MFP_CHANNELS // 8
        point = nn.Conv2d(3, quarter, 1, bias=False)
        nn.init.dirac_(point.weight[:3])
        self.branches = nn.ModuleList(
            [
                point,
                nn.Sequential(conv_block(3, eighth, 1), conv_block(eighth, quarter, 3)),
                nn.Sequential(nn.MaxPool2d(2), conv_block(3, quarter, 1), nn.Upsample(scale_factor=2)),
                conv_block(3, quarter, 3, dilation=2),
            ]
        )

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([branch(images) for branch in self.branches], 1)


class Encoder(nn.Module):
    def __init__(self, config: schema.Encoder, download: bool) -> None:
        super().__init__()
        levels = 3 if config.stride == 16 else 4
        # The getter drops the layers after the last feature that is asked for.
        options = {"features_only": True, "feature_cls": "getter", "out_indices": (1, 2, 3, 4)[:levels]}
        self.trunk = create(config.name, config.pretrained and download, "encoder.name", **options)
        if self.trunk.feature_info.reduction() != [4, 8, 16, 32][:levels]:
            raise RecipeError(f"encoder.name: {config.name} has no features at strides 4 to {config.stride}")
        self.channels: list[int] = self.trunk.feature_info.channels()
        self.mfp = Mfp() if config.mfp else nn.Identity()
        self.stem_channels = MFP_CHANNELS if config.mfp else 3
        widen_input(self.trunk, self.stem_channels)
        if config.plain_relu:
            _use_plain_relu(self.trunk)
        self.frozen = _first_layers(self.trunk, config.frozen)
        self.mean = nn.Buffer(255 * torch.tensor(self.trunk.pretrained_cfg["mean"]).view(1, 3, 1, 1))
        self.gain = nn.Buffer(1 / 255 / torch.tensor(self.trunk.pretrained_cfg["std"]).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> Features:
        stem = self.mfp((images - self.mean) * self.gain)
        return Features(stem, self.trunk(stem))


def _use_plain_relu(trunk: nn.Module) -> None:
    """ReLU6 copies its input for the backward pass, which on a CPU costs a fifth of MobileNetV2's step."""
    for name, module in list(trunk.named_modules()):
        if isinstance(module, nn.ReLU6):
            trunk.set_submodule(name, nn.ReLU(inplace=True))


def _first_layers(trunk: nn.Module, count: int) -> list[nn.Module]:
    """The first `count` convolutions, with their batch norms."""
    layers: list[nn.Module] = []
    for module in trunk.modules():
        count -= isinstance(module, nn.Conv2d)
        if count >= 0 and isinstance(module, nn.Conv2d | nn.BatchNorm2d):
            layers.append(module)
    return layers


def create(name: str, pretrained: bool, setting: str, **options: Any) -> Any:
    if not timm.is_model(name):
        raise RecipeError(f"{setting}: timm has no model called {name!r}")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except (OSError, RuntimeError) as error:
        advice = " Copy its Hugging Face cache into HF_HOME, or --set encoder.pretrained=false."
        raise FacefitError(f"{setting}: cannot load {name}: {error}." + advice * pretrained) from error


def widen_input(network: nn.Module, channels: int) -> None:
    """Let the first convolution take more channels than RGB. Their weights start at zero."""
    first = next(module for module in network.modules() if isinstance(module, nn.Conv2d))
    extra = first.weight.new_zeros(first.out_channels, channels - 3, *first.kernel_size)
    first.weight, first.in_channels = nn.Parameter(torch.cat([first.weight.detach(), extra], 1)), channels
