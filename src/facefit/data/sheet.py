"""A contact sheet, on which a person can see whether the labels sit on the faces."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from facefit.data.check import Checked
from facefit.data.photos import THREADS
from facefit.data.sample import Sample
from facefit.data.shapes import extent
from facefit.evaluation.drawing import GREEN, MAGENTA, face_tile, save_sheet

_FACES = 48


def draw_contact_sheet(checked: Checked, path: Path) -> None:
    """Faces with doubtful labels come first, in magenta. The rest are spread evenly over the dataset."""
    samples = checked.samples
    about_photos = ("near-copy", "duplicate", "shared-between-splits")
    doubts = {
        problem.source: problem.kind
        for problem in reversed(checked.problems)
        if problem.kind not in about_photos
    }
    doubtful = [sample for sample in samples if sample.source in doubts][: _FACES // 3]
    rest = [sample for sample in samples if sample not in doubtful]
    spread = np.linspace(0, len(rest) - 1, min(len(rest), _FACES - len(doubtful))).round().astype(int)
    shown = doubtful + [rest[index] for index in spread]

    def tile(sample: Sample) -> np.ndarray:
        colour = MAGENTA if sample.source in doubts else GREEN
        return face_tile(sample.load(), extent(sample.points), [(sample.points, colour)])

    with ThreadPoolExecutor(min(THREADS, 4)) as pool:  # each holds a whole photo
        tiles = list(pool.map(tile, shown))
    save_sheet(tiles, path, [f"{sample.name}\n{doubts.get(sample.source, '')}" for sample in shown])
