"""`facefit data`: check, version and share datasets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facefit.cli.check import check
from facefit.cli.output import JsonFlag, err, out, print_json, print_table

if TYPE_CHECKING:
    from facefit.data.versions import DataVersions

app = typer.Typer(help="Check, version and share datasets.", no_args_is_help=True)
app.command()(check)

Name = Annotated[str | None, typer.Option(help="The model's name. Default: the project's.")]


def _versions() -> DataVersions:
    from facefit.data.versions import DataVersions
    from facefit.project import Project

    return DataVersions(Project.open())


def _name(versions: DataVersions, given: str | None) -> str:
    """A project that has seen only the demo has no name, and then the demo's data is all there is to mean."""
    only = versions.names() if given is None and versions.project.own_name is None else []
    return only[0] if len(only) == 1 else versions.project.name(given)


@app.command()
def add(
    path: Annotated[Path, typer.Argument(help="A dataset's folder or label file. It is only read.")],
    name: Annotated[
        str | None, typer.Option(help="The model's name. Default: the project's, or else the folder's.")
    ] = None,
    scheme: Annotated[str | None, typer.Option(help="A scheme file, or a built-in scheme's name.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a dataset and store it as the latest version."""
    from facefit.data.snapshot import Snapshot

    versions = _versions()
    before = versions.history(versions.project.name_for(path, name))
    version = versions.add(path, name, scheme)
    changed = not before or before[-1].hash != version.hash
    snapshot = Snapshot.open(versions.checkout(version.hash))
    splits = {split: len(snapshot.indices(split)) for split in ("train", "val", "test")}
    if as_json:
        print_json({**version.model_dump(), "changed": changed, "splits": splits, "notes": snapshot.notes})
        return
    for note in snapshot.notes:
        err.print(f"note: {note}")
    counts = ", ".join(f"{count} {split}" for split, count in splits.items())
    out.print(
        f"{'Added' if changed else 'Unchanged:'} {version.name} {version.hash[:12]}: "
        f"{version.faces} faces ({counts}), {version.points} points."
    )
    option = "" if version.name == versions.project.own_name else f" --name {version.name}"
    err.print(f"Train on it with: facefit run{option}")


@app.command("list")
def list_versions(
    name: Annotated[str | None, typer.Option(help="Only this model's data.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the versions of the data, oldest first."""
    versions = _versions()
    rows = []
    for each in versions.names() if name is None else [name]:
        history = versions.history(each)
        rows += [(version, version is history[-1]) for version in history]
    if as_json:
        print_json([{**version.model_dump(), "latest": latest} for version, latest in rows])
    elif not rows:
        err.print("No data yet. Add some with: facefit data add PATH")
    else:
        print_table(
            ["name", "hash", "faces", "points", "MB", "added (UTC)", ""],
            [
                (
                    version.name,
                    version.hash[:12],
                    version.faces,
                    version.points,
                    f"{version.size / 1e6:.1f}",
                    version.added[:16].replace("T", " "),
                    "latest" if latest else "",
                )
                for version, latest in rows
            ],
        )


@app.command()
def push(name: Name = None, as_json: JsonFlag = False) -> None:
    """Upload the data to the remote, and point schedules at its latest version."""
    versions = _versions()
    mine = versions.resolve(_name(versions, name))
    pushed = versions.push(mine.name)
    if as_json:
        print_json(
            {"name": mine.name, "hash": mine.hash, "latest": pushed.latest.hash, "files": pushed.files}
        )
        return
    out.print(f"Pushed {mine.name} {mine.hash[:12]}: {pushed.files} new files.")
    if pushed.latest.hash != mine.hash:
        out.print(f"The remote's latest is still {pushed.latest.hash[:12]}, which was added after it.")


@app.command()
def pull(
    name: Name = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="Take the last push, and update data.dvc.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Download the version that data.dvc names."""
    from facefit.data.demo import demo_project
    from facefit.data.versions import DataVersions
    from facefit.project import DEMO

    versions = _versions()
    name = _name(versions, name)
    if name == DEMO and not versions.project.settings.remote:
        # The demo's faces are drawn, not downloaded.
        versions = DataVersions(demo_project())
    pulled = versions.pull(name, latest)
    if as_json:
        newer = pulled.newer.hash if pulled.newer else None
        print_json({**pulled.version.model_dump(), "folder": str(pulled.folder), "newer": newer})
        return
    out.print(f"Pulled {name} {pulled.version.hash[:12]}: {pulled.version.faces} faces in {pulled.folder}")
    if pulled.newer:
        out.print(f"The remote has a later version, {pulled.newer.hash[:12]}: add --latest to take it.")
