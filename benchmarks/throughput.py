"""Images a second of facefit's loop, against a plain DataLoader loop on the same network and device.

python benchmarks/throughput.py [--steps N] [--set KEY=VALUE]...

The plain loop decodes and warps each photo in loader workers, and trains in float32 with Adam. On a GPU, try
`--set train.cuda_graph=true`, and `--set train.batch=256 --set train.compile=true`.
"""

import argparse
import os
import time
from collections.abc import Callable

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler
from trials import Trials, dataset

from facefit.cli.output import print_table
from facefit.data.anatomy import eye_distance
from facefit.data.augment import Batch, Batches
from facefit.data.priors import fit_priors
from facefit.data.snapshot import Snapshot
from facefit.inference.crop import cut, frame_boxes, to_crop
from facefit.inference.images import read_image
from facefit.recipes import Recipe, parse_settings
from facefit.training.callback import Callback
from facefit.training.hardware import prepare, training_device
from facefit.training.loop import Trainer
from facefit.training.stages import build

WARM_UP = 10


class Photos(Dataset):
    def __init__(self, snapshot: Snapshot, recipe: Recipe) -> None:
        self.snapshot, self.crop, self.faces = snapshot, recipe.crop, snapshot.indices("train")

    def __len__(self) -> int:
        return len(self.faces)

    def __getitem__(self, position: int) -> Batch:
        index = self.faces[position]
        frame = frame_boxes(self.snapshot.boxes[index], float(self.crop.scale), self.crop.square)
        frame += torch.randn(4).numpy() * 0.03 * frame[2]
        image = cut(read_image(self.snapshot.images[index]), frame, self.crop.size).transpose(2, 0, 1)
        points = to_crop(self.snapshot.points[index], frame)
        units = np.ones((1, 2)) / eye_distance(points, self.snapshot.scheme)
        arrays = image, points, np.ones(len(points)), units, np.zeros(3), 0
        return Batch(*(torch.tensor(array, dtype=torch.float32) for array in arrays))


def seconds(step: Callable[[], object], steps: int) -> float:
    marks = []
    for count in (WARM_UP, steps):
        for _ in range(count):
            step()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        marks.append(time.perf_counter())
    return marks[1] - marks[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--set", action="append", default=[])
    arguments, trials, device = parser.parse_args(), Trials(dataset("300w")), training_device()
    recipe = trials.recipe("fast", parse_settings(arguments.set))
    crops, size = trials.crops(recipe), recipe.train.batch
    priors = fit_priors(crops, recipe)

    network = build(recipe, "joint", crops, priors, None, None).to(device)
    adam, photos = torch.optim.Adam(network.parameters()), Photos(trials.snapshot, recipe)
    sampler = RandomSampler(photos, num_samples=(WARM_UP + arguments.steps) * size)
    loader = iter(DataLoader(photos, size, sampler=sampler, num_workers=min(8, os.cpu_count() or 1)))

    def plain_step() -> None:
        batch = Batch(*(tensor.to(device) for tensor in next(loader)))
        adam.zero_grad()
        torch.stack(list(network.losses(network(batch.images), batch).values())).sum().backward()
        adam.step()

    plain = seconds(plain_step, arguments.steps)
    prepare(device)
    network = build(recipe, "joint", crops, priors, None, None)
    trainer = Trainer(
        network, "joint", Batches(crops, recipe, device), np.flatnonzero(crops.training), Callback()
    )
    ours = seconds(trainer.update, arguments.steps)
    rows = [("plain DataLoader", plain), ("facefit", ours)]
    print_table(
        [f"Loop, on {device.type}", "Images a second", "Ratio"],
        [(name, f"{arguments.steps * size / taken:.0f}", f"{plain / taken:.2f}") for name, taken in rows],
    )


if __name__ == "__main__":
    main()
