"""`facefit predict`."""

import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facefit.cli.output import JsonFlag, err, out
from facefit.errors import FacefitError

if TYPE_CHECKING:
    from facefit.inference.detector import Detector
    from facefit.inference.landmarker import Landmarker
    from facefit.prediction.photos import Result

ModelArgument = Annotated[str, typer.Argument(help="An .onnx file, or models:/NAME@champion.")]
BoxesOption = Annotated[Path | None, typer.Option(metavar="CSV", help="Boxes to use: image,x1,y1,x2,y2.")]


def predict(
    model: ModelArgument,
    inputs: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    boxes: BoxesOption = None,
    detector: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A copy of YuNet, in place of the download.")
    ] = None,
    threshold: Annotated[
        float, typer.Option(min=0.1, max=1, help="The least score of a detected face.")
    ] = 0.6,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the photos with points drawn on.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a row for each face.")] = None,
    coco: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write COCO keypoints, as pre-labels.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the --csv or --coco file.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the faces in photos, and their landmarks."""
    from facefit.prediction import writers
    from facefit.prediction.photos import list_photos, predict_photos

    if boxes and detector:
        raise FacefitError("give --boxes or --detector, not both")
    files = [path for path in (csv, coco) if path]
    photos = list_photos(inputs)
    _check_outputs(files, [Path(model), *photos, *filter(None, [boxes, detector])], overwrite)
    landmarker = load_landmarker(model)
    if boxes:
        from facefit.prediction.boxes import read_boxes

        given = read_boxes(boxes, photos, [path for path in inputs if path.is_dir()])
    results = predict_photos(
        landmarker, photos, given if boxes else _load_detector(detector, threshold), draw
    )

    tally: Counter[str] = Counter()
    with ExitStack() as stack:
        about = {"model": model, "scheme": landmarker.scheme["name"], "boxes": str(boxes or "YuNet")}
        outputs = [stack.enter_context(writers.json_writer(sys.stdout, about))] if as_json else []
        for path, writer in ((csv, writers.csv_writer), (coco, writers.coco_writer)):
            outputs += [stack.enter_context(writer(path, landmarker.scheme))] if path else []
        # A status line would be torn by results that go to the same terminal.
        quiet = out.is_terminal if as_json else not (files or draw)
        status = None if quiet else stack.enter_context(err.status("Predicting"))
        for done, result in enumerate(results, 1):
            if result.error:
                err.print(f"error: {_printable(result.path)}: {result.error}")
            for write in outputs or ([] if draw else [_print_summary]):
                write(result)
            tally.update(faces=len(result.faces), failed=bool(result.error))
            tally["empty"] += not (result.faces or result.error)
            if status:
                status.update(f"Predicting: {done} of {len(photos)} photos")

    without = f"with no box in {boxes}" if boxes else "with no face"
    counts = {"Photos": len(photos), "faces": tally["faces"], f"photos {without}": tally["empty"]}
    err.print(", ".join(f"{name}: {count}" for name, count in counts.items()), end="")
    err.print(f", photos that failed: {tally['failed']}" if tally["failed"] else "")
    if written := [*files, *filter(None, [draw])]:
        err.print(f"Wrote {', '.join(map(str, written))}")
    elif not as_json:
        err.print("For the points themselves, add --json, --csv FILE, --coco FILE or --draw DIR.")
    if tally["failed"]:
        raise typer.Exit(1)


def load_landmarker(model: str) -> Landmarker:
    """On one thread, because the commands run a photo on each core."""
    from facefit.inference.landmarker import Landmarker

    try:
        return Landmarker.load(model, threads=1)
    except ValueError as error:
        raise FacefitError(str(error)) from None


def _load_detector(path: Path | None, threshold: float) -> Detector:
    from facefit.inference.detector import Detector

    try:
        return Detector(path, threshold)
    except ValueError as error:
        raise FacefitError(str(error)) from None


def _check_outputs(outputs: list[Path], inputs: list[Path], overwrite: bool) -> None:
    """Pre-labels get corrected by hand, so a second run must not quietly replace them."""
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise FacefitError("--csv and --coco name the same file")
    for path in filter(Path.exists, outputs):
        if not path.is_file() or any(given.exists() and path.samefile(given) for given in inputs):
            raise FacefitError(f"{path} is an input, or not a plain file: choose another name for the output")
        if not overwrite:
            raise FacefitError(f"{path} exists: choose another name, or add --overwrite")


def _printable(path: Path) -> str:
    return "".join(character if character.isprintable() else "?" for character in str(path))


def _print_summary(result: Result) -> None:
    name = _printable(result.path)
    if not (result.faces or result.error):
        print(f"{name}: no face")
    for box, face in zip(result.boxes, result.faces, strict=True):
        parts = [f"{len(face.points)} points in box {','.join(f'{value:.0f}' for value in box)}"]
        if face.confidence is not None:
            parts.append(f"mean confidence {face.confidence.mean():.2f}")
        if face.pose is not None:
            parts.append("yaw {:.0f}°, pitch {:.0f}°, roll {:.0f}°".format(*face.pose))
        print(f"{name}: {'; '.join(parts)}")
