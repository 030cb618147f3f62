"""What each part of a recipe is worth, on 300W's validation faces, with the spread between seeds.

python benchmarks/ablations.py {awmop,pla,fast} [--seeds N] [--full]
"""

import argparse
import sys
from typing import Any

import numpy as np
from trials import Trials, dataset

from facefit.cli.output import print_table

FIRST_STAGE = {"offsets.kind": "none", "train.joint.epochs": 0}
# Each table: its reduced schedule, then its rows. The first row is what the others are compared with.
TABLES: dict[str, tuple[dict[str, Any], dict[str, dict[str, Any]]]] = {
    "awmop": (
        {
            "crop.size": 128,
            "train.batch": 8,
            "train.backbone.steps": 500,
            "train.backbone.lr": 5e-4,
            "train.offsets.steps": 30,
            "train.joint.steps": 0,
        },
        {
            "MFP + HPP, γ from the label": FIRST_STAGE,
            "without MFP": FIRST_STAGE | {"encoder.mfp": False},
            "without HPP (γ = 1)": FIRST_STAGE | {"pose.predict": False},
            "γ as printed": FIRST_STAGE | {"pose.gamma": "printed"},
            "with OPN": {},
        },
    ),
    "pla": (
        {"crop.size": 96, "train.batch": 16, "train.steps": 500, "train.backbone.decay": "linear"},
        {
            "k = 9, top-3": {},
            "k = 9, top-1": {"priors.top": 1},
            "k = 4, top-3": {"priors.k": 4},
            "k = 16, top-3": {"priors.k": 16},
        },
    ),
    "fast": (
        {"train.steps": 400},
        {
            "fast": {},
            "without the offset network": {"offsets.kind": "none"},
            "no filters for each point": {"offsets.point_filters": 0},
            "no context": {"offsets.context": False},
            "not told of mirroring": {"offsets.mirror_aware": False},
            "one prior": {"priors.k": 1},
            "without HPP": {"pose.predict": False},
            "AdamW for Muon": {"train.optimizer": "adam"},
            "no layer frozen": {"encoder.frozen": 0},
            "not pretrained": {"encoder.pretrained": False},
        },
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=TABLES)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--full", action="store_true", help="the recipe's own size and schedule")
    arguments = parser.parse_args()
    reduced, rows = TABLES[arguments.recipe]
    trials, scores = Trials(dataset("300w")), {name: list[float]() for name in rows}
    for seed in range(arguments.seeds):
        weights = None
        for name, change in rows.items():
            recipe = trials.recipe(
                arguments.recipe, ({} if arguments.full else reduced) | change | {"seed": seed}
            )
            if weights is None or "priors.top" not in change:  # that row only decodes the one before anew
                weights = trials.train(recipe)
            scores[name].append(trials.nme(weights, recipe))
            print(f"seed {seed}, {name}: {scores[name][-1]:.3f}", file=sys.stderr, flush=True)

    first = np.mean(next(iter(scores.values())))
    print_table(
        ["Variant", "NME", "Change", "Range over seeds"],
        [
            (n, f"{np.mean(s):.2f}", f"{np.mean(s) - first:+.2f}", f"{np.ptp(s):.2f}")
            for n, s in scores.items()
        ],
    )


if __name__ == "__main__":
    main()
