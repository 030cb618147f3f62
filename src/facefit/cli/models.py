"""`facefit models`: the registered versions, and which of them is the champion."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facefit.cli.output import JsonFlag, err, out, print_json, print_table
from facefit.errors import FacefitError

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from facefit.ops.champion import Move
    from facefit.project import Project

app = typer.Typer(help="List model versions, and move the champion.", no_args_is_help=True)

Name = Annotated[str | None, typer.Option(help="The model's name. Default: the project's.")]
Reason = Annotated[str, typer.Option(help="Why, for the history.")]
NO_MODELS = "no model has been registered here: train one with `facefit run`, or set MLFLOW_TRACKING_URI"


@app.command("list")
def list_models(
    name: Annotated[str | None, typer.Option(help="Only this model.")] = None, as_json: JsonFlag = False
) -> None:
    """Show each model's versions, the gate's rulings, and every move of the champion."""
    from facefit.ops import registry, tracking
    from facefit.project import Project

    project, models = Project.open(), []
    if tracking.is_tracked(project):
        client = tracking.connect(project)
        with tracking.reaching(client.tracking_uri):
            names = [project.name(name)] if name is not None else registry.names(client)
            models = [model for each in names if (model := _describe(client, each))["versions"]]
    if name is not None and not models:
        raise FacefitError(f"no model is named {name!r}: see `facefit models list`")
    if as_json:
        print_json(models)
    elif not models:
        err.print(NO_MODELS)
    else:
        for model in models:
            _print_model(model)


def _describe(client: MlflowClient, name: str) -> dict[str, Any]:
    from facefit.ops import champion, registry

    current = registry.aliased(client, name)
    versions = []
    for version in registry.versions(client, name):
        decision, nme = registry.ruling(version), version.tags.get("nme")
        created = datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)
        versions.append(
            {
                "version": str(version.version),
                "champion": str(version.version) == current,
                "nme": float(nme) if nme else None,
                "recipe": version.tags.get("recipe"),
                "data": version.tags.get("data"),
                "smoke": version.tags.get("smoke") == "true",
                "run_id": version.run_id,
                "created": created.isoformat(timespec="seconds"),
                "gate": asdict(decision) if decision else None,
            }
        )
    history = [asdict(move) for move in champion.history(client, name)]
    return {"name": name, "champion": current, "versions": versions, "history": history}


def _print_model(model: dict[str, Any]) -> None:
    def when(time: str) -> str:
        return time[:16].replace("T", " ")

    state = f"the champion is version {model['champion']}" if model["champion"] else "no champion"
    out.print(f"{model['name']}: {state}\n")
    print_table(
        ["version", "NME", "recipe", "data", "created (UTC)", "gate"],
        [
            (
                version["version"] + (" *" if version["champion"] else ""),
                None if version["nme"] is None else f"{version['nme']:.2f}",
                version["recipe"],
                (version["data"] or "")[:12],
                when(version["created"]),
                version["gate"]["reason"] if version["gate"] else "The gate has not ruled.",
            )
            for version in model["versions"]
        ],
    )
    if model["history"]:
        out.print()
        print_table(
            ["moved (UTC)", "from", "to", "how", "by", "why"],
            [
                (
                    when(move["at"]),
                    move["previous"],
                    move["version"],
                    move["action"],
                    move["by"],
                    move["reason"],
                )
                for move in model["history"]
            ],
        )
    out.print()


def _open(given: str | None) -> tuple[Project, MlflowClient, str]:
    from facefit.ops import tracking
    from facefit.project import Project

    project = Project.open()
    if not tracking.is_tracked(project):
        raise FacefitError(NO_MODELS)
    name = project.name(given)
    return project, tracking.connect(project), name


def _report(name: str, move: Move, as_json: bool) -> None:
    if as_json:
        print_json({"name": name, **asdict(move)})
    else:
        before = f", in place of version {move.previous}" if move.previous else ""
        out.print(f"Version {move.version} is now the champion of {name}{before}.")


@app.command()
def promote(
    version: Annotated[int, typer.Argument(min=1, max=2**31 - 1, help="From `facefit models list`.")],
    name: Name = None,
    reason: Reason = "",
    as_json: JsonFlag = False,
) -> None:
    """Make a version the champion, whatever the gate said."""
    from facefit.ops import promotion

    project, client, name = _open(name)
    _report(name, promotion.promote(client, project, name, str(version), reason), as_json)


@app.command()
def rollback(name: Name = None, reason: Reason = "", as_json: JsonFlag = False) -> None:
    """Restore the champion before this one. Repeat it to go further back."""
    from facefit.ops import promotion

    _, client, name = _open(name)
    _report(name, promotion.rollback(client, name, reason), as_json)
