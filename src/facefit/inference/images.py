"""Photos to upright 8-bit RGB, the same way for training, scoring and serving.

OpenCV cannot tell a photo's size without decoding it, so the headers are read here: a small file that
unpacks to gigabytes is refused before any memory is spent on it.
"""

import struct
from mmap import mmap
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

MAX_PIXELS = 250_000_000
MAX_BYTES = 1 << 30
SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"})

# What each EXIF orientation asks for, in order: swap the axes, reverse x, reverse y.
TURNS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
_REDUCED = {2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4, 8: cv2.IMREAD_REDUCED_COLOR_8}
_WIDTH, _HEIGHT, _ORIENTATION = 256, 257, 274  # TIFF tags, which EXIF shares
_MAX_SEGMENTS = 1 << 18


class Header(NamedTuple):
    """A photo's kind (its usual suffix), its size as stored, and its EXIF orientation."""

    kind: str
    width: int
    height: int
    orientation: int = 1

    @property
    def displayed(self) -> tuple[int, int]:
        """Width and height once the photo is upright."""
        return (self.height, self.width) if TURNS[self.orientation][0] else (self.width, self.height)


def read_image(path: str | Path) -> np.ndarray:
    """The photo as displayed: uint8 (H, W, 3) RGB. Raises ValueError, naming the file, if it is unusable."""
    try:
        return decode_image(read_bytes(Path(path)))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise ValueError("no such photo")
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"the file is over the limit of {MAX_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot be read ({error.strerror})") from None


def decode_image(data: bytes, reduce: int = 1) -> np.ndarray:
    """Like `read_image`, from a file's bytes. `reduce` (2, 4 or 8) shrinks a JPEG as it decodes: faster."""
    header = read_header(data)
    flags = _REDUCED.get(reduce, cv2.IMREAD_COLOR) | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise ValueError("the photo is damaged or cut short")
    if header.kind != "tif":  # OpenCV turns a TIFF upright whatever the flags say
        swap, reverse_x, reverse_y = TURNS[header.orientation]
        pixels = cv2.transpose(pixels) if swap else pixels
        pixels = cv2.flip(pixels, 1) if reverse_x else pixels
        pixels = cv2.flip(pixels, 0) if reverse_y else pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def read_header(data: bytes | mmap) -> Header:
    try:
        if data[:2] == b"\xff\xd8":
            header = _jpeg(data)
        elif data[:4] == b"\x89PNG":
            header = _png(data)
        elif data[:4] == b"RIFF" and data[8:12] == b"WEBP":
            header = _webp(data)
        elif data[:4] in (b"II*\0", b"MM\0*"):
            tags = _tiff_tags(data)
            header = Header("tif", tags[_WIDTH], tags[_HEIGHT], _orientation(data))
        elif data[:2] == b"BM":
            width, height = struct.unpack_from("<HH" if data[14] == 12 else "<ii", data, 18)
            header = Header("bmp", width, abs(height))
        else:
            raise ValueError("not a JPEG, PNG, WebP, TIFF or BMP photo")
    except struct.error, LookupError:
        raise ValueError("the photo is damaged or cut short") from None
    if header.width * header.height > MAX_PIXELS:
        raise ValueError(
            f"{header.width}×{header.height} pixels is over the limit of {MAX_PIXELS // 10**6} megapixels"
        )
    return header


def _jpeg(data: bytes | mmap) -> Header:
    at, size, exif = 2, list[int](), b""
    for _ in range(_MAX_SEGMENTS):
        at = data.find(b"\xff", at)
        if at < 0 or (marker := data[at + 1]) == 0xDA:  # the pixels start here
            break
        if marker in (0x00, 0x01, 0xFF) or 0xD0 <= marker <= 0xD9:  # padding, or a marker with no body
            at += 1
            continue
        (length,) = struct.unpack_from(">H", data, at + 2)
        if marker == 0xE1 and not exif and data[at + 4 : at + 10] == b"Exif\0\0":
            exif = data[at + 10 : at + 2 + length]
        elif 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            size += struct.unpack_from(">HH", data, at + 5)
        at += 2 + length
    return Header("jpg", size[1], size[0], _orientation(exif))


def _png(data: bytes | mmap) -> Header:
    width, height = struct.unpack_from(">II", data, 16)
    at, exif = 8, b""
    for _ in range(_MAX_SEGMENTS):
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"eXIf":
            exif = data[at + 8 : at + 8 + length]
        if exif or kind == b"IEND":
            break
        at += 12 + length
    return Header("png", width, height, _orientation(exif))


def _webp(data: bytes | mmap) -> Header:
    if data[12:16] == b"VP8 ":
        width, height = struct.unpack_from("<HH", data, 26)
        return Header("webp", width & 0x3FFF, height & 0x3FFF)
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return Header("webp", (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1)
    width, height = (int.from_bytes(data[at : at + 3], "little") + 1 for at in (24, 27))
    at, exif = 12, b""
    for _ in range(_MAX_SEGMENTS):
        if exif or at + 8 > len(data):
            break
        kind, length = struct.unpack_from("<4sI", data, at)
        if kind == b"EXIF":
            exif = data[at + 8 : at + 8 + length].removeprefix(b"Exif\0\0")
        at += 8 + length + length % 2
    return Header("webp", width, height, _orientation(exif))


def _tiff_tags(data: bytes | mmap) -> dict[int, int]:
    """The first directory's tags, each read as one whole number."""
    order = "<" if data[:2] == b"II" else ">"
    (start,) = struct.unpack_from(order + "I", data, 4)
    (count,) = struct.unpack_from(order + "H", data, start)
    tags: dict[int, int] = {}
    for at in range(start + 2, start + 2 + 12 * count, 12):
        tag, kind = struct.unpack_from(order + "HH", data, at)
        tags.setdefault(tag, struct.unpack_from(order + ("H" if kind == 3 else "I"), data, at + 8)[0])
    return tags


def _orientation(exif: bytes | mmap) -> int:
    try:
        orientation = _tiff_tags(exif).get(_ORIENTATION, 1)
    except struct.error:  # viewers show a photo with absent or damaged EXIF as it is stored
        return 1
    return orientation if orientation in TURNS else 1
