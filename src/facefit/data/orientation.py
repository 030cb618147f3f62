"""Labels made on a photo's stored pixels, moved to the photo as it is displayed."""

import mmap
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from facefit.data.sample import Sample
from facefit.data.shapes import extent
from facefit.inference.images import TURNS, Header, read_header


def photo_header(path: Path) -> Header:
    """A photo's size and orientation, without reading all of it. Raises ValueError or OSError."""
    if not path.is_file():
        raise ValueError("no such photo")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return read_header(data)


def turn_points(points: np.ndarray, header: Header) -> np.ndarray:
    """(N, 2) points of the stored pixels, on the displayed photo."""
    swap, *reverse = TURNS[header.orientation]
    points = points[:, ::-1] if swap else points
    return np.where(reverse, np.array(header.displayed) - 1 - points, points)


def to_displayed(samples: list[Sample]) -> list[Sample]:
    """Turn the labels whose stated size shows that their tool ignored the photo's EXIF rotation."""
    header_of = cache(photo_header)

    def settle(sample: Sample) -> Sample:
        if sample.size is None or sample.image is None:
            return sample
        try:
            header = header_of(sample.image)
        except ValueError, OSError:  # the check reports it
            return sample
        if sample.size == header.displayed or sample.size != (header.width, header.height):
            return sample
        box = None if sample.box is None else extent(turn_points(sample.box.reshape(2, 2), header))
        return replace(sample, points=turn_points(sample.points, header), box=box, size=header.displayed)

    return [settle(sample) for sample in samples]
