import base64
import json
import os
import subprocess
import sys
import venv
from importlib.metadata import distribution
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException
from packaging.requirements import Requirement

from facefit import Landmarker
from facefit.inference.images import read_image
from facefit.ops.packaging import requirements
from tests.services.process import answers, free_ports, running

BOXES = [[10, 12, 40, 42], [5.5, 6, 30, 50]]


@pytest.fixture
def photo(bench):
    bench.challenge(bench.register(0.01))
    return bench.snapshot.images[0]


def expected(photo):
    return [
        face.points for face in Landmarker.load("models:/faces@champion").predict(read_image(photo), BOXES)
    ]


def test_pyfunc(photo):
    model = mlflow.pyfunc.load_model("models:/faces@champion")
    data = photo.read_bytes()
    answer = model.predict(
        pd.DataFrame(
            {"image": [data, data, base64.b64encode(data).decode()], "boxes": [BOXES, [], BOXES[:1]]}
        )
    )
    np.testing.assert_array_equal(answer.points[0], expected(photo))
    assert (answer.points[1], len(answer.points[2]), answer.confidence[0]) == ([], 1, None)
    assert model.metadata.get_input_schema().input_names() == ["image", "boxes"]
    for image, boxes in [
        (b"\xff not a photo", BOXES),
        (data, [[1.0, 2.0, 3.0]]),
        (data, [[9.0, 9.0, 1.0, 1.0]]),
    ]:
        with pytest.raises(MlflowException, match="row 0"):
            model.predict(pd.DataFrame({"image": [image], "boxes": [boxes]}))

    folder = Path(mlflow.artifacts.download_artifacts("models:/faces@champion"))
    assert not [path for path in folder.rglob("*") if path.suffix in (".pkl", ".pickle", ".pt", ".pth")]
    pinned = [line.partition("==")[0] for line in (folder / "requirements.txt").read_text().split()]
    assert pinned == ["mlflow", "numpy", "opencv-python-headless", "onnxruntime"]


def light_environment(folder):
    """A virtual environment with the model's requirements and theirs, linked from this one: no download."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    wanted, seen = [Requirement(line) for line in requirements()], set()
    while wanted:
        need = wanted.pop()
        if (key := (need.name.lower(), *need.extras)) in seen:
            continue
        seen.add(key)
        package = distribution(need.name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
        for other in map(Requirement, package.requires or []):
            if not other.marker or any(other.marker.evaluate({"extra": e}) for e in ("", *need.extras)):
                wanted.append(other)
    uvicorn = folder / "bin/uvicorn"
    uvicorn.write_text(f'#!/bin/sh\nexec "{folder}/bin/python" -m uvicorn "$@"\n')
    uvicorn.chmod(0o755)
    return folder / "bin/python"


@pytest.mark.skipif(sys.platform == "win32", reason="links a virtual environment together")
def test_served_without_facefit_or_torch(bench, photo, tmp_path):
    python = light_environment(tmp_path / "venv")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env |= {"PATH": f"{python.parent}:/usr/bin:/bin", "MLFLOW_TRACKING_URI": bench.client.tracking_uri}
    absent = "from importlib.util import find_spec as f; assert not (f('facefit') or f('torch') or f('kfp'))"
    subprocess.run([python, "-c", absent], env=env, check=True)

    (port,) = free_ports(1)
    url, image = f"http://127.0.0.1:{port}", base64.b64encode(photo.read_bytes()).decode()
    serve = [python, "-m", "mlflow", "models", "serve", "-m", "models:/faces@champion"]
    serve += ["--env-manager", "local", "--host", "127.0.0.1", "--port", port]
    with running(serve, tmp_path / "serve.log", lambda: answers(f"{url}/ping"), env=env):
        for body in (
            {"dataframe_records": [{"image": image, "boxes": BOXES}]},
            {"dataframe_split": {"columns": ["image", "boxes"], "data": [[image, BOXES]]}},
            {"inputs": [{"image": image, "boxes": BOXES}]},
        ):
            response = requests.post(f"{url}/invocations", json=body, timeout=60)
            assert response.ok, response.text
            np.testing.assert_array_equal(
                json.loads(response.text)["predictions"][0]["points"], expected(photo)
            )
        broken = {"dataframe_records": [{"image": "bm90IGEgcGhvdG8=", "boxes": BOXES}]}
        assert requests.post(f"{url}/invocations", json=broken, timeout=60).status_code == 400
