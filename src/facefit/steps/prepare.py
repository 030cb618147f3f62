"""The steps before training: crops, and the priors with a picture of what the network will see."""

from pathlib import Path

import cv2
import numpy as np

from facefit.data.crops import Crops, write_crops
from facefit.evaluation.drawing import BACKGROUND, GREEN, draw_points, save_sheet
from facefit.ops.events import Progress
from facefit.steps.context import Context, step

PRIORS, PRIORS_PICTURE = "priors.npy", "priors.png"
TILE = 192


def make_crops(context: Context) -> str:
    progress = Progress(context.step)
    return context.make(
        "crops", lambda folder: write_crops(context.snapshot, context.recipe.crop, folder, progress)
    )


def make_priors(context: Context) -> str:
    def write(folder: Path) -> None:
        from facefit.data.priors import fit_priors

        shapes = fit_priors(Crops.open(context.result("crops")), context.recipe)
        np.save(folder / PRIORS, shapes)
        blank = np.full((TILE, TILE, 3), BACKGROUND, np.uint8) + 16
        captions = [f"prior {number}" for number in range(len(shapes))]
        save_sheet([tile(blank, shape) for shape in shapes], folder / PRIORS_PICTURE, captions, columns=5)

    return context.make("priors", write) or f"k = {context.recipe.priors.k}"


def draw_augmented(context: Context, path: Path) -> None:
    """A sheet of one batch. The first training step draws it, because only that one has torch loaded."""
    import torch

    from facefit.data.augment import Batches

    crops, rng = Crops.open(context.result("crops")), np.random.default_rng(context.recipe.seed)
    faces = np.resize(rng.permutation(np.flatnonzero(crops.training)), 32)
    batch = Batches(crops, context.recipe, torch.device("cpu")).draw(faces, rng, context.recipe.augment)
    points = np.where(batch.labelled.numpy()[..., None], batch.points.numpy(), np.nan)
    save_sheet(list(map(tile, batch.pixels(), points, strict=True)), path)


def tile(rgb: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A crop at a size that can be looked at, with its (N, 2) points in crop units."""
    large = cv2.resize(rgb, (TILE, TILE))
    draw_points(large, points * TILE - 0.5, GREEN)
    return large


crop = step("crop")(make_crops)
priors = step("priors")(make_priors)
