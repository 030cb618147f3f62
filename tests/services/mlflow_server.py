"""An MLflow server on PostgreSQL and S3, started with the arguments and variables of its manifest."""

import contextlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.services.manifests import command_line, container
from tests.services.process import answers, free_ports, running


@dataclass(frozen=True)
class Mlflow:
    url: str
    artifacts: str
    log: Path


@contextlib.contextmanager
def mlflow_server(folder, postgres, s3):
    (port,) = free_ports(1)
    server = Mlflow(f"http://127.0.0.1:{port}", s3.new_bucket(), folder / "mlflow.log")
    manifest = container("mlflow/deployment.yaml")
    env = {
        **os.environ,
        **{variable["name"]: variable.get("value") for variable in manifest["env"]},
        **s3.env,
        "HOME": str(folder),
        "NAMESPACE": "kubeflow",
        "ARTIFACTS": f"{server.artifacts}/mlflow",
        "MLFLOW_BACKEND_STORE_URI": postgres.new_database(),
    }
    # The last value of an option wins.
    command = [*command_line(manifest, env), "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    with running(
        [sys.executable, "-m", *command], server.log, lambda: answers(f"{server.url}/health"), env=env
    ):
        yield server
