"""`facefit evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from facefit.cli.output import JsonFlag, err, out, print_json, print_table
from facefit.cli.predict import BoxesOption, ModelArgument, load_landmarker


def evaluate(
    model: ModelArgument,
    data: Annotated[Path, typer.Option(help="Labelled faces, in any format. They are read where they are.")],
    boxes: BoxesOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model on a dataset's test faces, or on all that it has not trained on if there is no split."""
    from facefit.evaluation import in_place
    from facefit.ops.registry import fetch_model
    from facefit.project import Project

    files = fetch_model(Project.open(), model)
    with err.status("Scoring"):
        result = in_place.evaluate(load_landmarker(str(files.onnx)), data, files.trained_on, boxes)
    if as_json:
        print_json({"format": 1, "model": model, "data": str(data), **result})
    else:
        _print_scores(result)
    for note in result["notes"]:
        (err if as_json else out).print(note)


def _print_scores(result: dict[str, Any]) -> None:
    which = "test faces" if result["split"] == "test" else "faces"
    out.print(f"{result['faces']} {which}; normaliser: {result['normaliser']}; boxes: {result['boxes']}\n")
    columns = {"nme": "NME %", "nme_interpupil": "Inter-pupil %", "failure_rate": "Failures %", "auc": "AUC"}
    columns = {key: title for key, title in columns.items() if result[key] is not None}
    print_table(
        ["Subset", "Faces", *columns.values()],
        [
            [name, row["faces"], *(_figure(row, key) for key in columns)]
            for name, row in [("All", result), *result["subsets"].items()]
        ],
    )
    out.print(f"\nThe mean shape scores {result['mean_shape_nme']:.2f}.")
    if (correlation := result["confidence_correlation"]) is not None:
        out.print(f"Confidence has a rank correlation of {correlation:.2f} with the error.")


def _figure(row: dict[str, Any], key: str) -> str | None:
    return None if row[key] is None else format(row[key], ".3f" if key == "auc" else ".2f")
