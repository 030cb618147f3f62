"""Packing a trained model as an MLflow model that serves without facefit or torch."""

import hashlib
import shutil
import warnings
from importlib.metadata import distributions, version
from pathlib import Path
from tempfile import TemporaryDirectory

from facefit.stored import FORMAT, write_document

ONNX, WEIGHTS, TRAINED_ON = "model.onnx", "weights.safetensors", "trained_on.json"


def requirements() -> list[str]:
    """The versions that scored the model. A GPU or GUI build stands for the plain one of its version."""

    def pin(name: str, family: str) -> str:
        installed = {found.name: found.version for found in distributions() if found.name.startswith(family)}
        return f"{name}=={installed.get(name) or max(installed.values())}"

    return [
        f"mlflow=={version('mlflow')}",
        f"numpy=={version('numpy')}",
        pin("opencv-python-headless", "opencv"),
        pin("onnxruntime", "onnxruntime"),
    ]


def save_model(folder: Path, onnx: Path, weights: Path, trained_on: set[str]) -> None:
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema

    table = Array(Array(DataType.double))
    # Boxes are numbers of any type: as doubles, MLflow would refuse [10, 20, 90, 100].
    signature = ModelSignature(
        Schema([ColSpec(DataType.binary, "image"), ColSpec(Array(Array(AnyType())), "boxes")]),
        Schema(
            [
                ColSpec(Array(table), "points"),
                ColSpec(table, "confidence", required=False),
                ColSpec(table, "pose", required=False),
            ]
        ),
    )
    here = Path(__file__).parent
    sources = sorted((here.parent / "inference").glob("*.py"))
    # Named after its content, so that models from two releases of facefit can share a process.
    code = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:12]
    with TemporaryDirectory() as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*input example")
        scratch = Path(temporary)
        package = scratch / f"facefit_inference_{code}"
        package.mkdir()
        for file in sources:
            shutil.copyfile(file, package / file.name)
        shutil.copyfile(onnx, scratch / ONNX)
        shutil.copyfile(weights, scratch / WEIGHTS)
        write_document(scratch / TRAINED_ON, {"identities": sorted(trained_on)})
        mlflow.pyfunc.save_model(
            str(folder),
            python_model=str(here / "served.py"),
            code_paths=[str(package)],
            artifacts={
                "onnx": str(scratch / ONNX),
                "weights": str(scratch / WEIGHTS),
                "trained_on": str(scratch / TRAINED_ON),
            },
            model_config={"package": package.name},
            signature=signature,
            pip_requirements=requirements(),
            metadata={"facefit": {"format": FORMAT}},
        )
