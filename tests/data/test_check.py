import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from typer.testing import CliRunner

from facefit import FacefitError, read_dataset
from facefit.cli import app
from facefit.data.check import check_dataset
from facefit.data.scheme import load_scheme
from facefit.data.snapshot import write_snapshot
from facefit.inference.images import read_image
from tests.data import formats as f

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def found(checked):
    return {(problem.source, problem.kind, problem.severity) for problem in checked.problems}


def test_every_problem_in_one_pass(tmp_path):
    faces = f.save_faces(tmp_path, range(30))
    (tmp_path / "f0.png").unlink()
    (tmp_path / "f1.png").write_bytes((tmp_path / "f1.png").read_bytes()[:500])
    faces["f2.png"] = faces["f2.png"][:67]
    faces["f3.png"] = faces["f3.png"][load_scheme("300w").flip_order()]
    faces["f4.png"][30] = 900, 40
    faces["f5.png"][45] = faces["f5.png"][36]
    faces["f6.png"] += 5000
    faces["f7.png"] /= 160
    faces["f8.png"] = np.random.default_rng(0).permutation(faces["f8.png"])
    faces["f9.png"][[48, 54]] = faces["f9.png"][[54, 48]]
    faces["f10_2.png"] = faces["f10.png"] + 1
    f.write_pts(tmp_path, faces)
    (tmp_path / "f11.pts").write_text("n_points: 68\n{\n1 2\n}")
    checked = check_dataset(tmp_path)
    assert found(checked) >= {
        ("f0.pts:1", "missing-photo", "error"),
        ("f1.pts:1", "broken-photo", "error"),
        ("f2.pts:1", "point-count", "error"),
        ("f3.pts:1", "swapped", "warning"),
        ("f4.pts:1", "stray-point", "warning"),
        ("f5.pts:1", "eyes-coincide", "warning"),
        ("f6.pts:1", "off-photo", "error"),
        ("f7.pts:1", "not-pixels", "error"),
        ("f8.pts:1", "scrambled", "warning"),
        ("f9.pts:1", "swapped", "warning"),
        ("f10_2.pts:1", "duplicate", "warning"),
        ("f11.pts:4", "bad-label", "error"),
    }
    assert max(int(problem.source[1:3].strip(".")) for problem in checked.problems) == 11
    with pytest.raises(FacefitError, match=r"f0\.pts:1: f0\.jpg: no such photo\n.*f1\.pts:1"):
        write_snapshot(tmp_path, tmp_path / ".out")
    assert not (tmp_path / ".out").exists()


def test_faults_show_with_five_points_and_those_faces_are_left_out(tmp_path):
    faces = f.save_faces(source := tmp_path / "in", range(30), f.FIVE)
    faces["f0.png"] = faces["f0.png"][[1, 0, 2, 4, 3]]
    faces["f1.png"] = faces["f1.png"][[1, 0, 2, 3, 4]]
    faces["f2.png"][2] = 700, 300
    faces["f3.png"][1:] = np.nan
    f.write_csv(source, faces)
    kinds = [problem.kind for problem in check_dataset(source).problems]
    assert kinds == ["swapped", "swapped", "stray-point", "no-extent"]
    assert write_snapshot(source, tmp_path / "out").indices("excluded").tolist() == [0, 1, 2, 3]


def test_points_beyond_the_photo_are_kept_and_unlabelled_ones_stay_out_of_boxes(tmp_path):
    faces = f.save_faces(source := tmp_path / "in", range(8))
    faces["f0.png"][:, 0] -= faces["f0.png"][:, 0].min() + 9
    faces["f1.png"][30] = np.nan
    f.write_coco(source, faces)
    snapshot = write_snapshot(source, tmp_path / "out")
    assert_allclose(snapshot.points, list(faces.values()), atol=1e-4)
    assert snapshot.boxes[0, 0] == pytest.approx(-9) and "excluded" not in snapshot.splits
    assert_allclose(snapshot.boxes[1, :2], f.face(1)[1].min(axis=0), atol=1e-4)
    assert snapshot.box_source == "labels' extent"


