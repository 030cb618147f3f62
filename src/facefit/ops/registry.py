"""Model versions in MLflow's registry: storing, finding and fetching them."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from facefit.errors import FacefitError
from facefit.ops import tracking
from facefit.ops.gate import Decision
from facefit.ops.packaging import ONNX, TRAINED_ON, WEIGHTS, save_model
from facefit.project import Project, check_name
from facefit.stored import dump_document, parse_document

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

CHAMPION = "champion"
OURS_TAG = "facefit"
GATE_TAG = "gate"
"""Holds the gate's ruling. A version is finished once it has one."""
SUBSET_TAG = "gate.subset."
MODEL_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[\w-]+)|/(?P<number>[0-9]{1,9}))")


@dataclass(frozen=True)
class ModelFiles:
    onnx: Path
    weights: Path | None
    trained_on: set[str]

    @classmethod
    def beside(cls, onnx: Path) -> ModelFiles:
        weights, record = onnx.with_name(WEIGHTS), onnx.with_name(TRAINED_ON)
        identities = parse_document(record.read_bytes(), record)["identities"] if record.exists() else []
        return cls(onnx, weights if weights.exists() else None, set(identities))


def register(
    client: MlflowClient,
    *,
    name: str,
    run_id: str,
    onnx: Path,
    weights: Path,
    trained_on: set[str],
    tags: dict[str, str],
) -> str:
    """Store a run's model as a new version, and return its number. A retry returns the same number."""
    with tracking.reaching(client.tracking_uri):
        if earlier := [found for found in versions(client, name) if found.run_id == run_id]:
            return str(earlier[0].version)
        # The files go first: a version must never name a model that is only half there.
        with TemporaryDirectory() as scratch:
            folder = Path(scratch, "model")
            save_model(folder, onnx, weights, trained_on)
            client.log_artifacts(run_id, str(folder), "model")
        create_model(client, name)
        client.set_registered_model_tag(name, OURS_TAG, "true")
        source = f"{client.get_run(run_id).info.artifact_uri}/model"
        return str(client.create_model_version(name, source, run_id, tags=tags).version)


def create_model(client: MlflowClient, name: str, description: str | None = None) -> None:
    """Create a registered model, unless it is there."""
    from mlflow.exceptions import MlflowException

    try:
        client.create_registered_model(name, description=description)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def find_model(client: MlflowClient, name: str) -> RegisteredModel | None:
    from mlflow.exceptions import MlflowException

    try:
        return client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def aliased(client: MlflowClient, name: str, alias: str = CHAMPION) -> str | None:
    """The number of the version that has the alias. Versions that come from a search may lack theirs."""
    model = find_model(client, name)
    return str(model.aliases[alias]) if model and alias in model.aliases else None


def versions(client: MlflowClient, name: str) -> list[ModelVersion]:
    """Oldest first."""
    query = f"name = '{check_name(name)}'"
    found = _every(lambda token: client.search_model_versions(query, max_results=1000, page_token=token))
    return sorted(found, key=lambda version: int(version.version))


def names(client: MlflowClient) -> list[str]:
    """The models that facefit registered."""
    query = f"tags.{OURS_TAG} = 'true'"
    return sorted(
        model.name for model in _every(lambda token: client.search_registered_models(query, page_token=token))
    )


def _every(search: Callable[[str | None], Any]) -> list[Any]:
    pages = [search(None)]
    while pages[-1].token:
        pages.append(search(pages[-1].token))
    return [item for page in pages for item in page]


def get_version(client: MlflowClient, name: str, number: str) -> ModelVersion:
    from mlflow.exceptions import MlflowException

    try:
        return client.get_model_version(name, number)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        raise FacefitError(f"{name!r} has no version {number}: see `facefit models list`") from None


def store_ruling(client: MlflowClient, version: ModelVersion, decision: Decision) -> None:
    """A tag's length is limited, so each subset's figures get a tag of their own. The ruling goes last."""
    figures, reason = dict(decision.figures), decision.reason[:600]
    tags = {"gate.promoted": str(decision.promoted).lower()}
    for number, (subset, row) in enumerate(figures.pop("subsets", {}).items()):
        tags[f"{SUBSET_TAG}{number:03d}"] = dump_document({"name": subset[:200], **row})
    tags[GATE_TAG] = dump_document({"promoted": decision.promoted, "reason": reason, "figures": figures})
    client.update_model_version(version.name, version.version, description=reason)
    for key, value in tags.items():
        client.set_model_version_tag(version.name, version.version, key, value)


def ruling(version: ModelVersion) -> Decision | None:
    if GATE_TAG not in version.tags:
        return None
    origin = f"the gate's ruling on version {version.version}"
    decision = Decision(**parse_document(version.tags[GATE_TAG], origin))
    if "champion_nme" in decision.figures:
        tags = sorted(version.tags.items())
        rows = [parse_document(text, origin) for key, text in tags if key.startswith(SUBSET_TAG)]
        decision.figures["subsets"] = {row.pop("name"): row for row in rows}
    return decision


def find_finished(client: MlflowClient, name: str, fingerprint: str) -> ModelVersion | None:
    """The newest version with this fingerprint on which the gate has ruled."""
    with tracking.reaching(client.tracking_uri):
        for version in reversed(versions(client, name)):
            if version.tags.get("fingerprint") == fingerprint and GATE_TAG in version.tags:
                return version
    return None


def fetch_model(project: Project, model: str | Path) -> ModelFiles:
    """The files of `models:/NAME@ALIAS`, `models:/NAME/VERSION` or an .onnx file."""
    if not str(model).startswith("models:"):
        if not Path(model).is_file():
            raise FacefitError(f"{model}: no such file. A model is an .onnx file or models:/NAME@champion")
        return ModelFiles.beside(Path(model).absolute())
    if not (uri := MODEL_URI.fullmatch(str(model))):
        raise FacefitError(f"{model}: write models:/NAME@champion or models:/NAME/VERSION")
    if not tracking.is_tracked(project):
        raise FacefitError(
            f"{model}: no model has been registered in {project.root}. "
            f"Work in the project's folder, or set {tracking.VARIABLE}"
        )
    client, name = tracking.connect(project), uri["name"]
    with tracking.reaching(client.tracking_uri):
        if find_model(client, name) is None:
            raise FacefitError(f"no model is named {name!r}: see `facefit models list`")
        if (number := uri["number"] or aliased(client, name, uri["alias"])) is None:
            raise FacefitError(f"{name!r} has no {uri['alias']}: `facefit models list` shows its versions")
        return fetch_version(client, project, get_version(client, name, number))


def fetch_version(client: MlflowClient, project: Project, version: ModelVersion) -> ModelFiles:
    """Download a version once. Its number is no key: another registry uses the same numbers."""
    from mlflow.artifacts import download_artifacts

    key = hashlib.sha256(f"{version.source} {version.creation_timestamp}".encode()).hexdigest()[:16]
    folder = project.state / "models" / key
    folder.parent.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"), TemporaryDirectory(dir=folder.parent) as scratch:
        if not folder.is_dir():
            source = client.get_model_version_download_uri(version.name, version.version)
            download_artifacts(f"{source}/artifacts", dst_path=scratch, tracking_uri=client.tracking_uri)
            if not all(Path(scratch, "artifacts", file).is_file() for file in (ONNX, TRAINED_ON)):
                raise FacefitError(f"version {version.version} of {version.name!r} lacks facefit's files")
            Path(scratch, "artifacts").rename(folder)
    return ModelFiles.beside(folder / ONNX)
