"""The three stages: the first stage on subset A, the offset network on B, then both on all training faces."""

from pathlib import Path

import numpy as np
import torch

from facefit.data import shapes
from facefit.data.augment import Batches
from facefit.data.crops import Crops
from facefit.models.network import Network
from facefit.recipes.schema import Recipe, StageName
from facefit.training.callback import Callback
from facefit.training.hardware import prepare, training_device
from facefit.training.loop import Trainer
from facefit.training.weights import Weights, start_from


def stage_faces(recipe: Recipe, name: StageName, crops: Crops) -> np.ndarray:
    """Subset B is set aside only for a stage that trains on it."""
    if name == "joint" or not recipe.train.offsets.steps:
        return np.flatnonzero(crops.training)
    return crops.subsets(recipe.train.subset_a, recipe.seed)[name == "offsets"]


def with_rare_repeated(faces: np.ndarray, crops: Crops, most: int) -> np.ndarray:
    """An epoch's faces. One far from the mean shape, by pose or expression, comes up to `most` times."""
    if most == 1:
        return faces
    points = crops.points[faces]
    distances = np.nan_to_num(shapes.misfit(shapes.as_complex(points), shapes.mean_shape(points)))
    return faces.repeat(
        ((distances / max(np.median(distances), 1e-9)) ** 2).round().clip(1, most).astype(int)
    )


def build(
    recipe: Recipe,
    name: StageName,
    crops: Crops,
    priors: np.ndarray,
    previous: Weights | None,
    start: Weights | None,
) -> Network:
    """The network as the stage finds it: the `previous` stage's weights, and for the parts that are new,
    those of the model to `start` from, or else pretrained ones."""
    torch.manual_seed(recipe.seed)
    network = Network(recipe, crops.scheme, priors, download=previous is None and start is None)
    if name != "backbone":
        known = [weights for weights in (previous, start) if weights and weights.has_offsets]
        network.add_offsets(
            download=all(weights.recipe.offsets.kind != recipe.offsets.kind for weights in known)
        )
    if start is not None:
        start_from(network, start)
    if previous is not None:
        network.load_state_dict(previous.tensors, strict=previous.has_offsets)
    return network


def train_stage(
    recipe: Recipe,
    name: StageName,
    crops: Crops,
    priors: np.ndarray,
    previous: Weights | None = None,
    start: Weights | None = None,
    callback: Callback | None = None,
    checkpoints: Path | None = None,
) -> Weights:
    """Run one stage of a resolved recipe, on a GPU if there is one. Needs no KFP, MLflow or DVC."""
    device = training_device()
    prepare(device)
    network = build(recipe, name, crops, priors, previous, start)
    faces = with_rare_repeated(stage_faces(recipe, name, crops), crops, recipe.train.repeat_rare)
    Trainer(network, name, Batches(crops, recipe, device), faces, callback or Callback()).run(checkpoints)
    return Weights.of(network)
