"""The demo's project, and its data."""

from pathlib import Path
from tempfile import TemporaryDirectory

from facefit.data.dvcfile import DvcFile
from facefit.data.synthetic import draw_dataset
from facefit.data.versions import DataVersions
from facefit.project import DEMO, SETTINGS_FILE, Project


def demo_project(root: str | Path = ".") -> Project:
    """Add the drawn faces under the demo's name: in `root`, or beneath it if the user's work is there."""
    project = Project(Path(root).resolve())
    occupied = (
        (project.root / SETTINGS_FILE).exists()
        or (project.root / ".dvc").exists()
        or DvcFile(project.root).path.name != "data.dvc"
        or (project.root / "data").exists()
        or project.own_name is not None
    )
    if occupied:
        project = Project(project.state / DEMO)
    with TemporaryDirectory(dir=project.state, prefix="tmp-") as scratch:
        draw_dataset(Path(scratch, "faces"))
        DataVersions(project).add(Path(scratch, "faces"), DEMO)
    return project
