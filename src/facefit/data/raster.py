"""Polygons to PNG bytes that are the same on every machine.

The repository records a hash of the demo's faces. OpenCV's polygon edges and zlib's output both differ
between releases, so neither can be used to make them.
"""

import struct
import zlib
from collections.abc import Sequence

import numpy as np


def paint(polygons: Sequence[np.ndarray], size: int) -> np.ndarray:
    """(size, size): the 1-based number of the last polygon that covers each pixel's centre, else 0."""
    start = np.concatenate(polygons)
    lengths = np.array([len(polygon) for polygon in polygons])
    following = np.arange(len(start)) + 1
    following[np.cumsum(lengths) - 1] -= lengths
    end = start[following]

    # Where each edge crosses each row; sorted along a row, the crossings pair up into spans.
    first, last = np.sort(np.ceil([start[:, 1], end[:, 1]]).clip(0, size).astype(np.int64), axis=0)
    edge, row = np.repeat(np.arange(len(start)), last - first), _ranges(first, last)
    (x0, y0), (x1, y1) = start[edge].T, end[edge].T
    column = np.ceil(x0 + (row - y0) * (x1 - x0) / (y1 - y0)).clip(0, size).astype(np.int64)
    owner = np.repeat(np.arange(len(polygons)), lengths)[edge]
    line, column = np.divmod(np.sort((owner * size + row) * (size + 1) + column), size + 1)
    owner, row = np.divmod(line[::2], size)
    left, right = row * size + column[::2], row * size + column[1::2]

    top = np.zeros(size * size, np.uint8)
    np.maximum.at(top, _ranges(left, right), np.repeat((owner + 1).astype(np.uint8), right - left))
    return top.reshape(size, size)


def _ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Every range(start, stop), one after another."""
    counts = stops - starts
    return np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)


def encode_png(rgb: np.ndarray) -> bytes:
    """A PNG of one uncompressed deflate block, which holds up to 147 pixels square."""
    height, width, _ = rgb.shape
    rows = np.pad(rgb.reshape(height, -1), ((0, 0), (1, 0))).tobytes()
    block = struct.pack("<BHH", 1, len(rows), len(rows) ^ 0xFFFF) + rows
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT\x78\x01" + block + struct.pack(">I", zlib.adler32(rows)),
        b"IEND",
    ]
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
