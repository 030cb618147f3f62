"""Drawn faces, and writers that save their labels the way each tool does."""

import json
from functools import cache

import numpy as np
from PIL import Image

from facefit.data.synthetic import draw_face

FIVE = [36, 45, 30, 48, 54]


@cache
def _drawn(index):
    return draw_face(index, seed=3)


def face(index):
    rgb, points = _drawn(index)
    return rgb, points.round(2)


def save_photo(path, rgb, orientation=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][274] = orientation
    Image.fromarray(rgb).save(path, **options)


def save_faces(folder, indices, keep=slice(None)):
    """Save the photos, and give {name: points} for a writer."""
    for index in indices:
        save_photo(folder / f"f{index}.png", face(index)[0], compress_level=1)
    return {f"f{index}.png": face(index)[1][keep] for index in indices}


def labelled(points):
    return [(index, x, y) for index, (x, y) in enumerate(points.tolist()) if not np.isnan(x)]


def write_pts(folder, faces):
    for name, points in faces.items():
        rows = "".join(f"{x} {y}\n" for x, y in np.nan_to_num(points + 1, nan=-1))
        (folder / name).with_suffix(".pts").write_text(
            f"version: 1\nn_points:  {len(points)}\n{{\n{rows}}}\n"
        )


def write_csv(folder, faces, file="labels.csv", **columns):
    count = max(map(len, faces.values()))
    lines = [["image", *columns, *(f"{axis}{index}" for index in range(count) for axis in "xy")]]
    for row, (name, points) in enumerate(faces.items()):
        cells = ["" if np.isnan(value) else value for value in points.ravel()]
        lines.append([name, *(values[row] for values in columns.values()), *cells])
    (folder / file).write_text("".join(",".join(map(str, line)) + "\n" for line in lines), encoding="utf-8")


def write_coco(folder, faces, file="labels.json", **image):
    images = [{"id": 7 + row, "file_name": name, **image} for row, name in enumerate(faces)]
    annotations = [
        {
            "id": row,
            "image_id": 7 + row,
            "category_id": 1,
            "keypoints": np.nan_to_num(np.c_[points, 2 + 0 * points[:, 0]]).ravel().tolist(),
        }
        for row, points in enumerate(faces.values())
    ]
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "face"}]}
    (folder / file).write_text(json.dumps(document))


def write_dlib(folder, faces):
    lines = ["<?xml version='1.0' encoding='UTF-8'?>", "<dataset><images>"]
    for name, points in faces.items():
        lines.append(f"<image file='{name}'><box top='20' left='10' width='100' height='110'>")
        lines += sorted(f"<part name='{index}' x='{x}' y='{y}'/>" for index, x, y in labelled(points))
        lines.append("</box></image>")
    (folder / "labels.xml").write_text("\n".join([*lines, "</images></dataset>"]), encoding="utf-8")


def write_cvat(folder, faces):
    lines = ["<annotations><version>1.1</version>"]
    for name, points in faces.items():
        lines.append(f'<image name="{name}"><skeleton label="face">')
        lines += sorted(
            f'<points label="{index}" outside="{int(x == 0)}" occluded="1" points="{x},{y}"/>'
            for index, (x, y) in enumerate(np.nan_to_num(points), 1)
        )
        lines.append("</skeleton></image>")
    (folder / "annotations.xml").write_text("\n".join([*lines, "</annotations>"]), encoding="utf-8")


def labelme_point(label, x, y, group=None):
    return {"label": label, "points": [[x, y]], "group_id": group, "shape_type": "point"}


def write_labelme(folder, faces):
    for name, points in faces.items():
        shapes = [labelme_point(f"p{index}", x, y) for index, x, y in reversed(labelled(points))]
        document = {"shapes": shapes, "imagePath": name, "imageData": None}
        (folder / name).with_suffix(".json").write_text(json.dumps(document))


def write_yolo(folder, faces):
    for name, points in faces.items():
        with Image.open(folder / name) as photo:
            triples = np.nan_to_num(np.c_[points / photo.size, 2 + 0 * points[:, 0]])
        (folder / name).with_suffix(".txt").write_text(
            f"0 0.5 0.5 0.8 0.8 {' '.join(map(str, triples.flat))}\n"
        )


WRITERS = [write_pts, write_csv, write_coco, write_dlib, write_cvat, write_labelme, write_yolo]
