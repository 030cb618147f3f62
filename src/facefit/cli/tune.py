"""`facefit tune`."""

import shlex
import uuid
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from facefit.cli import options
from facefit.cli.output import JsonFlag, err, out, print_json, print_table
from facefit.cli.run import follow, make_job, print_result
from facefit.errors import FacefitError

Trials = Annotated[int | None, Option(min=1, help="The study's total: by default 20, or 3 with --smoke.")]
Workers = Annotated[int, Option(min=1, max=256, help="How many trials train at once.")]
Searches = Annotated[
    list[str] | None,
    Option("--search", metavar="KEY=VALUES", help="Also search this: LOW..HIGH, LOW..HIGH:log or A,B,C."),
]
SpaceFile = Annotated[
    Path | None, Option("--space", exists=True, dir_okay=False, help="A YAML file of settings to search.")
]
Only = Annotated[bool, Option("--only", help="Leave out the settings that are searched by default.")]
TrialSteps = Annotated[
    int | None, Option(min=1, help="A trial's steps: by default a tenth of the recipe's, from 300 to 3000.")
]
Repeats = Annotated[int, Option(min=0, help="Seeds over which to compare the best and the starting values.")]
Output = Annotated[Path | None, Option("--output", "-o", dir_okay=False, help="Write the tuned recipe here.")]
FullRun = Annotated[bool, Option("--run", help="Then train the tuned recipe in full, through the gate.")]


def tune(
    trials: Trials = None,
    workers: Workers = 2,
    searches: Searches = None,
    space: SpaceFile = None,
    only: Only = False,
    trial_steps: TrialSteps = None,
    repeats: Repeats = 3,
    output: Output = None,
    full_run: FullRun = False,
    name: options.Name = None,
    recipe: options.RecipeName = None,
    overrides: options.Overrides = None,
    data: options.Data = None,
    data_version: options.DataVersion = None,
    scheme: options.SchemeFile = None,
    start: options.Start = None,
    smoke: options.Smoke = False,
    experiment: options.Experiment = False,
    if_changed: options.IfChanged = False,
    cluster: options.Cluster = None,
    json: JsonFlag = False,
) -> None:
    """Search a recipe's settings for the lowest validation NME. Running it again continues the study."""
    if repeats == 1:
        raise FacefitError("--repeats 1 cannot measure noise: give 2 or more, or 0 for none")
    from facefit.cli.progress import Display
    from facefit.ops.search import search_space
    from facefit.ops.study_job import StudyJob
    from facefit.pipelines.local import PipelineError
    from facefit.pipelines.study import run_study
    from facefit.project import Project
    from facefit.recipes import load_recipe
    from facefit.stored import write_text

    project = Project.open()
    job = make_job(
        project,
        name=name,
        recipe=recipe,
        overrides=overrides,
        data=data,
        data_version=data_version,
        scheme=scheme,
        start=start,
        smoke=smoke,
        experiment=experiment,
        if_changed=if_changed,
    )
    study = StudyJob(
        **dict(job),
        space=search_space(job.recipe, space, searches or (), only),
        trials=trials or (3 if smoke else 20),
        repeats=repeats,
        workers=workers,
        trial_steps=trial_steps,
    )
    try:
        with Display() as display:
            result = run_study(study, project, display, cluster)
    except PipelineError as error:
        if not error.stopped_by:
            raise
        err.print(str(error))
        raise typer.Exit(128 + error.stopped_by) from None
    if output:
        write_text(output, Path(result["recipe"]).read_text(encoding="utf-8"))
        result["recipe"] = str(output.absolute())
    if not json:
        same = {
            "--name": None if job.name == project.own_name else job.name,
            "--data-version": data_version,
            "--from": start,
        }
        print_study(result, "".join(f" {key} {shlex.quote(value)}" for key, value in same.items() if value))
    result["run"] = None
    if full_run:
        tuned = {"recipe": load_recipe(result["recipe"]), "recipe_name": f"{job.recipe_name}-tuned"}
        err.print("\nTraining the tuned recipe in full...")
        result["run"] = follow(job.model_copy(update={"key": uuid.uuid4().hex, **tuned}), project, cluster)
    if json:
        print_json(result)
    elif full_run:
        print_result(result["run"], json)


def print_study(result: dict[str, Any], run_options: str = "") -> None:
    from facefit.ops.search import describe, show

    best, trials, pruning, keys = result["best"], result["trials"], result["pruning"], list(result["space"])
    out.print()
    print_table(
        ["trial", "state", "NME", "steps", *keys],
        [
            (
                t["number"],
                t["state"],
                t["value"] and f"{t['value']:.3f}",
                t["steps"],
                *(show(t["params"][k]) for k in keys),
            )
            for t in trials
        ],
    )
    short, full = (sum(result[key].values()) for key in ("trial_steps", "full_steps"))
    out.print(f"\nBest: trial {best['number']}, with {describe(best['params'])}", style="bold")
    out.print(f"Its validation NME is {best['value']:.3f}%, after {short} of the recipe's {full} steps.")
    out.print(result["verdict"]["text"], style="bold")
    if result["importance"]:
        out.print(
            "Importance: " + ", ".join(f"{key} {share:.0%}" for key, share in result["importance"].items())
        )
    saved, spent = pruning["seconds_saved"], pruning["seconds_spent"]
    out.print(
        f"Pruning stopped {pruning['trials']} of {len(trials)} trials. That saved "
        f"{pruning['steps_saved']} steps and about {saved:.0f} s, {saved / (saved + spent):.0%} of the time. "
        f"A trial's overhead was {result['overhead_seconds']:.1f} s."
    )
    out.print(f"Plots     {_short(Path(result['plots'][0]).parent)}")
    out.print(f"To train  facefit run --recipe {_short(Path(result['recipe']))}{run_options}")


def _short(path: Path) -> str:
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
