"""A trained network as one self-contained ONNX file, checked against the network that it came from."""

import json
import math
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from facefit.errors import FacefitError
from facefit.inference.landmarker import FORMAT, METADATA_KEY, Landmarker
from facefit.models.light_offsets import confidence
from facefit.models.network import Network

_TOLERANCES = {"points": 1e-3, "confidence": 1e-2, "pose": 0.1}


class Exported(nn.Module):
    """uint8 (B, S, S, 3) crops to points in crop units, confidence and pose in degrees."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.order = network.scheme.flip_order() if network.recipe.export.mirror_average else None

    def forward(self, crops: Tensor) -> dict[str, Tensor]:
        images = crops.permute(0, 3, 1, 2).float()
        mirrored = None
        if self.order:
            no = torch.zeros_like(images[:, 0, 0, 0])
            images, mirrored = torch.cat([images, images.flip(3)]), torch.cat([no, no + 1])
        outputs = self.network(images, mirrored)
        found = {"points": outputs.points}
        if outputs.refined is not None and outputs.refined.doubt is not None:
            found["confidence"] = confidence(outputs.refined.doubt)
        if outputs.pose is not None:
            found["pose"] = outputs.pose * (180 / math.pi)
        return {name: self._average(name, both) for name, both in found.items()} if self.order else found

    def _average(self, name: str, both: Tensor) -> Tensor:
        plain, mirrored = both.chunk(2)
        if name == "points":
            mirrored = torch.tensor([1.0, 0.0]) + torch.tensor([-1.0, 1.0]) * mirrored
        mirrored = mirrored * torch.tensor([-1.0, 1.0, -1.0]) if name == "pose" else mirrored[:, self.order]
        return (plain + mirrored) / 2


@torch.no_grad()
def export_onnx(network: Network, crops: np.ndarray, path: Path) -> float:
    """Write the file and check it on `crops`. Returns the largest usual gap in points, in crop units."""
    exported = Exported(network.cpu()).eval()
    expected = {name: value.numpy() for name, value in exported(torch.from_numpy(crops)).items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter takes a second, where the one built on torch.export takes ten or more.
        torch.onnx.export(
            exported,
            (torch.from_numpy(crops[:1]),),
            path,
            dynamo=False,
            opset_version=18,
            input_names=["crops"],
            output_names=list(expected),
            dynamic_axes={name: {0: "faces"} for name in ("crops", *expected)},
        )
    model = onnx.load(path)
    for output in model.graph.output:
        for axis, size in zip(
            output.type.tensor_type.shape.dim[1:], expected[output.name].shape[1:], strict=True
        ):
            axis.dim_value = size
    metadata = {
        "format": FORMAT,
        "scheme": network.scheme.model_dump(mode="json"),
        "crop": network.recipe.crop.model_dump(mode="json", exclude={"around"}),
    }
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(metadata)})
    onnx.save(model, path)
    return check_parity(path, crops, expected)


def check_parity(path: Path, crops: np.ndarray, expected: dict[str, np.ndarray]) -> float:
    """Rounding can tip the choice between tied priors or cells, so a few points may differ, but not most."""
    found = Landmarker.load(path).session.run(list(expected), {"crops": crops})
    gaps = {}
    for (name, wanted), got in zip(expected.items(), found, strict=True):
        gaps[name] = float(np.quantile(np.abs(got - wanted), 0.8)) if np.isfinite(got).all() else math.inf
        if not gaps[name] <= _TOLERANCES[name]:
            raise FacefitError(f"the ONNX model's {name} differ from the torch model's by {gaps[name]:.2g}")
    return gaps["points"]
