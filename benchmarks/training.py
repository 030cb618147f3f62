"""The time that `fast` needs to match each peer's NME on 300W's validation faces, against the peer's own.

    pip install --no-deps torchlm dlib-bin
    python benchmarks/training.py [--epochs N]

`fast` starts anew with twice the steps until it has matched both. Times are CPU time, from decoded crops to
trained weights. Latency is on one thread, cropping included, in each library's own runtime.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
import peers
import torch
from latency import quickest
from trials import Trials, dataset

from facefit import Landmarker
from facefit.cli.output import print_table
from facefit.data.snapshot import Snapshot
from facefit.evaluation.scoring import Predictions, score
from facefit.inference.images import read_image
from facefit.training.export import export_onnx

FIRST_STEPS, MOST_STEPS = 100, 6400


class Row(NamedTuple):
    nme: float
    minutes: float
    ms: float
    mb: float


def measure(snapshot: Snapshot, train: Callable[[], tuple[peers.Predict, int]]) -> Row:
    began = time.process_time()
    predict, size = train()
    minutes, threads = (time.process_time() - began) / 60, torch.get_num_threads()
    torch.set_num_threads(1)
    faces = snapshot.indices("val")
    calls = [partial(predict, read_image(snapshot.images[i]), snapshot.boxes[i]) for i in faces]
    nme = score(snapshot, Predictions(faces, np.stack([call() for call in calls]), None, None))["nme"]
    row = Row(nme, minutes, float(np.mean([quickest(call) for call in calls[:20]])), size / 1e6)
    torch.set_num_threads(threads)
    print(row, file=sys.stderr, flush=True)
    return row


def train_fast(trials: Trials, steps: int, folder: Path) -> tuple[peers.Predict, int]:
    recipe, file = trials.recipe("fast", {"train.steps": steps}), folder / "model.onnx"
    examples = np.zeros((2, recipe.crop.size, recipe.crop.size, 3), np.uint8)
    export_onnx(trials.train(recipe).network(recipe), examples, file)
    model = Landmarker.load(file, threads=1)
    return lambda rgb, box: model.predict(rgb, [box])[0].points, file.stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--epochs", type=int, default=4, help="PIPNet's, over the faces and their mirrors")
    epochs, trials = parser.parse_args().epochs, Trials(dataset("300w"))
    cv2.setNumThreads(1)
    snapshot, faces = trials.snapshot, peers.training_faces(trials.snapshot)
    trials.crops(trials.recipe("fast", {}))
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        trainers = {
            "dlib": partial(peers.train_dlib, faces, torch.get_num_threads(), folder),
            "PIPNet ResNet-18": partial(peers.train_pipnet, faces, folder, epochs),
        }
        rows = {name: measure(snapshot, train) for name, train in trainers.items()}
        ours, steps = dict[str, Row](), FIRST_STEPS
        while steps <= MOST_STEPS:
            ours[f"fast, {steps} steps"] = last = measure(
                snapshot, partial(train_fast, trials, steps, folder)
            )
            if last.nme <= min(row.nme for row in rows.values()):
                break
            steps *= 2

    def against_fast(peer: Row) -> str:
        matching = [row.minutes for row in ours.values() if row.nme <= peer.nme]
        return f"{peer.minutes / matching[0]:.1f}" if matching else "not matched"

    print_table(
        ["Model", "NME", "Core-minutes", "ms a face", "MB", "Times as long as fast needs for that NME"],
        [
            [name, *(f"{figure:.2f}" for figure in row), against_fast(row) if name in rows else ""]
            for name, row in (rows | ours).items()
        ],
    )


if __name__ == "__main__":
    main()
