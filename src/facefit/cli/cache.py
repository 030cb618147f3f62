"""`facefit cache`."""

from typing import Annotated

import typer

from facefit.cli.output import JsonFlag, out, print_json, print_table


def cache(
    clean: Annotated[bool, typer.Option("--clean", help="Delete what a run can make again.")] = False,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Include unfinished runs' training. They then start over.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Show what takes the space in .facefit/, and free it. Data, models and studies are never touched."""
    from facefit.ops import space
    from facefit.project import Project

    uses = (space.clean if clean else space.survey)(Project.open(), checkpoints)
    if json:
        return print_json([{"what": use.what, "bytes": use.size, "disposable": use.freed} for use in uses])
    fate = "freed" if clean else "can be freed"
    print_table(
        ["what", "MB", ""], [(u.what, f"{u.size / 1e6:,.0f}", fate if u.freed else "kept") for u in uses]
    )
    total = f"{sum(use.size for use in uses if use.freed) / 1e6:,.0f} MB"
    out.print(
        f"Freed {total}."
        if clean
        else f"`facefit cache --clean{' --checkpoints' * checkpoints}` frees {total}."
    )
