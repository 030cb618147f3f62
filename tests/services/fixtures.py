"""Each server starts when a test first asks for it, and stops when the test run ends."""

import pytest


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """`.url`, `.env` (for a subprocess), `.client()` and `.new_bucket()`."""
    from tests.services.s3 import seaweedfs

    with seaweedfs(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3_bucket(s3_server, monkeypatch):
    """The s3:// address of a new bucket, with this process's environment pointed at its server."""
    for name, value in s3_server.env.items():
        monkeypatch.setenv(name, value)
    return s3_server.new_bucket()


@pytest.fixture(scope="session")
def postgres_server():
    from tests.services.postgres import postgresql

    with postgresql() as server:
        yield server


@pytest.fixture
def postgres_uri(postgres_server):
    """The SQLAlchemy address of a new database."""
    return postgres_server.new_database()


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory, postgres_server, s3_server):
    """`.url`, `.artifacts` (its bucket) and `.log`."""
    from tests.services.mlflow_server import mlflow_server

    with mlflow_server(tmp_path_factory.mktemp("mlflow"), postgres_server, s3_server) as server:
        yield server


@pytest.fixture
def kfp_server():
    from tests.services.kfp_api import kfp_api

    with kfp_api() as api:
        yield api
