"""Working through many photos on every core, with only a few in memory."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2

# Each worker may hold a full-size photo.
MAX_WORKERS = 16


def workers() -> int:
    return min(cv2.getNumberOfCPUs(), MAX_WORKERS)  # Unlike os.cpu_count, this knows a container's quota.


def ordered_map[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on threads, which is enough: decoding, OpenCV and ONNX Runtime all release the GIL."""
    with ThreadPoolExecutor(count := workers()) as pool:
        yield from pool.map(work, items, buffersize=4 * count)
