"""`facefit ui`: MLflow's pages for this project."""

import os
import socket
import sys
from typing import Annotated

import typer

from facefit.cli.output import err, out
from facefit.errors import FacefitError

# MLflow's pages have no login, and show the faces.
LOOPBACK = "127.0.0.1"


def ui(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: the first free one from 5000.")
    ] = None,
) -> None:
    """Serve MLflow's pages for this project, to this machine only."""
    from facefit.ops import tracking
    from facefit.outages import redact
    from facefit.project import Project

    project = Project.open()
    uri = tracking.tracking_uri(project)
    if uri.startswith(("http://", "https://")):
        out.print(f"Your runs are on an MLflow server already: {redact(uri)}")
        return
    if not tracking.is_tracked(project):
        raise FacefitError("nothing has run in this folder yet: try `facefit demo`")
    port = _free_port([port] if port else list(range(5000, 5020)))
    tracking.connect(project)
    out.print(f"http://{LOOPBACK}:{port}")
    err.print("MLflow takes some seconds to start. Ctrl-C stops it.")
    environment = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        **os.environ,
        # Not an argument: any user of the machine can read those, and this may hold a password.
        "MLFLOW_BACKEND_STORE_URI": uri,
    }
    options = [
        "--host",
        LOOPBACK,
        "--port",
        str(port),
        "--workers",
        "1",
        "--uvicorn-opts=--log-level=warning",
    ]
    options += ["--no-serve-artifacts", "--default-artifact-root", tracking.artifact_root(project).as_uri()]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)


def _free_port(ports: list[int]) -> int:
    for port in ports:
        try:
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            continue
        return port
    raise FacefitError(f"port {ports[0]} is in use: choose another with --port")
