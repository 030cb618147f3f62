"""A setting for the processes that are facefit's own: its commands and its steps."""

import atexit
import gc
from functools import cache


@cache
def collect_garbage_seldom() -> None:
    """torch, timm and MLflow make a great many objects that live to the end.

    By default Python scans them again and again while they are imported, and once more at exit, which is a
    third of the time that a training step takes to start and stop.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
