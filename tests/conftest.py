import os
import shutil
from pathlib import Path

import pytest

pytest_plugins = ["tests.services.fixtures"]
# These run whole pipelines. Started last, one of them would leave the other workers idle.
LONGEST = ["test_training_pipeline", "test_story", "test_outage", "test_tune", "test_study_steps"]


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [*LONGEST, item.path.stem].index(item.path.stem))


@pytest.fixture(scope="session")
def datasets():
    """The folder of public datasets, which cannot ship with the project."""
    folder = os.environ.get("FACEFIT_DATASETS")
    if not folder:
        pytest.skip("set FACEFIT_DATASETS to a folder that holds the public datasets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def small_snapshot(tmp_path_factory):
    from tests.ops.registry_setup import small_snapshot

    return small_snapshot(tmp_path_factory.mktemp("snapshot"))


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A few drawn faces: their `.folder`, `.snapshot`, `.crops`, and `.recipe()` and `.priors()` for them."""
    from tests.training.drawn import Drawn

    return Drawn(tmp_path_factory.mktemp("drawn"))


@pytest.fixture(scope="session")
def empty_registry(tmp_path_factory):
    """A project with an MLflow database. Copying it is quicker than MLflow's migrations."""
    from facefit.ops.tracking import connect
    from facefit.project import Project

    root = tmp_path_factory.mktemp("registry")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        connect(Project(root))
    return root


@pytest.fixture
def bench(tmp_path, monkeypatch, small_snapshot, empty_registry):
    """An empty registry of the test's own, in the working directory."""
    from tests.ops.registry_setup import Bench

    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    root = shutil.copytree(empty_registry, tmp_path / "project")
    monkeypatch.chdir(root)
    return Bench.open(root, small_snapshot)
