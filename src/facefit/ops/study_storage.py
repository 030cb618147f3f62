"""Optuna's database, and locks that end with the process that holds them. Its address is never shown."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import optuna
import sqlalchemy
from filelock import FileLock, Timeout
from sqlalchemy.exc import SQLAlchemyError

from facefit.errors import FacefitError
from facefit.ops.fingerprint import digest
from facefit.ops.job import Job
from facefit.outages import cause

VARIABLE = "FACEFIT_OPTUNA_STORAGE"
# Each end notices within a minute that the other's node has vanished, which frees a lost worker's trial.
_POSTGRES = {"connect_timeout": 15, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_SERVER_KEEPALIVES = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
)


@contextmanager
def open_database(job: Job) -> Iterator[Database]:
    """Within this, a failure of the database is one line."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        database = Database(_address(job))
        try:
            yield database
        finally:
            database.storage.engine.dispose()
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        # The driver quotes parts of the address, and takes part of a password with an "@" for the host.
        why = re.sub(r"\s*[\"'].*[\"']", "", cause(error))
        place = f"the database in {VARIABLE}" if os.environ.get(VARIABLE) else ".facefit/optuna.db"
        raise FacefitError(f"cannot use {place}: {why}") from None


def _address(job: Job) -> sqlalchemy.URL:
    if not (given := os.environ.get(VARIABLE, "").strip()):
        if job.root is None:
            raise FacefitError(
                f"the pods have no {VARIABLE}: put PostgreSQL's address under that key in the Secret "
                "that cluster.optuna_secret names"
            )
        return sqlalchemy.URL.create("sqlite", database=str(job.project().state / "optuna.db"))
    with suppress(SQLAlchemyError, ValueError):
        url = sqlalchemy.make_url(given)
        if url.get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg2")
        if url.get_backend_name() == "sqlite" and job.root and url.database not in (None, "", ":memory:"):
            return url
    raise FacefitError(f"{VARIABLE} must have the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE")


class Database:
    def __init__(self, url: sqlalchemy.URL) -> None:
        self._files = Path(f"{url.database}.locks") if url.get_backend_name() == "sqlite" else None
        options = {"timeout": 60} if self._files else _POSTGRES
        self._sessions = sqlalchemy.create_engine(
            url, connect_args=options, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT"
        )
        # Optuna passes the address through str.format.
        text = url.render_as_string(hide_password=False).replace("{", "{{").replace("}", "}}")
        with self.lock("schema"):  # two processes that both find no tables would both create them
            try:
                self.storage = optuna.storages.RDBStorage(
                    text, {"connect_args": options, "pool_pre_ping": True}
                )
            except RuntimeError as error:
                raise FacefitError(f"the stored studies were left as they are. {error}") from None

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Gives whether the lock was free. Unlike a heartbeat, it tells a dead worker from a slow one."""
        if self._files:
            lock = FileLock(self._files / name)
            with suppress(Timeout):
                lock.acquire(timeout=-1 if wait else 0)
            try:
                yield lock.is_locked
            finally:
                lock.release()
        else:
            with self._sessions.connect() as session:
                session.exec_driver_sql(_SERVER_KEEPALIVES)
                take = sqlalchemy.func.pg_advisory_lock if wait else sqlalchemy.func.pg_try_advisory_lock
                yield session.scalar(sqlalchemy.select(take(int(digest(name)[:15], 16)))) is not False
