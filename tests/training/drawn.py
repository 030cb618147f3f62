"""Drawn faces, made ready for training at the smallest size."""

from facefit.data.crops import Crops, write_crops
from facefit.data.priors import fit_priors
from facefit.data.snapshot import write_snapshot
from facefit.data.synthetic import draw_dataset
from facefit.recipes import load_recipe, override
from facefit.recipes.resolve import resolve
from facefit.recipes.schema import STAGES
from facefit.training.stages import train_stage

TINY = {"crop.size": 32, "encoder.pretrained": False, "train.batch": 4}


def steps(backbone, offsets, joint):
    return {"train.backbone.steps": backbone, "train.offsets.steps": offsets, "train.joint.steps": joint}


def train(recipe, crops, priors, start=None, callback=None, folder=None):
    weights = None
    for stage in STAGES:
        if recipe.train.stage(stage).steps:
            if folder:
                (folder / stage).mkdir(parents=True, exist_ok=True)
            weights = train_stage(
                recipe, stage, crops, priors, weights, start, callback, folder and folder / stage
            )
    return weights


class Drawn:
    def __init__(self, root):
        self.root, self.folder = root, root / "faces"
        draw_dataset(self.folder, faces=80)
        self.snapshot = write_snapshot(self.folder, root / "snapshot")
        write_crops(self.snapshot, self.recipe().crop, root)
        self.crops = Crops.open(root)
        self.priors = fit_priors(self.crops, self.recipe())

    def recipe(self, name="demo", settings=None, scheme=None):
        recipe = override(load_recipe(name), TINY | (settings or {}))
        return resolve(recipe, scheme or self.snapshot.scheme, len(self.snapshot.indices("train")))
