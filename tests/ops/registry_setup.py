"""A small dataset, and a registry of real models whose errors are known."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

import cv2
import numpy as np
from safetensors.numpy import save_file

from facefit.data.snapshot import Snapshot
from facefit.data.versions import DataVersions
from facefit.ops import promotion, registry, tracking
from facefit.ops.gate import GateSettings
from facefit.project import Project
from tests.helpers import constant_model

# Test faces have this shape. Training faces have a lower nose, so that a constant can beat their mean.
SHAPE = np.array([[0, 0], [1, 0], [0.5, 0.4], [0.2, 1], [0.8, 1]])
LOWER_NOSE = np.array([[0, 0], [0, 0], [0, 0.2], [0, 0], [0, 0]])


def write_faces(folder, faces=30, shape=SHAPE):
    """Distinct photos with .pts labels. Two in five are test faces, and a larger set extends a smaller."""
    for index in range(faces):
        random = np.random.default_rng(index)
        test = index % 5 < 2
        path = folder / ("testset" if test else "trainset") / f"{index:03d}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), cv2.resize(random.integers(0, 256, (8, 8, 3), np.uint8), (64, 64)))
        points = (shape if test else shape + LOWER_NOSE[: len(shape)]) * 30 + random.uniform(10, 20, 2)
        lines = "".join(f"{x:.3f} {y:.3f}\n" for x, y in points + 1)
        path.with_suffix(".pts").write_text(f"version: 1\nn_points: {len(points)}\n{{\n{lines}}}\n")
    return folder


def contents(folder):
    """Every file's bytes, mode, links and time: what "never changes the user's files" covers."""
    return {
        path.relative_to(folder): (path.read_bytes(), status.st_mode, status.st_nlink, status.st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file() and (status := path.stat())
    }


def python(code, *arguments, cwd=None):
    """Start a second process, which the caller waits for."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True, env=os.environ)


@dataclass
class Bench:
    project: Project
    client: object
    snapshot: Snapshot
    name: str

    @classmethod
    def open(cls, root, snapshot, name="faces"):
        root.mkdir(exist_ok=True)
        project = Project.open(root)
        return cls(project, tracking.connect(project), snapshot, name)

    def register(self, off, *, scheme=None, trained_on=(), **tags):
        """A version whose points all lie `off` of the box's side to the right of the test faces' labels."""
        scheme = scheme or self.snapshot.scheme
        run = self.client.create_run(tracking.experiment_id(self.client, self.project, self.name))
        folder = self.project.root / run.info.run_id
        folder.mkdir()
        save_file({"off": np.array([off])}, folder / "w")
        return registry.register(
            self.client,
            name=self.name,
            run_id=run.info.run_id,
            onnx=constant_model(folder / "m", SHAPE[: scheme.points] + np.array([off, 0]), scheme),
            weights=folder / "w",
            trained_on=self.snapshot.identities([*self.snapshot.indices("train"), *trained_on]),
            tags={"smoke": "false", "nme": json.dumps(100 * off / 2**0.5), **tags},
        )

    def challenge(self, version, **settings):
        return promotion.challenge(
            self.client,
            self.project,
            name=self.name,
            version=version,
            snapshot=self.snapshot,
            settings=GateSettings(**settings),
        )

    @property
    def champion(self):
        return registry.aliased(self.client, self.name)


def small_snapshot(root):
    versions = DataVersions(Project(root))
    return Snapshot.open(versions.checkout(versions.add(write_faces(root / "faces")).hash))
