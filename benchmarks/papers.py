"""The papers' recipes on 300W's test faces, beside the published scores.

python benchmarks/papers.py [ROW...] [--full] [--project DIR]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from trials import dataset, run

from facefit.cli.output import print_table

FIRST_STAGE = {"offsets.kind": "none", "train.joint.epochs": 0}
# Recipe, published NME, what defines the row, and the scaled schedule.
ROWS: dict[str, tuple[str, str, dict[str, Any], dict[str, Any]]] = {
    "pla": (
        "pla",
        "4.54",
        {},
        {
            "train.steps": 4500,
            "train.batch": 8,
            "train.backbone.decay": "linear",
            "train.backbone.warmup": 0.02,
        },
    ),
    "awmop-first-stage": (
        "awmop",
        "",
        FIRST_STAGE,
        {"train.backbone.steps": 1200, "train.batch": 8, "train.backbone.lr": 4e-4},
    ),
    "awmop": (
        "awmop",
        "3.41",
        {},
        {"train.batch": 4, "train.backbone.steps": 100, "train.offsets.steps": 50, "train.joint.steps": 3},
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--full", action="store_true", help="the papers' own schedules, which need a GPU")
    parser.add_argument("--project", help="a folder in which to keep the runs, for `facefit ui`")
    arguments, table = parser.parse_args(), []
    with TemporaryDirectory() as scratch:
        (project := Path(arguments.project or scratch)).mkdir(exist_ok=True)
        for row in arguments.rows:
            recipe, published, settings, scaled = ROWS[row]
            settings = settings | ({} if arguments.full else scaled)
            result = run(project, "--data", dataset("300w"), "--recipe", recipe, settings=settings)
            scores = result["metrics"]
            figures = [scores["nme"], *(scores["subsets"][name]["nme"] for name in ("common", "challenging"))]
            figures += [scores["nme_interpupil"], result["core_minutes"]]
            table.append([row, *(f"{figure:.2f}" for figure in figures), published])
    print_table(["Run", "Full", "Common", "Challenging", "Inter-pupil", "Core-minutes", "Published"], table)


if __name__ == "__main__":
    main()
