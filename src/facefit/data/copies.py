"""Find photos, and faces, that are near-copies: saved again, resized, re-cropped or mirrored.

A perceptual hash only proposes. Alone it would chain different people in studio photos, so the pixels decide.
"""

from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np

from facefit.data.photos import Look

_PHOTO_BITS = 4
_FACE_BITS = 10  # wider, because two labellings of one face frame it a little differently
_CANDIDATES = 4  # frames of a video all resemble each other; the nearest few are enough to chain them
_SAME_DETAIL = 0.9  # different people in one studio reach 0.85
_WORTH_REFINING = 0.65


def find_copies(looks: Sequence[Look]) -> list[tuple[int, int]]:
    """Pairs of faces that are the same face again, or are on two copies of one photo."""
    photos = list({look.digest: index for index, look in enumerate(looks)}.values())
    same_photo = _pairs([looks[index].photo for index in photos], _PHOTO_BITS, _same_photo)
    pairs = {(photos[a], photos[b]) for a, b in same_photo}
    pairs |= set(_pairs([look.face for look in looks], _FACE_BITS, _same_face))
    return sorted(
        {(min(pair), max(pair)) for pair in pairs if looks[pair[0]].digest != looks[pair[1]].digest}
    )


def _pairs(
    thumbnails: list[np.ndarray], bits: int, same: Callable[[np.ndarray, np.ndarray], bool]
) -> Iterator[tuple[int, int]]:
    hashes = np.array([_hash(thumbnail) for thumbnail in thumbnails], dtype=np.uint64)
    for index, thumbnail in enumerate(thumbnails):
        for view in (thumbnail, np.ascontiguousarray(thumbnail[:, ::-1])):
            distances = np.bitwise_count(hashes[:index] ^ _hash(view))
            near = np.flatnonzero(distances <= bits)
            for other in near[np.argsort(distances[near], kind="stable")[:_CANDIDATES]].tolist():
                if same(thumbnails[other], view):
                    yield other, index


def _hash(thumbnail: np.ndarray) -> np.uint64:
    """pHash: which of the 64 lowest frequencies are above their median."""
    low = cv2.dct(thumbnail.astype(np.float32))[:8, :8].ravel()
    return np.packbits(low > np.sort(low)[31]).view(np.uint64)[0]


def _detail(thumbnail: np.ndarray) -> np.ndarray:
    """Fine detail at an even contrast. Broad shading and a head's outline are much alike in all portraits."""
    pixels = thumbnail.astype(np.float32)
    detail = cv2.GaussianBlur(pixels, (0, 0), 0.5) - cv2.GaussianBlur(pixels, (0, 0), 1.2)
    return detail / (np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 1.5)) + 0.5)


def _same_face(a: np.ndarray, b: np.ndarray) -> bool:
    a, b = _detail(a), _detail(b)
    if min(a.std(), b.std()) < 0.2:  # blank: nothing to compare
        return False
    likeness = _likeness(a, b, 2)
    if _WORTH_REFINING < likeness <= _SAME_DETAIL:  # again, to half a pixel and at three scales
        fine = cv2.resize(a, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
        for extra in (-3, 0, 3):
            scaled = cv2.resize(b, (len(fine) + extra, len(fine) + extra), interpolation=cv2.INTER_CUBIC)
            likeness = max(likeness, _likeness(fine, scaled, 4 + extra // 2))
    return likeness > _SAME_DETAIL


def _likeness(a: np.ndarray, b: np.ndarray, margin: int) -> float:
    """The best correlation of the middle of `b` with any part of `a`."""
    return float(cv2.matchTemplate(a, b[margin:-margin, margin:-margin], cv2.TM_CCOEFF_NORMED).max())


def _same_photo(a: np.ndarray, b: np.ndarray) -> bool:
    """Alike everywhere: a shared backdrop with another person in front of it is not a copy."""
    return bool(cv2.absdiff(a, b).max() <= 12) and _same_face(a, b)
