"""Read labelled faces in any known format, which is told from the files themselves."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from facefit.data.orientation import to_displayed
from facefit.data.readers import coco, cofw, cvat, dlib, labelme, pts, spreadsheet, wflw, yolo
from facefit.data.readers.folder import Folder
from facefit.data.sample import Sample, refuse_errors
from facefit.data.snapshot import MANIFEST, Snapshot
from facefit.errors import FacefitError

_HEAD = 1 << 18


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Folder, list[Path]], None]
    # Whether a file is in this format, from its path and its first and last characters. None: any is.
    claims: Callable[[Path, str], bool] | None = None


FORMATS = (
    Format("300W .pts", (".pts",), pts.read),
    Format("WFLW", (".txt",), wflw.read, wflw.claims),
    Format("COFW", (".mat",), cofw.read, cofw.claims),
    Format("COCO keypoints", (".json",), coco.read, coco.claims),
    Format("LabelMe", (".json",), labelme.read, labelme.claims),
    Format("dlib XML", (".xml",), dlib.read, dlib.claims),
    Format("CVAT XML", (".xml",), cvat.read, cvat.claims),
    Format("YOLO pose", (".txt", ".yaml", ".yml"), yolo.read, yolo.claims),
    Format("CSV", (".csv", ".tsv"), spreadsheet.read, spreadsheet.claims),
)


def read_dataset(path: str | Path) -> list[Sample]:
    """Every labelled face in a folder, or in one label file.

    Only labels that cannot be read are refused. Whether the faces are fit to train on is for the check.
    """
    folder = read_folder(Path(path))
    refuse_errors(folder.problems, Path(path))
    return folder.samples


def read_folder(path: Path) -> Folder:
    """Like `read_dataset`, but faults in the labels are gathered, not raised."""
    if not path.exists():
        raise FacefitError(f"{path} does not exist")
    only = None if path.is_dir() else path.parent.resolve() / path.name
    folder = Folder(only.parent if only else path.resolve(), only)
    if (folder.root / MANIFEST).is_file() and (only is None or only.name == MANIFEST):
        folder.format, folder.samples = "facefit snapshot", Snapshot.open(folder.root).samples()
        folder.only = folder.root / MANIFEST
        return folder

    found: dict[Format, list[Path]] = defaultdict(list)
    passed_over = []
    for file in [only] if only else folder.files:
        possible = [form for form in FORMATS if file.suffix.lower() in form.suffixes]
        head = _ends(file) if any(form.claims for form in possible) else ""
        if form := next((form for form in possible if not form.claims or form.claims(file, head)), None):
            found[form].append(file)
        elif possible and file.name.lower() != "groups.csv":
            passed_over.append(file)
    if not found:
        raise FacefitError(_nothing_found(path, folder, passed_over))
    if len(found) > 1:
        kinds = " and ".join(f"{form.name} ({folder.name(files[0])})" for form, files in found.items())
        raise FacefitError(f"{path} holds labels in several formats: {kinds}. Name one label file or folder")

    ((form, files),) = found.items()
    folder.format = form.name
    form.read(folder, files)
    if not folder.samples and all(problem.severity != "error" for problem in folder.problems):
        raise FacefitError(
            f"{path} has {form.name} labels ({folder.name(files[0])}), but no face with points"
        )
    spreadsheet.apply_groups(folder)
    folder.samples = to_displayed(folder.samples)
    for file in passed_over:
        if file.suffix.lower() in set(form.suffixes) - {".txt", ".yaml", ".yml"}:
            folder.warn(folder.name(file), "ignored", f"not read: it holds no points as {form.name}")
    return folder


def _ends(file: Path) -> str:
    """Enough of a file to tell its format. Decoding faults are for its reader to report."""
    with file.open("rb") as stream:
        head = stream.read(_HEAD)
        stream.seek(max(len(head), file.stat().st_size - _HEAD))
        return (head + stream.read(_HEAD)).decode("utf-8-sig", errors="ignore").replace("\0", "")


def _nothing_found(path: Path, folder: Folder, passed_over: list[Path]) -> str:
    if not folder.files:
        return f"{path} is empty: it should hold photos and their labels"
    known = ", ".join(form.name for form in FORMATS)
    others = f" ({', '.join(map(folder.name, passed_over[:3]))}: not recognised)" if passed_over else ""
    message = f"{path} has no landmark labels{others}. facefit reads {known}"
    if any(file.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xls", ".ods") for file in folder.files):
        message += ". A CSV has one row for each face, under a header such as image,x0,y0,x1,y1,..."
    return message
