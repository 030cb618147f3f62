"""A project that is set up for a cluster, and a stand-in for the cluster's pods."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from typer.testing import CliRunner

from facefit.cli import app

# The pods' addresses differ from the user's, as they do behind `kubectl port-forward`.
POD_MLFLOW, POD_S3 = "http://facefit-mlflow:5000", "http://facefit-s3:8333"
RUN_SPEC = """
import json, sys
from google.protobuf.json_format import ParseDict
from kfp import local
from kfp.local.pipeline_orchestrator import run_local_pipeline
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineSpec

spec, arguments = json.load(sys.stdin)
local.init(local.SubprocessRunner(use_venv=False), "outputs")
run_local_pipeline(ParseDict(spec, PipelineSpec()), arguments)
"""


def facefit(*arguments):
    """Run a command in this process, where its libraries are imported already."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


@dataclass
class Team:
    root: Path
    name: str
    bucket: str
    kfp: object
    mlflow: object
    s3: object

    def configure(self, cluster=(), **settings):
        usual = {"url": self.kfp.url, "image": "facefit:test", "store": f"{self.bucket}/steps"}
        usual |= {"mlflow_uri": POD_MLFLOW, "s3_endpoint": POD_S3}
        project = {"name": self.name, "recipe": "demo", "remote": f"{self.bucket}/data"}
        document = project | settings | {"cluster": usual | dict(cluster)}
        (self.root / "facefit.yaml").write_text(yaml.safe_dump(document))

    def as_pods(self, run):
        """Execute what was submitted, and return the state that Kubeflow would report.

        As in a pod, each step has an empty disk, the addresses in its container and the keys of its Secret.
        """
        text = json.dumps(run["pipeline_spec"]["pipeline_spec"])
        text = text.replace(POD_MLFLOW, self.mlflow.url).replace(POD_S3, self.s3.url)
        spec = json.loads(text.replace("{{$.pipeline_job_uuid}}", run["run_id"]))
        with TemporaryDirectory() as folder:
            for name, executor in spec["deploymentSpec"]["executors"].items():
                Path(folder, name).mkdir()
                executor["container"]["env"].append({"name": "TMPDIR", "value": f"{folder}/{name}"})
            # Were the containers' addresses missing, these dead ones would fail the run.
            dead = dict.fromkeys(["MLFLOW_TRACKING_URI", "AWS_ENDPOINT_URL"], "http://127.0.0.1:1")
            pods = subprocess.run(
                [sys.executable, "-c", RUN_SPEC],
                input=json.dumps([spec, run["runtime_config"]["parameters"]]),
                text=True,
                cwd=folder,
                env=os.environ | dead,
            )
        return "FAILED" if pods.returncode else "SUCCEEDED"

    def fire(self, run_id):
        """One firing of the only schedule."""
        (schedule,) = self.kfp.stored["recurringruns"].values()
        return self.as_pods(schedule | {"run_id": run_id})
