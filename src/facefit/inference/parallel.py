"""Working through many photos on every core, with only a few in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker may hold a full-size photo.
MAX_WORKERS = 16


def workers() -> int:
    return min(cv2.getNumberOfCPUs(), MAX_WORKERS)  # Unlike os.cpu_count, this knows a container's quota.


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on threads, which is enough: decoding, OpenCV and ONNX Runtime all release the GIL.

    `Executor.map` would queue every item at once, and finish them all before an error or Ctrl-C got out.
    """
    pool = ThreadPoolExecutor(count := workers())
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
