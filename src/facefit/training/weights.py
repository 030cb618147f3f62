"""A trained network's weights, with what is needed to build it again or to start from it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from torch import Tensor

from facefit.data.scheme import Scheme
from facefit.errors import RecipeError
from facefit.models.network import Network
from facefit.recipes.schema import Recipe
from facefit.training.checkpoint import load_tensors, save_tensors

# What belongs to particular points, and means nothing under another scheme even where the shapes agree.
_OF_POINTS = (
    "head.out.",
    "head.priors",
    "head.eyes",
    "head.voted",
    "head.tally",
    "identity",
    "whole_shape.",
    "offsets.out.",
    "mask.1.",
)


@dataclass(frozen=True)
class Weights:
    tensors: dict[str, Tensor]
    recipe: Recipe
    scheme: Scheme

    @classmethod
    def of(cls, network: Network) -> Self:
        tensors = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
        return cls(tensors, network.recipe, network.scheme)

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors, about = load_tensors(path)
        scheme = Scheme.model_validate_json(json.dumps(about["scheme"]))
        return cls(tensors, Recipe.model_validate(about["recipe"]), scheme)

    def save(self, path: Path) -> None:
        about = {"recipe": self.recipe.model_dump(mode="json"), "scheme": self.scheme.model_dump(mode="json")}
        save_tensors(path, self.tensors, about)

    @property
    def has_offsets(self) -> bool:
        return any(name.startswith("offsets.") for name in self.tensors)

    def network(self, recipe: Recipe | None = None) -> Network:
        """The trained network, ready to predict. A `recipe` may differ in how it decodes."""
        recipe = recipe or self.recipe
        placeholder = np.zeros((int(recipe.priors.k), self.scheme.points, 2), np.float32)
        network = Network(recipe, self.scheme, placeholder)
        if self.has_offsets:
            network.add_offsets()
        network.load_state_dict(self.tensors)
        return network.eval()


def start_from(network: Network, start: Weights) -> None:
    """Take every weight of `start` that still means the same in `network`."""
    theirs, ours = (
        f"{e.name.split('.')[0]} to stride {e.stride}{' with MFP' * e.mfp}"
        for e in (start.recipe.encoder, network.recipe.encoder)
    )
    if theirs != ours:
        raise RecipeError(
            f"--from: that model's encoder is {theirs}, and this recipe's is {ours}. "
            "Use the recipe that trained it."
        )
    own = network.state_dict()
    fitting = {name: t for name, t in start.tensors.items() if name in own and own[name].shape == t.shape}
    if not start.scheme.compatible(network.scheme):
        fitting = {name: t for name, t in fitting.items() if not any(part in name for part in _OF_POINTS)}
    network.load_state_dict(fitting, strict=False)
