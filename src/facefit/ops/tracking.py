"""Reaching MLflow: the server in MLFLOW_TRACKING_URI, or else the project's own SQLite file."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import FileLock

from facefit.errors import FacefitError
from facefit.outages import cause, promptly, redact
from facefit.project import DEMO, STATE, Project
from facefit.stored import parse_document, write_document

if TYPE_CHECKING:
    from mlflow import MlflowClient

VARIABLE = "MLFLOW_TRACKING_URI"
# The user's own values win.
MLFLOW_DEFAULTS = {
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own seven retries take four minutes to report a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    # Otherwise a model takes its requirements from any uv.lock in the working directory.
    "MLFLOW_UV_AUTO_DETECT": "false",
}
_CLIENT_LIBRARIES = {"mlflow", "requests", "urllib3", "sqlalchemy", "boto3", "botocore", "s3transfer"}
_DATABASES = ("postgresql", "mysql", "mssql")
_LOCATIONS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def _home(project: Project) -> Project:
    """The demo's own project keeps its runs in its host's MLflow, so that one `facefit ui` shows them."""
    root = project.root.absolute()
    return Project(root.parents[1]) if root.parts[-2:] == (STATE, DEMO) else project


def _database(project: Project) -> Path:
    return _home(project).root.absolute() / STATE / "mlflow.db"


def _sqlite_uri(file: Path) -> str:
    # SQLAlchemy would read a folder's '?' as the start of options, and its '%' as an escape.
    return "sqlite:///" + "".join(quote(letter) if letter in "?%" else letter for letter in file.as_posix())


def tracking_uri(project: Project) -> str:
    return os.environ.get(VARIABLE) or _sqlite_uri(_database(project))


def is_tracked(project: Project) -> bool:
    """Whether there is an MLflow to read. Commands that only look do not create one."""
    return bool(os.environ.get(VARIABLE)) or _database(project).exists()


def artifact_root(project: Project) -> Path:
    return _database(project).with_name("artifacts")


@contextmanager
def reaching(uri: str) -> Iterator[None]:
    """Report a failure of MLflow, or of the database or bucket behind it, as one line."""
    try:
        yield
    except Exception as error:
        library = type(error).__module__.partition(".")[0]
        if library not in _CLIENT_LIBRARIES and not isinstance(error, TimeoutError | ConnectionError):
            raise
        advice = f"Check that it and its artifact store are up, and check {VARIABLE} and your credentials."
        raise FacefitError(f"cannot use MLflow at {redact(uri)}: {cause(error)}. {advice}") from None


def connect(project: Project) -> MlflowClient:
    """Return a client that has answered once, and point MLflow's own functions at the same place."""
    for name, value in MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)
    import mlflow

    logging.getLogger("mlflow").setLevel(os.environ["MLFLOW_LOGGING_LEVEL"].upper())
    uri, before = tracking_uri(project), dict(os.environ)
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(before.get("MLFLOW_REGISTRY_URI") or uri)
    # Those calls export their arguments, which the next project to connect would take for the user's choice.
    for name in {VARIABLE, "MLFLOW_REGISTRY_URI"} - before.keys():
        os.environ.pop(name, None)

    def greet() -> MlflowClient:
        if uri.startswith(_DATABASES):
            from sqlalchemy import NullPool, create_engine

            # MLflow would try to connect for 100 seconds, with a warning each time.
            create_engine(uri, poolclass=NullPool).connect().close()
        client = mlflow.MlflowClient(uri)
        client.search_registered_models(max_results=1)
        return client

    with reaching(uri):
        if uri != _sqlite_uri(_database(project)):
            return promptly(greet)
        with FileLock(_home(project).state / "mlflow.lock"):
            _prepare(_database(project), artifact_root(project))
            return greet()


def _prepare(database: Path, artifacts: Path) -> None:
    """Create the embedded database, or mend its paths if the project was moved or copied."""
    record = database.with_suffix(".json")
    here = artifacts.as_uri()
    was = parse_document(record.read_bytes(), record)["artifacts"] if record.exists() else None
    if not database.exists():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        # MLflow's migrations are not transactional: Ctrl-C must not leave half a schema under the real name.
        with TemporaryDirectory(dir=database.parent) as scratch:
            fresh = Path(scratch, database.name)
            SqlAlchemyStore(_sqlite_uri(fresh), here).engine.dispose()
            fresh.rename(database)
    elif was not in (None, here):
        with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
            for table, column in _LOCATIONS:
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (was, here))
    if was != here:
        write_document(record, {"artifacts": here})


def experiment_id(client: MlflowClient, project: Project, name: str) -> str:
    """The experiment that holds the runs of the model `name`, created or restored if need be."""
    from mlflow.exceptions import MlflowException

    with reaching(client.tracking_uri):
        if (experiment := client.get_experiment_by_name(name)) is None:
            # A server chooses where artifacts go. A bare database would put them in ./mlruns.
            bare = client.tracking_uri.startswith(("sqlite", *_DATABASES))
            try:
                return client.create_experiment(
                    name, (artifact_root(project) / name).as_uri() if bare else None
                )
            except MlflowException:
                # Another run may have created it in the meantime.
                if (experiment := client.get_experiment_by_name(name)) is None:
                    raise
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id
