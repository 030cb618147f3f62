import os
from pathlib import Path

import pytest

pytest_plugins = ["tests.services.fixtures"]


@pytest.fixture(scope="session")
def datasets():
    """The folder of public datasets, which cannot ship with the project."""
    folder = os.environ.get("FACEFIT_DATASETS")
    if not folder:
        pytest.skip("set FACEFIT_DATASETS to a folder that holds the public datasets")
    return Path(folder).resolve()
