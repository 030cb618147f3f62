from pathlib import Path

import numpy as np
import pytest

from facefit import FacefitError
from facefit.prediction.boxes import boxes_for_faces, read_boxes

HEADER = "image,x1,y1,x2,y2\n"


@pytest.fixture
def read(tmp_path):
    """Each photo's boxes, by its name, from this text."""

    def read(text, names=("a/1.jpg", "b/1.jpg", "é 2.JPG")):
        (tmp_path / "boxes.csv").write_text(text, "utf-8")
        photos = [tmp_path / "photos" / name for name in names]
        found = read_boxes(tmp_path / "boxes.csv", photos, [tmp_path / "photos"])
        return {name: found[photo].tolist() for name, photo in zip(names, photos, strict=True)}

    return read


def test_a_name_can_start_from_the_folder_or_the_file_or_be_absolute(read, tmp_path):
    names = ["a/1.jpg", "photos/a/1.jpg", "a\\1.jpg", "./a/1.jpg", tmp_path / "photos/a/1.jpg", "c/1.jpg"]
    found = read(HEADER + "".join(f"{name},{x},0,9,9\n" for x, name in enumerate(names)) + "b/1.jpg,,,,\n")
    assert found == {"a/1.jpg": [[x, 0, 9, 9] for x in range(5)], "b/1.jpg": [], "é 2.JPG": []}


def test_a_spreadsheets_csv(read):
    found = read("\ufeffMy boxes;;\n\nY1;X1;Image;X2;Y2;Note\n2,5;-1,5;é 2.jpg;30;40;ok\n;;;;;\n")
    assert found["é 2.JPG"] == [[-1.5, 2.5, 30, 40]]


def test_an_exact_path_wins_over_an_ending(read):
    assert read(HEADER + "1.jpg,0,0,9,9", ["1.jpg", "a/1.jpg"]) == {"1.jpg": [[0, 0, 9, 9]], "a/1.jpg": []}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1.jpg,0,0,9,9", r"boxes.csv:2: 1.jpg could be .*a/1.jpg or .*b/1.jpg"),
        (HEADER + "\na/1.jpg,50,50,20,20", "boxes.csv:3: .* not a width and height"),
        (HEADER + "a/1.jpg,0,0,9,", "boxes.csv:2: .* is no box"),
        (HEADER + "a/1.jpg,0,0,9,wide", "boxes.csv:2: y2 is 'wide'"),
        (HEADER + "other.jpg,0,0,9,9", "names none of these photos"),
        ("image,x,y,w,h\n", "no header row with the columns image, x1, y1, x2, y2"),
    ],
)
def test_faults_name_the_line(read, text, message):
    with pytest.raises(FacefitError, match=message):
        read(text)


def test_each_face_gets_its_own_box_in_any_order():
    random, photo = np.random.default_rng(0), Path("group.jpg")
    faces = np.array([0, 0, 100, 100]) + 70 * np.arange(6)[:, None] * np.array([1, 0, 1, 0])
    for _ in range(20):
        boxes, order = faces + random.uniform(-8, 8, faces.shape), random.permutation(6)
        given = np.vstack([boxes[order[1:]], [900, 900, 950, 950]])
        boxes[order[0]] = np.nan
        np.testing.assert_array_equal(boxes_for_faces({photo: given}, [photo] * 6, faces), boxes)
