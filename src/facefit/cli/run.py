"""`facefit run`, `demo` and `compile`, and resuming a run."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facefit.cli import options
from facefit.cli.output import JsonFlag, err, out, print_json, print_table
from facefit.errors import FacefitError

if TYPE_CHECKING:
    from facefit.ops.job import Job
    from facefit.project import Project


def run(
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
    """Train, export, evaluate and register a model, and promote it if it is better."""
    from facefit.project import Project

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
    print_result(follow(job, project, cluster), json)


def demo(overrides: options.Overrides = None, json: JsonFlag = False) -> None:
    """Run the whole pipeline on faces that facefit draws itself."""
    err.print("Drawing faces and versioning them...")
    from facefit.data.demo import demo_project
    from facefit.project import DEMO

    project = demo_project()
    result = follow(make_job(project, name=DEMO, recipe=DEMO, overrides=overrides), project)
    print_result(result, json)
    if not json:
        out.print("\nNext, see the run with `facefit ui`, or train on your own faces:")
        out.print("  facefit run --data PATH", style="bold")


def compile_pipeline(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path(
        "pipeline.yaml"
    ),
) -> None:
    """Write the training pipeline as Kubeflow's YAML, with the cluster settings of facefit.yaml."""
    from kfp.compiler import Compiler

    from facefit.pipelines.placement import Placement
    from facefit.pipelines.training import training_pipeline
    from facefit.project import Project

    if output.suffix not in (".yaml", ".yml"):
        raise FacefitError(f"{output}: Kubeflow wants a file that ends in .yaml")
    settings = Project.open().settings
    Compiler().compile(training_pipeline(Placement(settings.cluster, settings.gpus)), str(output))
    out.print(str(output))


def make_job(
    project: Project,
    *,
    name: str | None = None,
    recipe: str | None = None,
    overrides: Sequence[str] | None = None,
    data: Path | None = None,
    data_version: str | None = None,
    scheme: str | Path | None = None,
    start: str | None = None,
    smoke: bool = False,
    experiment: bool = False,
    if_changed: bool = False,
) -> Job:
    """The command line's choices over facefit.yaml's. `data` is versioned once the recipe has loaded."""
    from facefit.data.versions import DataVersions
    from facefit.ops.fingerprint import code_version
    from facefit.ops.job import Job
    from facefit.recipes import BUILT_IN, load_recipe, override, parse_settings

    if data and data_version:
        raise FacefitError("give --data or --data-version, not both")
    if scheme and not data:
        raise FacefitError("a scheme is versioned with its data: give --data PATH beside --scheme")
    settings = project.settings
    source = recipe or settings.recipe or "fast"
    if recipe is None and source not in BUILT_IN:
        source = str(project.root / source)
    chosen = load_recipe(source)
    # The project's `set` belongs to the project's recipe: it must not alter one that the user names instead.
    if recipe in (None, settings.recipe or "fast"):
        chosen = override(chosen, settings.set)
    chosen = override(chosen, parse_settings(overrides or ()))
    if start and not start.startswith("models:"):
        if not Path(start).is_file():
            raise FacefitError(
                f"--from {start}: no such file. A model is an .onnx file or models:/NAME@champion"
            )
        start = str(Path(start).absolute())

    versions = DataVersions(project)
    if data:
        err.print(f"Checking and versioning {data}...")
    version = versions.add(data, name, scheme) if data else versions.resolve(project.name(name), data_version)
    return Job(
        key=uuid.uuid4().hex,
        name=version.name,
        recipe=chosen,
        recipe_name=Path(source).stem,
        data=version.hash,
        code=code_version(),
        start=start,
        smoke=smoke,
        experiment=experiment,
        if_changed=if_changed,
        gpus=settings.gpus,
        gate=settings.gate,
        remote=settings.remote,
        root=str(project.root),
    )


def resume(project: Project, run_id: str, cluster: str | None = None) -> dict[str, Any]:
    """Carry on with a run that did not finish, in the same MLflow run and where it ran before."""
    from facefit.ops import tracking
    from facefit.ops.fingerprint import code_version
    from facefit.ops.job import Plan
    from facefit.steps.fetch import PLAN, read_artifact

    client = tracking.connect(project)
    with tracking.reaching(client.tracking_uri):
        if client.get_run(run_id).info.status == "FINISHED":
            raise FacefitError(f"run {run_id} has finished: there is nothing to resume")
        if "facefit.study" in client.get_run(run_id).data.tags:
            raise FacefitError(f"run {run_id} is a study: run the same `facefit tune` command to continue it")
        if (text := read_artifact(client, run_id, PLAN)) is None:
            raise FacefitError(
                f"run {run_id} ended before any work was done: start it again with `facefit run`"
            )
    job = Plan.decode(text).job
    job = job.model_copy(update={"gpus": project.settings.gpus})
    if job.root is None and not (cluster := cluster or project.settings.cluster.url):
        raise FacefitError(f"run {run_id} was on a cluster: give --cluster URL")
    # The project may have moved since, and the demo may have a project of its own beneath it.
    if job.root and Path(job.root).parent.name == project.state.name:
        project = type(project)(project.state / Path(job.root).name)
    return follow(
        job.model_copy(update={"code": code_version(), "root": str(project.root)}), project, cluster
    )


def follow(job: Job, project: Project, cluster: str | None = None) -> dict[str, Any]:
    from facefit.cli.progress import Display
    from facefit.pipelines.local import PipelineError
    from facefit.pipelines.runner import run_job

    try:
        with Display() as display:
            return run_job(job, project, display, cluster)
    except PipelineError as error:
        if not error.stopped_by:
            raise
        err.print(str(error))
        raise typer.Exit(128 + error.stopped_by) from None


def print_result(result: dict[str, Any], json: bool) -> None:
    if json:
        return print_json(result)
    scores, version = result["metrics"], result["model_version"]
    if not result["trained"]:
        return out.print(
            f"Nothing has changed since version {version} of {result['name']}: nothing was trained."
        )
    split = "test" if result["split"] == "test" else "validation"
    out.print(
        f"\nNME {scores['nme']:.2f}% on {scores['faces']} {split} "
        f"faces ({scores['normaliser']}; boxes: {scores['boxes']}). "
        f"The mean shape scores {scores['mean_shape_nme']:.2f}%.",
        style="bold",
    )
    if scores["subsets"]:
        rows = [(name, row["faces"], f"{row['nme']:.2f}") for name, row in scores["subsets"].items()]
        print_table(["subset", "faces", "NME"], rows)
    if result["gate"]:
        out.print(f"Version {version} of {result['name']}: {result['gate']['reason']}")
    for label, key in (("Model", "onnx"), ("Report", "report"), ("Pictures", "pictures")):
        path = Path(result[key])
        out.print(f"{label:<9} {path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}")
