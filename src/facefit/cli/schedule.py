"""`facefit schedule`: retrain when something has changed, as a Kubeflow recurring run or from crontab."""

import os
import shutil
import sys
import sysconfig
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from facefit.cli import options
from facefit.cli.output import JsonFlag, err, out, print_json, print_table
from facefit.errors import FacefitError

if TYPE_CHECKING:
    from facefit.ops.cron import Cron
    from facefit.pipelines.schedules import Schedule, Schedules
    from facefit.project import Project

app = typer.Typer(help="Retrain on a schedule, whenever the data has changed.", no_args_is_help=True)

Which = Annotated[
    str | None,
    typer.Argument(metavar="[NAME]", help="A model's name or a schedule's id. Default: the project's."),
]
# cron starts a command with none of the shell's variables. Without the first, a run would use another MLflow.
CARRIED = (
    "MLFLOW_TRACKING_URI",
    "AWS_ENDPOINT_URL",
    "AWS_PROFILE",
    "AWS_DEFAULT_REGION",
    "HF_HOME",
    "HF_ENDPOINT",
)


@app.command()
def create(
    cron: Annotated[
        str, typer.Argument(help='Five cron fields, in quotes: "0 3 * * 1" is Mondays at 03:00.')
    ],
    name: options.Name = None,
    recipe: options.RecipeName = None,
    overrides: options.Overrides = None,
    start: options.Start = None,
    data: Annotated[
        Path | None, typer.Option(help="For crontab: version this folder at each firing.")
    ] = None,
    if_changed: Annotated[
        bool, typer.Option("--if-changed/--always", help="Train only if data, recipe or code has changed.")
    ] = True,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the model's schedule.")] = False,
    cluster: options.ClusterAddress = None,
    as_json: JsonFlag = False,
) -> None:
    """Create a recurring run. Without a cluster, print the crontab line that does the same."""
    from facefit.cli.run import make_job
    from facefit.ops.cron import Cron
    from facefit.project import Project

    times, project = Cron.parse(cron), Project.open()
    on_cluster = cluster is not None or project.settings.cluster.url is not None
    if on_cluster and data:
        raise FacefitError(
            "a cluster trains on the latest push, not on --data: use `facefit data add` and `push`"
        )
    # Also for crontab: a mistake should show now, and not in a log next week.
    job = make_job(
        project, name=name, recipe=recipe, overrides=overrides, data=data, start=start, if_changed=if_changed
    )
    if not on_cluster:
        chosen = {"--name": job.name, "--recipe": recipe, "--from": start, "--data": data}
        arguments = [f"{option}={value}" for option, value in chosen.items() if value]
        arguments += [f"--set={each}" for each in overrides or ()] + ["--if-changed"] * if_changed
        return _print_crontab(project, times, job.name, arguments, data is None, as_json)
    schedule = _open(cluster).create(job, times, replace)
    if as_json:
        return print_json(_document(schedule))
    out.print(f"Scheduled {job.name} at `{times.text}`, in UTC, on its latest pushed data. The next times:")
    for time in schedule.next_times():
        local = time.astimezone()
        out.print(f"  {_when(time)}" + (f"  ({_when(local)} here)" if local.utcoffset() else ""))


@app.command("list")
def list_schedules(cluster: options.ClusterAddress = None, as_json: JsonFlag = False) -> None:
    """List the cluster's schedules."""
    from facefit.ops.fingerprint import code_version

    found = _open(cluster).all()
    if as_json:
        return print_json([_document(each) for each in found])
    if not found:
        return err.print('There are no schedules: make one with `facefit schedule create "0 3 * * 1"`.')
    rows = []
    for each in found:
        state, upcoming = "active" if each.active else "paused", each.next_times()
        rows.append(
            (each.id[:8], each.name, each.cron, state, _when(upcoming[0]) if upcoming else None, each.recipe)
        )
    print_table(["id", "model", "cron (UTC)", "state", "next", "recipe"], rows)
    if older := [each.name for each in found if each.code != code_version()]:
        err.print(f"Made with another version of facefit, and still on its image: {', '.join(older)}.")
        err.print("To move one to this version, create it again with --replace.")


@app.command()
def pause(which: Which = None, cluster: options.ClusterAddress = None) -> None:
    """Stop a schedule from firing. A run that it has started goes on."""
    out.print(f"Paused the schedule of {_open(cluster).enable(which, False).name}.")


@app.command()
def resume(which: Which = None, cluster: options.ClusterAddress = None) -> None:
    """Let a paused schedule fire again."""
    schedule = _open(cluster).enable(which, True)
    upcoming = "".join(f" The next time is {_when(time)}." for time in schedule.next_times()[:1])
    out.print(f"Resumed the schedule of {schedule.name}.{upcoming}")


@app.command()
def delete(which: Which = None, cluster: options.ClusterAddress = None) -> None:
    """Delete a schedule. Its models stay."""
    out.print(f"Deleted the schedule of {_open(cluster).delete(which).name}.")


def _open(cluster: str | None) -> Schedules:
    from facefit.project import Project

    project = Project.open()
    if cluster is None and project.settings.cluster.url is None:
        raise FacefitError(
            "no cluster is set: give --cluster URL, or set cluster.url in facefit.yaml. "
            "A schedule on this machine is a line in `crontab -e`"
        )
    from facefit.pipelines.schedules import Schedules

    return Schedules(project, cluster)


def _print_crontab(
    project: Project, cron: Cron, name: str, arguments: list[str], pull: bool, as_json: bool
) -> None:
    from dateutil.tz import tzlocal

    variables = {key: value for key in CARRIED if (value := os.environ.get(key))}
    for key, value in variables.items():
        if urlsplit(value).password:
            raise FacefitError(
                f"{key} holds a password, which a crontab would show: move it to a credentials file"
            )
    facefit = shutil.which("facefit", path=sysconfig.get_path("scripts")) or str(Path(sys.argv[0]).absolute())
    commands = [["export", *(f"{key}={value}" for key, value in variables.items())]] if variables else []
    if pull and project.settings.remote:
        commands.append([facefit, "data", "pull", "--latest", f"--name={name}"])
    commands.append([facefit, "run", *arguments])
    line = cron.crontab_line(
        project.root, commands, (project.state / "schedule.log").relative_to(project.root)
    )
    upcoming = cron.next_times(datetime.now(tzlocal()))
    if as_json:
        return print_json({"name": name, "crontab": line, "next": [time.isoformat() for time in upcoming]})
    err.print("No cluster is set, so nothing is scheduled yet. Add this line with `crontab -e`:")
    out.print(line)
    err.print(
        "The next times, on this machine's clock:", *(f"  {_when(time)}" for time in upcoming), sep="\n"
    )
    if any(key in os.environ for key in ("AWS_SECRET_ACCESS_KEY", "MLFLOW_TRACKING_PASSWORD")):
        err.print(
            "cron cannot see your shell's credentials: use ~/.aws/credentials and ~/.mlflow/credentials."
        )


def _document(schedule: Schedule) -> dict[str, Any]:
    return vars(schedule) | {"next": [time.isoformat() for time in schedule.next_times()]}


def _when(time: datetime) -> str:
    return f"{time:%a %Y-%m-%d %H:%M %Z}"
