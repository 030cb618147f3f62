"""`facefit data check`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facefit.cli.output import JsonFlag, out, print_json

if TYPE_CHECKING:
    from facefit.data.check import Checked


def check(
    path: Annotated[Path, typer.Argument(help="A folder of photos and labels, or one label file.")],
    scheme: Annotated[str | None, typer.Option(help="A scheme file, or 300w, wflw or cofw.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List every problem in a dataset, and draw a contact sheet. Errors give exit status 1."""
    from facefit.data.check import check_dataset
    from facefit.data.sheet import draw_contact_sheet
    from facefit.data.splits import short_hash
    from facefit.project import Project

    project = Project.open()
    checked = check_dataset(path, scheme or project.settings.scheme)
    sheet = None
    if checked.samples:
        place = path.resolve()
        sheet = project.state / "checks" / f"{place.stem[:60]}-{short_hash(str(place))[:6]}.png"
        draw_contact_sheet(checked, sheet)
    summary = _summary(checked, sheet)
    if as_json:
        print_json(summary)
    else:
        _print(checked, summary)
    if not checked.ok:
        raise typer.Exit(1)


def _summary(checked: Checked, sheet: Path | None) -> dict[str, Any]:
    splits = Counter("excluded" if record.excluded else record.split for record in checked.records)
    severities = Counter(problem.severity for problem in checked.problems)
    return {
        "ok": checked.ok,
        "format": checked.format,
        "faces": checked.faces,
        "photos": len({record.photo for record in checked.records}),
        "groups": len({record.group for record in checked.records}),
        "scheme": checked.scheme.model_dump(mode="json", exclude={"shape"}) if checked.scheme else None,
        "splits": {split: splits[split] for split in ("train", "val", "test", "excluded")},
        "subsets": dict(
            sorted(Counter(name for record in checked.records for name in record.subsets).items())
        ),
        "errors": severities["error"],
        "warnings": severities["warning"],
        "problems": [asdict(problem) for problem in checked.problems],
        "notes": checked.notes,
        "contact_sheet": sheet and str(sheet),
    }


def _print(checked: Checked, summary: dict[str, Any]) -> None:
    # Errors come last, where a long list of warnings cannot push them off the screen.
    for problem in sorted(checked.problems, key=lambda problem: problem.severity == "error"):
        out.print(f"{problem.severity}: {problem}", style="red" if problem.severity == "error" else None)
    scheme = checked.scheme
    lines = {
        "Format": checked.format,
        "Faces": f"{checked.faces} ({summary['photos']} usable photos, {summary['groups']} groups)",
        "Scheme": scheme
        and f"{scheme.name}: {scheme.points} points, {len(scheme.mirror or [])} mirror pairs",
        "Splits": ", ".join(f"{count} {split}" for split, count in summary["splits"].items() if count),
        "Subsets": ", ".join(f"{count} {name}" for name, count in summary["subsets"].items()),
        "Sheet": summary["contact_sheet"],
    }
    if checked.problems:
        out.print()
    for label, value in [*lines.items(), *(("Note", note) for note in checked.notes)]:
        if value:
            out.print(f"{label:<8} {value}")
    verdict = "Nothing stops a run." if checked.ok else "Correct the errors before training."
    out.print(f"Errors: {summary['errors']}. Warnings: {summary['warnings']}. {verdict}")
