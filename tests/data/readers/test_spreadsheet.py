import numpy as np
import pytest
from numpy.testing import assert_allclose

from facefit import FacefitError, read_dataset
from facefit.data.readers.table import read_table

HEADER = "image,x0,y0,x1,y1,x2,y2,x10,y10"
ROW = "a.jpg,1.5,2,3,4,5,6,1234.5,8"
POINTS = [[1.5, 2], [3, 4], [5, 6], [1234.5, 8]]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return read_dataset(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{HEADER.upper()}\r\n{ROW}\r\n",
        f"{HEADER}\r{ROW}\r",
        f"Faces, batch 3\n\n,,,\n{HEADER},,\n,,,,\n{ROW},,\n\n{HEADER}\n# checked\nTotal,1,2,3,4,5,6,7,8\n",
        f"sep=;\n{HEADER}\n{ROW}".replace(",", ";").replace(".5", ",5"),
        f"{HEADER}\n{ROW}".replace(",", "\t"),
        f"{HEADER}\n{ROW}".replace(",", " , "),
        f",{HEADER}\n0,{ROW}",
        f'{HEADER}\na.jpg,"1,5",2,3,4,5,6,"1.234,5",8',
        f'{HEADER}\na.jpg,1.5,2.000,3,4,5,6,"1,234.5",8',
        "Y_10,X_10,File Name,Y_2,X_2,Y_1,X_1,Y_0,X_0,notes\n8,1 234.5,a.jpg,6,5,4,3,2,1.5,fine",
        f"Photo,Right Eye X (px),Right Eye Y (px),left.x,left.y,noseX,noseY,x_chin,y_chin\n{ROW}",
        f"path,px1,py1,px2,py2,px3,py3,px4,py4\n{ROW}",
    ],
)
def test_as_spreadsheets_save_it(tmp_path, text):
    (sample,) = read(tmp_path, text)
    assert (sample.name, sample.points.tolist(), sample.box) == ("a.jpg", POINTS, None)


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("box_x1,box_y1,box_x2,box_y2", "1,2,11,22"),
        ("xmin,ymin,xmax,ymax", "1,2,11,22"),
        ("left,top,width,height", "1,2,10,20"),
        ("bbox_x,bbox_y,bbox_w,bbox_h", "1,2,10,20"),
    ],
)
def test_box_columns(tmp_path, columns, cells):
    (sample,) = read(tmp_path, f"{HEADER},{columns}\n{ROW},{cells}")
    assert (sample.points.tolist(), sample.box.tolist(), sample.size) == (POINTS, [1, 2, 11, 22], None)


def test_bare_corners_beside_named_points_are_a_box(tmp_path):
    (sample,) = read(tmp_path, f"image,a_x,a_y,b_x,b_y,c_x,c_y,d_x,d_y,x1,y1,x2,y2\n{ROW},1,2,11,22")
    assert (sample.points.tolist(), sample.box.tolist()) == (POINTS, [1, 2, 11, 22])


def test_optional_columns(tmp_path):
    (sample,) = read(
        tmp_path, f"{HEADER},v1,Split,Person,subsets,width,height\n{ROW},0,Valid,ann,dark|hat,64,48"
    )
    assert_allclose(sample.points[:2], [[1.5, 2], [np.nan, np.nan]])
    assert (sample.split, sample.group, sample.subsets, sample.size) == (
        "val",
        "ann",
        ("dark", "hat"),
        (64, 48),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\na.jpg,1.234,2,3,4,5,6,7,8".replace(",", ";"), ":2: x0 is '1.234', which could be"),
        (f"{HEADER}\n\n{ROW.replace('.5', ',5')}", ":3: the row has 11 cells.*decimal comma"),
        (f"{HEADER}\na.jpg,1,2,3,4", ":2: the row has 5 cells, but the header has 9"),
        (f"{HEADER}\na.jpg,1,,3,4,5,6,7,8", ":2: point 0 has only one of its x and y"),
        (f"{HEADER}\na.jpg,#REF!,2,3,4,5,6,7,8", ":2: x0 is '#REF!'"),
        (f"{HEADER},x11\n{ROW},1", ":1: column x11 has no y"),
        (f"{HEADER},X0\n{ROW},1", ":1: two columns are called 'x0'"),
        (f"{HEADER},x_0\n{ROW},1", ":1: columns x0 and x_0 name the same point"),
        (f"{HEADER},split\n{ROW},tset", ":2: split is 'tset'"),
        (f"{HEADER.replace('image', 'thing')}\n{ROW}", "no column names the photo"),
        (ROW, "under a header such as image,x0,y0"),
    ],
)
def test_what_is_ambiguous_gets_a_message(tmp_path, text, message):
    with pytest.raises(FacefitError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_with_the_fix(tmp_path, encoding):
    with pytest.raises(FacefitError, match="save the file as UTF-8"):
        read(tmp_path, f"{HEADER}\né{ROW}", encoding)


def test_the_files_own_numbers_settle_its_decimal_mark(tmp_path):
    (file := tmp_path / "a.csv").write_text("Title\nA;B\n1,234;1.234\n0,5;\n")
    rows = list(read_table(file, ["a", "b"]))
    assert (rows[0].line, rows[0].number("a"), rows[0].number("b")) == (3, 1.234, 1234)
    assert np.isnan(rows[1].number("b"))
    with pytest.raises(FacefitError, match="no header row with the columns a, c"):
        read_table(file, ["a", "c"])
