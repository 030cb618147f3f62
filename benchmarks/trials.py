"""What the training benchmarks share: the public data, whole runs, and quick trials on validation faces."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from facefit.data.augment import Batches
from facefit.data.crops import Crops, write_crops
from facefit.data.priors import fit_priors
from facefit.data.snapshot import write_snapshot
from facefit.recipes import Recipe, load_recipe, override
from facefit.recipes.resolve import resolve
from facefit.recipes.schema import STAGES
from facefit.training.callback import Callback
from facefit.training.hardware import training_device
from facefit.training.loop import Trainer
from facefit.training.stages import train_stage
from facefit.training.weights import Weights

FACEFIT = [sys.executable, "-c", "from facefit.cli import main; main()"]


def dataset(name: str) -> Path:
    if "FACEFIT_DATASETS" not in os.environ:
        sys.exit("set FACEFIT_DATASETS to the folder that holds the public datasets")
    return Path(os.environ["FACEFIT_DATASETS"], name).resolve()


def run(folder: Path, *arguments: object, settings: dict[str, Any] | None = None) -> dict[str, Any]:
    """`facefit run` in the project `folder`. Adds `minutes` and `core_minutes` to its result."""
    changes = [part for key, value in (settings or {}).items() for part in ("--set", f"{key}={value}")]
    began = os.times()
    output = subprocess.check_output([*FACEFIT, "run", "--json", *map(str, arguments), *changes], cwd=folder)
    _, _, user, system, elapsed = np.subtract(os.times(), began) / 60
    return json.loads(output) | {"minutes": elapsed, "core_minutes": user + system}


class Trials:
    """Trains in this process, with no pipeline around it, and never opens a test face."""

    def __init__(self, data: Path) -> None:
        self._scratch = TemporaryDirectory()
        self.snapshot = write_snapshot(data, Path(self._scratch.name, "snapshot"))
        self._crops: dict[object, Crops] = {}

    def recipe(self, name: str, settings: dict[str, Any]) -> Recipe:
        faces = len(self.snapshot.indices("train"))
        return resolve(override(load_recipe(name), settings), self.snapshot.scheme, faces)

    def crops(self, recipe: Recipe) -> Crops:
        if recipe.crop not in self._crops:
            folder = Path(self._scratch.name, f"crops{len(self._crops)}")
            folder.mkdir()
            write_crops(self.snapshot, recipe.crop, folder)
            self._crops[recipe.crop] = Crops.open(folder)
        return self._crops[recipe.crop]

    def train(self, recipe: Recipe) -> Weights:
        crops, weights = self.crops(recipe), None
        priors = fit_priors(crops, recipe)
        for stage in STAGES:
            if recipe.train.stage(stage).steps:
                weights = train_stage(recipe, stage, crops, priors, weights)
        assert weights is not None
        return weights

    def nme(self, weights: Weights, recipe: Recipe) -> float:
        """On validation faces, decoded as `recipe` says."""
        crops = self.crops(recipe)
        faces, batches = np.flatnonzero(~crops.training), Batches(crops, recipe, training_device())
        return Trainer(weights.network(recipe), "backbone", batches, faces, Callback()).validate(faces)