def phone_photo(folder, orientation=6, width=400):
    """A wide photo with its face at the right, stored on its side. Gives the displayed and stored points."""
    rgb, points = f.face(0)
    shown = np.pad(rgb, ((0, 0), (width - rgb.shape[1], 0), (0, 0)))
    points = points + np.array([width - rgb.shape[1], 0])
    height = len(shown)
    f.save_photo(folder / "phone.png", np.rot90(shown, {6: 1, 3: 2}[orientation]), orientation)
    x, y = points.T
    return (
        shown,
        points,
        np.c_[y, width - 1 - x] if orientation == 6 else np.c_[width - 1 - x, height - 1 - y],
    )


@pytest.mark.parametrize("labelled_on", ["displayed", "stored"])
def test_a_stated_size_decides_the_orientation(tmp_path, labelled_on):
    shown, points, stored = phone_photo(source := tmp_path / "in")
    if labelled_on == "stored":
        f.write_coco(source, {"phone.png": stored}, width=len(shown), height=400)
    else:
        f.write_coco(source, {"phone.png": points}, width=400, height=len(shown))
    assert_allclose(read_dataset(source)[0].points, points)
    snapshot = write_snapshot(source, tmp_path / "out")
    assert_allclose(snapshot.points[0], points, atol=1e-4)
    assert (read_image(snapshot.images[0]) == shown).all()


@pytest.mark.parametrize(("orientation", "width"), [(6, 400), (6, 170), (3, 400)])
def test_labels_that_fit_only_the_stored_pixels_are_named(tmp_path, orientation, width):
    _, points, stored = phone_photo(tmp_path, orientation, width)
    f.write_csv(tmp_path, {"phone.png": points})
    assert check_dataset(tmp_path).problems == []
    f.write_csv(tmp_path, {"phone.png": stored})
    (problem,) = check_dataset(tmp_path).problems
    assert problem.severity == "error" and "EXIF rotation" in problem.message


def test_a_resized_photo_and_a_bad_box_are_errors(tmp_path):
    faces = f.save_faces(tmp_path, [0, 1, 2])
    boxes = {"xmin": [0, 90, 900], "ymin": [0, 90, 900], "xmax": [99, 50, 999], "ymax": [99, 50, 999]}
    f.write_csv(tmp_path, faces, width=[999, "", ""], height=[999, "", ""], **boxes)
    assert [problem.kind for problem in check_dataset(tmp_path).problems] == [
        "wrong-size",
        "bad-box",
        "bad-box",
    ]


@pytest.mark.parametrize("route", ["relative", "absolute", "link", "linked folder"])
def test_nothing_is_copied_from_outside_the_dataset(tmp_path, route):
    (points,) = f.save_faces(private := tmp_path / "private", [0]).values()
    (source := tmp_path / "in").mkdir()
    name = {"relative": "../private/f0.png", "absolute": private / "f0.png", "link": "f0.png"}.get(
        route, "p/f0.png"
    )
    (source / "f0.png").symlink_to(private / "f0.png")
    (source / "p").symlink_to(private)
    f.write_csv(source, {str(name): points})
    with pytest.raises(FacefitError, match=r"labels\.csv:2: .* leads outside the dataset"):
        write_snapshot(source, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    faces = f.save_faces(source := tmp_path / "faces", range(21), [0, 3, 17, 21, 36, 39, 48, 30, 8])
    del faces["f20.png"]
    f.write_csv(source, faces)
    result = CliRunner().invoke(app, ["data", "check", "faces", "--json"])
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"], report["format"], report["faces"]) == (0, True, "CSV", 20)
    assert report["splits"] == {"train": 15, "val": 2, "test": 3, "excluded": 0}
    assert [(problem["source"], problem["kind"]) for problem in report["problems"]] == [
        ("f20.png", "no-labels")
    ]
    assert report["notes"][0].startswith("Flipping is off")
    assert (np.array(Image.open(report["contact_sheet"])) == (40, 255, 90)).all(axis=-1).sum() > 20 * 9

    f.write_csv(source, {"[red]gone.png": faces["f0.png"], **faces})
    result = CliRunner().invoke(app, ["data", "check", "faces"])
    assert result.exit_code == 1 and "error: labels.csv:2: [red]gone.png: no such photo" in result.stdout
