"""Fit a recipe to a dataset: settle what it left open, and refuse what cannot work."""

import math
from typing import Any

from facefit.data.pose import can_fit_pose
from facefit.data.scheme import Scheme
from facefit.errors import FacefitError
from facefit.recipes import override
from facefit.recipes.schema import STAGES, Recipe, StageName

SMOKE_STEPS = 3


def resolve(recipe: Recipe, scheme: Scheme, faces: int, smoke: bool = False) -> Recipe:
    """The recipe for `faces` training faces, with no "auto" left and a number of steps for each stage."""
    if faces < 2:
        raise FacefitError(f"the data has {faces} training faces; add more")
    if recipe.crop.size % 32 and (recipe.encoder.stride == 32 or recipe.offsets.kind == "vgg"):
        raise FacefitError(f"crop.size is {recipe.crop.size}, but this network needs a multiple of 32")
    settled: dict[str, Any] = {"hybrid.neighbours": min(recipe.hybrid.neighbours, scheme.points - 1)}
    if recipe.crop.scale == "auto":  # AWMOP 4.2: 10% more than the box, but 20% for WFLW and none for COFW.
        settled["crop.scale"] = {98: 1.2, 29: 1.0}.get(scheme.points, 1.1)

    # PLA's Table I: 16 priors are best for WFLW's 98 points, and 9 for 300W.
    k = min(16 if scheme.points == 98 else 9, faces) if recipe.priors.k == "auto" else recipe.priors.k
    if recipe.head == "priors" and k > faces:
        raise FacefitError(
            f"priors.k is {k}, but there are only {faces} training faces: --set priors.k={faces}"
        )
    settled |= {"priors.k": k, "priors.top": min(recipe.priors.top, k)}

    if not can_fit_pose(scheme) and (recipe.pose.predict is True or recipe.pose.gamma != "none"):
        raise FacefitError(
            f"the recipe needs head poses, but the scheme {scheme.name!r} lacks the points to fit them "
            "from: name them under `pose` in a scheme file, or --set pose.predict=false --set pose.gamma=none"
        )
    settled["pose.predict"] = bool(recipe.pose.predict) and can_fit_pose(scheme)
    if not settled["pose.predict"]:
        settled["pose.gamma"] = "none"  # AWMOP's "without HPP" also means γ = 1.

    if recipe.crop.around == "box":
        settled["crop.looks"] = 1  # A second look frames the points, which this network never saw.
    if not recipe.encoder.pretrained:
        settled["encoder.frozen"] = 0  # Random filters are not worth keeping.
    if scheme.flip_order() is None:
        settled |= {"augment.flip": 0.0, "export.mirror_average": False}
    if recipe.offsets.kind != "light":
        settled["augment.faceless"] = 0.0  # Only the light offset network learns confidence.

    for name, steps in _schedule(recipe, faces).items():
        settled[f"train.{name}.steps"] = min(steps, SMOKE_STEPS) if smoke else steps
    return override(recipe, settled)


def _schedule(recipe: Recipe, faces: int) -> dict[StageName, int]:
    """Each stage's epochs as steps, scaled together to `train.steps` or into the recipe's bounds."""
    train, split = recipe.train, recipe.offsets.kind != "none"
    shares = {"backbone": train.subset_a if split else 1, "offsets": (1 - train.subset_a) * split, "joint": 1}
    natural = {name: train.stage(name).epochs * shares[name] * faces / train.batch for name in STAGES}
    total = sum(natural.values())
    wanted = train.steps or min(max(total, train.min_steps), train.max_steps or math.inf)
    steps = {}
    for name in STAGES:
        fixed = train.stage(name).steps
        scaled = max(1, round(natural[name] * wanted / total)) if natural[name] else 0
        steps[name] = scaled if fixed is None or not shares[name] else fixed
    if not steps["backbone"]:
        raise FacefitError("the first stage has no steps: set train.backbone.epochs or train.backbone.steps")
    if split and not steps["offsets"] + steps["joint"]:
        raise FacefitError(
            "the offset network is never trained: set train.offsets.epochs, or offsets.kind=none"
        )
    return steps
