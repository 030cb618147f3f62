import csv
import io
import json

import numpy as np
import pytest

from facefit import Face, read_dataset
from facefit.prediction.photos import Result
from facefit.prediction.writers import coco_writer, csv_writer, json_writer

POINTS = np.array([(12.345, 1.125), (1234.5, 2), (3, 4), (-1.5, 6)])


@pytest.fixture
def result(tmp_path):
    face = Face(POINTS, np.float32([0.1, 0.2, 0.3, 0.4]), np.float32([10, -20, 30]))
    return Result(tmp_path / 'a;"b".png', (40, 30), np.array([[1, 2, 30, 20.0]]), np.array([0.9]), [face])


def test_json_names_confidence_and_the_angles(result):
    with json_writer(stream := io.StringIO(), {}) as write:
        write(result)
    (face,) = json.loads(stream.getvalue())["photos"][0]["faces"]
    assert (face["box_score"], face["confidence"]) == (0.9, [0.1, 0.2, 0.3, 0.4])
    assert face["pose"] == {"yaw_degrees": 10, "pitch_degrees": -20, "roll_degrees": 30}


def test_csv_columns_line_up_and_only_the_points_read_back_as_points(result, tmp_path):
    with csv_writer(tmp_path / "out.csv", {"points": 4}) as write:
        write(result)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert [float(row[key]) for key in ("pitch_degrees", "x1", "confidence3")] == [-20, 1234.5, 0.4]
    (sample,) = read_dataset(tmp_path / "out.csv")
    assert (sample.name, sample.points.tolist()) == ('a;"b".png', POINTS.tolist())


@pytest.mark.parametrize("writer", [csv_writer, coco_writer])
def test_an_interrupted_file_leaves_the_old_one(result, tmp_path, writer):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), writer(path, {"points": 4}) as write:
        write(result)
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
