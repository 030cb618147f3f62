"""PostgreSQL, with a password."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psycopg2

from tests.services.process import free_ports, program, running


@dataclass(frozen=True)
class Postgres:
    port: int
    user: str = "facefit"
    password: str = "dummy-database-password"

    def uri(self, database):
        return f"postgresql+psycopg2://{self.user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with contextlib.closing(psycopg2.connect(self.uri("postgres").replace("+psycopg2", ""))) as link:
            link.autocommit = True
            link.cursor().execute(statement)

    def new_database(self):
        """The SQLAlchemy address of a new, empty database."""
        name = f"test_{secrets.token_hex(4)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.uri(name)

    def is_up(self):
        try:
            self.execute("SELECT 1")
        except psycopg2.OperationalError:
            return False
        return True


@contextlib.contextmanager
def postgresql():
    initdb = Path(program("initdb")).resolve()
    server = Postgres(*free_ports(1))
    # PostgreSQL refuses to run as root, and no other user may enter pytest's temporary folders.
    owner = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(prefix="facefit-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(server.password)
        if owner:
            shutil.chown(folder, **owner)
        options = ["--auth=scram-sha-256", "--pwfile=password", "--no-sync", "--encoding=UTF8", "--locale=C"]
        subprocess.run(
            [initdb, "-D", "data", "-U", server.user, *options],
            cwd=folder,
            check=True,
            capture_output=True,
            **owner,
        )
        command = [initdb.with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", server.port, "-F"]
        with running([*command, "-k", ""], folder / "log", server.is_up, stop=signal.SIGQUIT, **owner):
            yield server
