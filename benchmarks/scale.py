"""Time and memory of every step on a large dataset, against one a tenth of its size.

python benchmarks/scale.py [--faces N]

The faces are WFLW's, each pasted at random into a photo of its own, so that none is taken for a copy.
Memory is the peak of all the run's processes together, without mapped files.
"""

import argparse
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import psutil
from trials import dataset, run

from facefit import read_dataset
from facefit.cli.output import print_table
from facefit.inference.crop import cut, frame_boxes, to_crop

SIDE, FACE = 192, 112


def write_faces(folder: Path, count: int) -> None:
    rng, faces = np.random.default_rng(0), []
    for sample in read_dataset(dataset("wflw")):
        frame = frame_boxes(sample.box, 1.4, square=True)
        faces.append((cut(sample.load(), frame, FACE), to_crop(sample.points, frame) * FACE - 0.5))
    folder.mkdir()
    with (folder / "landmarks.csv").open("w") as labels:
        print("image", *(f"{axis}{point}" for point in range(98) for axis in "xy"), sep=",", file=labels)
        for number in range(count):
            (pixels, points), (x, y) = faces[number % len(faces)], rng.integers(SIDE - FACE, size=2)
            photo = cv2.resize(rng.integers(256, size=(6, 6, 3), dtype=np.uint8), (SIDE, SIDE))
            photo[y : y + FACE, x : x + FACE] = pixels
            cv2.imwrite(str(folder / f"{number}.jpg"), photo[..., ::-1])
            print(f"{number}.jpg", *(points + np.array([x, y])).round(2).ravel(), sep=",", file=labels)


def measure(count: int) -> tuple[float, float]:
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.2):
            with suppress(psutil.NoSuchProcess):
                uses = [child.memory_info() for child in psutil.Process().children(recursive=True)]
                peak = max(peak, sum(use.rss - use.shared for use in uses))

    with TemporaryDirectory() as project:
        write_faces(Path(project, "faces"), count)
        threading.Thread(target=watch, daemon=True).start()
        result = run(Path(project), "--data", "faces", settings={"train.steps": 100})
        done.set()
    return result["minutes"], peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faces", type=int, default=75_000)
    faces = parser.parse_args().faces
    results = {count: measure(count) for count in (faces // 10, faces)}
    print_table(
        ["Faces", "Minutes", "Ratio", "Peak GB"],
        [
            (n, f"{t:.1f}", f"{t / results[faces // 10][0]:.1f}", f"{gb:.2f}")
            for n, (t, gb) in results.items()
        ],
    )


if __name__ == "__main__":
    main()
