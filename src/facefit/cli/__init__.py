"""The command line. Commands import their work when they run, so that `--help` stays quick."""

import sys

import typer

from facefit.cli import cache, data, evaluate, models, predict, run, runs, schedule, tune, ui
from facefit.errors import FacefitError
from facefit.startup import collect_garbage_seldom

app = typer.Typer(
    help="Turn labelled faces into a versioned, evaluated, deployable landmark model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(run.demo)
app.command()(run.run)
app.command()(tune.tune)
app.add_typer(runs.app, name="runs")
app.add_typer(data.app, name="data")
app.add_typer(models.app, name="models")
app.add_typer(schedule.app, name="schedule")
app.command()(ui.ui)
app.command()(evaluate.evaluate)
app.command()(predict.predict)
app.command("compile")(run.compile_pipeline)
app.command()(cache.cache)


def main() -> None:
    collect_garbage_seldom()
    try:
        app()
    except (FacefitError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
