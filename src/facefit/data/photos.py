"""One look at every photo: whether it decodes, what it is, and thumbnails by which to find its copies."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import NamedTuple

import cv2
import numpy as np

from facefit.data.sample import Sample
from facefit.data.shapes import extent
from facefit.inference.images import Header, decode_image, read_header
from facefit.inference.parallel import workers

THUMBNAIL = 32
THREADS = workers()


class Look(NamedTuple):
    """What was seen of one face's photo."""

    digest: str
    header: Header
    photo: np.ndarray  # grey thumbnails: the whole photo,
    face: np.ndarray  # and the square around the labelled points


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def look_at(samples: Sequence[Sample]) -> list[Look | str]:
    """For each face, a `Look`, or what is wrong with its photo. Each is decoded once, reduced."""
    by_photo = defaultdict(list)
    for index, sample in enumerate(samples):
        by_photo[sample.image or sample.name].append(index)
    looks: list[Look | str] = [""] * len(samples)

    def work(batch: tuple[list[int], ...]) -> None:
        for indices in batch:
            try:
                found: Sequence[Look | str] = _look([samples[index] for index in indices])
            except (ValueError, OSError) as error:
                found = [str(error)] * len(indices)
            for index, look in zip(indices, found, strict=True):
                looks[index] = look

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, batched(by_photo.values(), 16, strict=False)))
    return looks


def cut_square(pixels: np.ndarray, centre: np.ndarray, side: float, size: int) -> np.ndarray:
    """A square of the photo at size×size, padded with black, and averaged so that it does not alias."""
    fine = size * int(np.clip(np.ceil(side / size), 1, max(1, 1024 // size)))
    step = side / fine
    corner = centre - step * (fine - 1) / 2
    matrix = np.array([[step, 0, corner[0]], [0, step, corner[1]]])
    cut = cv2.warpAffine(pixels, matrix, (fine, fine), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return cv2.resize(cut, (size, size), interpolation=cv2.INTER_AREA)


def _look(faces: list[Sample]) -> list[Look]:
    data = faces[0].encoded()
    header = read_header(data)
    boxes = np.array([extent(face.points) for face in faces], dtype=float)
    sides = np.maximum((boxes[:, 2:] - boxes[:, :2]).max(axis=1), 1)
    if (
        len(faces[0].points) < 20
    ):  # so few points span only the middle of a face, which is too little to go by
        sides *= 1.8
    reduce = next((r for r in (8, 4, 2) if header.kind == "jpg" and sides.min() >= 1.5 * THUMBNAIL * r), 1)
    grey = cv2.cvtColor(decode_image(data, reduce), cv2.COLOR_RGB2GRAY)
    whole = cv2.resize(grey, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
    centres = ((boxes[:, :2] + boxes[:, 2:]) / 2 + 0.5) / reduce - 0.5
    digest = digest_of(data)
    return [
        Look(digest, header, whole, cut_square(grey, centre, side / reduce, THUMBNAIL))
        for centre, side in zip(centres, sides, strict=True)
    ]
