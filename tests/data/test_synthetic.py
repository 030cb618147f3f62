import hashlib

import cv2
import numpy as np
from matplotlib.path import Path as Polygon

from facefit import read_dataset
from facefit.data.check import check_dataset
from facefit.data.raster import paint
from facefit.data.synthetic import draw_dataset, draw_face


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(folder.glob("*/*"))}


def test_the_files_are_the_same_on_every_machine(tmp_path):
    draw_dataset(tmp_path, 20)
    assert hashlib.sha256(b"".join(contents(tmp_path).values())).hexdigest()[:16] == "fadc594cf7270c1f"


def test_a_larger_set_extends_a_smaller_and_a_seed_changes_it(tmp_path):
    for name, faces, seed in [("small", 5, 0), ("large", 9, 0), ("other", 5, 1)]:
        draw_dataset(tmp_path / name, faces, seed)
    small, large, other = (contents(tmp_path / name) for name in ("small", "large", "other"))
    assert small.items() < large.items()
    assert not set(small.values()) & set(other.values())


def test_the_files_read_back_as_drawn(tmp_path):
    draw_dataset(tmp_path, 5)
    (sample,) = [sample for sample in read_dataset(tmp_path) if sample.split == "test"]
    rgb, points = draw_face(4)
    assert np.array_equal(sample.load(), rgb)
    np.testing.assert_allclose(sample.points, points, atol=6e-4)


def test_the_check_finds_clean_distinct_300w_faces(tmp_path):
    draw_dataset(tmp_path, 150)
    checked = check_dataset(tmp_path)
    assert checked.problems == []
    assert checked.scheme.name == "300w"
    assert len({record.group for record in checked.records}) == 150


def test_the_upper_lids_are_drawn_on_their_labels():
    def brightness(shift):
        total = 0.0
        for rgb, points in map(draw_face, range(30)):
            for x, y in points[[37, 38, 43, 44]] + shift:
                total += cv2.getRectSubPix(rgb, (1, 1), (x, y)).mean()
        return total

    assert brightness((0, 0)) < min(brightness((0, -0.7)), brightness((0, 0.7)))


def test_polygons_cover_the_pixel_centres_inside_them():
    random = np.random.default_rng(0)
    centres = np.stack(np.meshgrid(np.arange(24), np.arange(24)), axis=-1).reshape(-1, 2)
    for _ in range(30):
        polygons = [random.uniform(-8, 32, (random.integers(3, 8), 2)) for _ in range(3)]
        expected = np.zeros(len(centres), int)
        for number, polygon in enumerate(polygons, 1):
            expected[Polygon(polygon).contains_points(centres)] = number
        assert np.array_equal(paint(polygons, 24).ravel(), expected)
