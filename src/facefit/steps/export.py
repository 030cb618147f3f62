"""The export step: the last stage's weights to a checked ONNX file."""

import shutil
from pathlib import Path

import numpy as np

from facefit.data.crops import Crops
from facefit.ops.packaging import ONNX, WEIGHTS
from facefit.steps.context import Context, step

_CHECKED_FACES = 8


@step("export")
def export(context: Context) -> str:
    def write(folder: Path) -> None:
        import torch

        from facefit.data.augment import Batches
        from facefit.training.export import export_onnx
        from facefit.training.weights import Weights

        trained = context.store.require(str(context.plan.trained_before("export"))) / WEIGHTS
        crops = Crops.open(context.result("crops"))
        faces = np.resize(np.arange(len(crops.points)), _CHECKED_FACES)
        pixels = Batches(crops, context.recipe, torch.device("cpu")).plain(faces).pixels()
        export_onnx(Weights.load(trained).network(context.recipe), pixels, folder / ONNX)
        shutil.copyfile(trained, folder / WEIGHTS)

    reused = context.make("export", write)
    return reused or f"{(context.result('export') / ONNX).stat().st_size / 1e6:.1f} MB, agrees with torch"
