"""Changing the champion: through the gate, by hand, or back."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from facefit.data.scheme import Scheme
from facefit.errors import FacefitError
from facefit.evaluation.metrics import face_errors
from facefit.evaluation.scoring import mean_shape_points, predict_faces
from facefit.inference.landmarker import Landmarker
from facefit.ops import champion, gate, registry
from facefit.ops.champion import Move, history
from facefit.ops.gate import Decision, GateSettings, Scores
from facefit.ops.registry import ModelFiles
from facefit.ops.tracking import reaching
from facefit.project import Project

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

    from facefit.data.snapshot import Snapshot

__all__ = ["challenge", "history", "promote", "rollback"]

LATENCY_ROUNDS = 15


def challenge(
    client: MlflowClient,
    project: Project,
    *,
    name: str,
    version: str,
    snapshot: Snapshot,
    settings: GateSettings,
) -> Decision:
    """Put a version through the gate, once. A retry returns the stored ruling and moves nothing."""
    version = str(version)
    with reaching(client.tracking_uri):
        candidate = registry.get_version(client, name, version)
        if stored := registry.ruling(candidate):
            return stored
        while True:
            rival = registry.aliased(client, name)
            decision = _judge(client, project, candidate, rival, snapshot, settings)
            # Scoring is slow and holds no lock. If another run won meanwhile, the new champion is the rival.
            with champion.locked(client, name):
                if registry.aliased(client, name) != rival:
                    continue
                if decision.promoted and rival != version:
                    by = f"{champion.user()}, run {candidate.run_id}"
                    champion.move(client, name, "gate", version, rival, by, decision.reason)
            registry.store_ruling(client, candidate, decision)
            return decision


def _judge(
    client: MlflowClient,
    project: Project,
    candidate: ModelVersion,
    rival: str | None,
    snapshot: Snapshot,
    settings: GateSettings,
) -> Decision:
    if candidate.tags.get("smoke") == "true":
        return gate.SMOKE
    if rival == str(candidate.version):
        # An earlier try moved the alias, and was cut off before it could store why.
        moves = [made for made in history(client, candidate.name) if made.version == rival]
        return Decision(True, moves[-1].reason if moves else "It is already the champion.")
    files = [registry.fetch_version(client, project, candidate)]
    if rival is None:
        return compare(files, snapshot, settings)
    files.append(registry.fetch_version(client, project, registry.get_version(client, candidate.name, rival)))
    decision = compare(files, snapshot, settings)
    return replace(decision, figures={**decision.figures, "champion_version": rival})


def compare(files: list[ModelFiles], snapshot: Snapshot, settings: GateSettings) -> Decision:
    """Score a challenger, and the champion if there is one, on the test faces that neither has seen."""
    models = [Landmarker.load(model.onnx) for model in files]
    if not all(snapshot.scheme.compatible(_scheme(model)) for model in models):
        return gate.OTHER_SCHEME
    faces = snapshot.unseen(snapshot.indices("test"), set().union(*(model.trained_on for model in files)))

    def errors(points: np.ndarray) -> np.ndarray:
        # A face with a broken prediction gets NaN, which the gate refuses.
        sound = np.isfinite(points).all(axis=(1, 2))
        result = np.full(len(faces), np.nan)
        truth, boxes = snapshot.points[faces][sound], snapshot.boxes[faces][sound]
        result[sound] = face_errors(points[sound], truth, snapshot.scheme, boxes)
        return result

    # The labels alone decide which faces cannot be scored, so a model cannot excuse itself from any.
    faces = faces[np.isfinite(errors(np.nan_to_num(snapshot.points[faces])))]
    scores, baseline = [Scores(np.empty(0)) for _ in models], np.empty(0)
    if len(faces):
        baseline = errors(mean_shape_points(snapshot, faces))
        times = latencies_ms(files) if len(files) > 1 else [0.0]
        scores = [
            Scores(errors(predict_faces(model, snapshot, faces).points), latency)
            for model, latency in zip(models, times, strict=True)
        ]
    return gate.decide(
        scores[0],
        scores[1] if len(scores) > 1 else None,
        mean_shape=baseline,
        groups=snapshot.groups[faces],
        subsets={subset: mask[faces] for subset, mask in snapshot.subsets.items()},
        settings=settings,
    )


def latencies_ms(files: list[ModelFiles]) -> list[float]:
    """Each network's time for one crop, measured so that a busy machine favours none.

    They take turns on one thread, the clock counts only that thread's work, and noise can only add time,
    so each keeps its best. `predict` would not do: how often it looks at a face depends on the face.
    """
    models = [Landmarker.load(model.onnx, threads=1) for model in files]
    sides = [model.metadata["crop"]["size"] for model in models]
    crops = [np.full((1, side, side, 3), 128, np.uint8) for side in sides]
    times = np.empty((LATENCY_ROUNDS, len(models)))
    for turn, which in np.ndindex(*times.shape):
        start = time.thread_time()
        models[which].session.run(None, {"crops": crops[which]})
        times[turn, which] = time.thread_time() - start
    return (1000 * times.min(axis=0)).tolist()


def _scheme(model: Landmarker) -> Scheme:
    return Scheme.model_validate(model.scheme)


def promote(client: MlflowClient, project: Project, name: str, version: str, reason: str = "") -> Move:
    """Make a version the champion whatever the gate said, unless that would break those who use it."""
    version = str(int(version))
    with reaching(client.tracking_uri):
        candidate = registry.get_version(client, name, version)
        if candidate.tags.get("smoke") == "true":
            raise FacefitError(f"version {version} of {name!r} is a smoke run, which never becomes champion")
        scheme = _scheme(Landmarker.load(registry.fetch_version(client, project, candidate).onnx))
        if (rival := registry.aliased(client, name)) is not None:
            files = registry.fetch_version(client, project, registry.get_version(client, name, rival))
            if not scheme.compatible(_scheme(Landmarker.load(files.onnx))):
                raise FacefitError(f"version {version} of {name!r} has other points than the champion has")
        with champion.locked(client, name):
            if (previous := registry.aliased(client, name)) == version:
                raise FacefitError(f"version {version} is already the champion of {name!r}")
            return champion.move(client, name, "promote", version, previous, champion.user(), reason)


def rollback(client: MlflowClient, name: str, reason: str = "") -> Move:
    """Give the alias back to the champion before this one."""
    with reaching(client.tracking_uri), champion.locked(client, name):
        if (current := registry.aliased(client, name)) is None:
            raise FacefitError(f"{name!r} has no champion: see `facefit models list`")
        fit = {
            str(found.version)
            for found in registry.versions(client, name)
            if found.tags.get("smoke") != "true"
        }
        earlier = [
            number for number in champion.predecessors(history(client, name), current) if number in fit
        ]
        if not earlier:
            raise FacefitError(
                f"{name!r} has no champion before version {current}: choose one with `facefit models promote`"
            )
        return champion.move(client, name, "rollback", earlier[-1], current, champion.user(), reason)
