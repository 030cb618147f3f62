import numpy as np
import pytest

from facefit.evaluation.drawing import draw_points, face_tile, save_sheet
from facefit.inference.images import read_image


def centre_of(channel):
    rows, columns = np.indices(channel.shape)
    return np.average(columns, weights=channel), np.average(rows, weights=channel)


def test_points_are_drawn_between_pixels_and_unlabelled_ones_not_at_all():
    rgb = np.zeros((40, 40, 3), np.uint8)
    draw_points(rgb, np.array([[20.5, 10.0], [np.nan, np.nan], [1e12, 0]]), (255, 0, 0))
    assert centre_of(rgb[..., 0]) == pytest.approx((20.5, 10), abs=0.25)


@pytest.mark.parametrize("side", [60, 1500])
def test_a_tile_keeps_points_on_their_pixels(side):
    rgb, at, reach = np.zeros((2 * side, 2 * side, 3), np.uint8), side * 4 // 5, side // 30
    rgb[side - reach : side + reach + 1, at - reach : at + reach + 1, 0] = 255
    box = np.array([0.5, 0.5, 1.5, 1.5]) * side
    dot = face_tile(np.zeros_like(rgb), box, [(np.array([[at, side]]), (255, 0, 0))])
    assert centre_of(dot[..., 0]) == pytest.approx(centre_of(face_tile(rgb, box)[..., 0]), abs=0.3)


def test_a_sheet_holds_its_tiles_in_order(tmp_path):
    tiles = [np.full((20, 30, 3), (value, 0, 9), np.uint8) for value in (50, 100, 150)]
    save_sheet(tiles, tmp_path / "new/sheet.png", ["é" * 500, "two\nlines", ""], columns=2)
    sheet = read_image(tmp_path / "new/sheet.png")
    assert sheet[[10, 10, 70], [10, 50, 10]].tolist() == [[50, 0, 9], [100, 0, 9], [150, 0, 9]]
