"""How long a recipe trains on 300W, and what it reaches on the validation faces. Needs no KFP, MLflow or DVC.

python benchmarks/stopwatch.py RECIPE [--set KEY=VALUE]... [--onnx FILE]

The time is from stored crops to trained weights: the priors and every stage, start-up and validation too.
`facefit evaluate` scores the ONNX file on the test faces.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from trials import Trials, dataset

from facefit.cli.output import print_table
from facefit.data.augment import Batches
from facefit.recipes import parse_settings
from facefit.recipes.schema import STAGES
from facefit.training.export import export_onnx
from facefit.training.hardware import training_device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipe")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--onnx", type=Path)
    arguments, trials, device = parser.parse_args(), Trials(dataset("300w")), training_device()
    recipe = trials.recipe(arguments.recipe, parse_settings(arguments.set))
    crops = trials.crops(recipe)

    began = time.perf_counter()
    weights = trials.train(recipe)
    seconds = time.perf_counter() - began
    steps = sum(recipe.train.stage(name).steps or 0 for name in STAGES)
    figures = f"{seconds:.1f}", f"{trials.nme(weights, recipe):.3f}"
    print_table(
        ["Device", "Steps", "Batch", "Seconds", "Validation NME"],
        [[device.type, str(steps), str(recipe.train.batch), *figures]],
    )
    if arguments.onnx:
        examples = Batches(crops, recipe, device).plain(np.arange(8)).pixels()
        export_onnx(weights.network(), examples, arguments.onnx)


if __name__ == "__main__":
    main()
