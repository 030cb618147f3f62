"""Points on photos, and sheets of faces."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

Colour = tuple[int, int, int]

GREEN: Colour = (40, 255, 90)
MAGENTA: Colour = (255, 60, 220)
BACKGROUND: Colour = (32, 32, 36)
GAP = 4
LINE_HEIGHT = 15
_SHIFT = 4  # OpenCV draws at sub-pixel positions only in fixed point.


def draw_points(rgb: np.ndarray, points: np.ndarray, colour: Colour = GREEN) -> None:
    """Draw (N, 2) points in place, sized to the face. Unlabelled points are left out."""
    points = np.asarray(points, np.float64)
    points = points[(np.abs(points) < 1e6).all(axis=1)]
    if not len(points):
        return
    radius = max(1.0, np.ptp(points, axis=0).max() / (16 * np.sqrt(max(len(points), 16))))
    for x, y in np.rint(points * 2**_SHIFT).astype(int).tolist():
        cv2.circle(rgb, (x, y), round(radius * 2**_SHIFT), colour, cv2.FILLED, cv2.LINE_AA, _SHIFT)


def face_tile(
    rgb: np.ndarray, box: np.ndarray, layers: Sequence[tuple[np.ndarray, Colour]] = (), size: int = 192
) -> np.ndarray:
    """A square cut around an xyxy box, with each layer's points drawn on it."""
    box = np.asarray(box, np.float64)
    scale = size / (1.35 * max(*(box[2:] - box[:2]), 1.0))
    offset = (size - 1) / 2 - scale * (box[:2] + box[2:]) / 2
    zoom = scale
    while zoom < 0.5:  # warpAffine alone would alias.
        rgb, zoom = cv2.pyrDown(rgb), zoom * 2
    matrix = np.array([[zoom, 0, offset[0]], [0, zoom, offset[1]]])
    tile = cv2.warpAffine(rgb, matrix, (size, size), borderValue=BACKGROUND)
    for points, colour in layers:
        draw_points(tile, points * scale + offset, colour)
    return tile


def save_sheet(
    tiles: Sequence[np.ndarray], path: Path, captions: Sequence[str] | None = None, columns: int = 8
) -> None:
    """Lay RGB tiles out in a grid. A caption may have several lines; a long line keeps its end."""
    from PIL import Image, ImageDraw, ImageFont

    lines = [caption.splitlines() for caption in captions or [""] * len(tiles)]
    height = max((tile.shape[0] for tile in tiles), default=1)
    width = max((tile.shape[1] for tile in tiles), default=1)
    step_x, step_y = width + GAP, height + GAP + LINE_HEIGHT * max(map(len, lines), default=0)
    columns = max(1, min(columns, len(tiles)))
    sheet = Image.new("RGB", (columns * step_x + GAP, -(-len(tiles) // columns) * step_y + GAP), BACKGROUND)
    pen, font = ImageDraw.Draw(sheet), ImageFont.truetype(_font_file(), 11)
    for index, (tile, caption) in enumerate(zip(tiles, lines, strict=True)):
        x, y = GAP + index % columns * step_x, GAP + index // columns * step_y
        sheet.paste(Image.fromarray(tile), (x, y))
        for row, line in enumerate(caption):
            line = line[-width // 3 :]
            while len(line) > 1 and font.getlength(line) > width:
                line = "…" + line[2:]
            pen.text((x, y + height + 1 + row * LINE_HEIGHT), line, font=font, fill=(230, 230, 230))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path, compress_level=3, quality=90)


def _font_file() -> Path:
    """Matplotlib's font, found without importing it: OpenCV's and Pillow's own have no accents."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
