"""The peers, each trained and run by its own library. `pip install --no-deps torchlm dlib-bin`

Both learn from the same stored crops, each face as it is and mirrored. A trainer returns a function from a
photo and a box to points, and the size of its model in bytes.
"""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import scipy.integrate
import timm

from facefit.data.snapshot import Snapshot
from facefit.inference.crop import cut, frame_boxes, to_crop, to_photo
from facefit.inference.images import read_image

Predict = Callable[[np.ndarray, np.ndarray], np.ndarray]
Faces = list[tuple[np.ndarray, np.ndarray]]
SIZE = 256
SCALE = 1.1  # PIPNet's crop for 300W


def training_faces(snapshot: Snapshot) -> Faces:
    """(SIZE, SIZE, 3) crops with their points in pixels."""
    faces = []
    for index in snapshot.indices("train"):
        frame = frame_boxes(snapshot.boxes[index], SCALE, square=False)
        pixels = cut(read_image(snapshot.images[index]), frame, SIZE)
        points = to_crop(snapshot.points[index], frame) * SIZE
        mirrored = ((SIZE, 0) + (-1, 1) * points)[snapshot.scheme.flip_order()]
        faces += [(pixels, points), (pixels[:, ::-1].copy(), mirrored)]
    return faces


def on_photos(in_crop: Callable[[np.ndarray], np.ndarray]) -> Predict:
    def predict(rgb: np.ndarray, box: np.ndarray) -> np.ndarray:
        frame = frame_boxes(box, SCALE, square=False)
        return to_photo(in_crop(cut(rgb, frame, SIZE)) / SIZE, frame)

    return predict


def pipnet() -> Any:
    """PIPNet ResNet-18 for 300W, with random weights."""
    scipy.integrate.simps = scipy.integrate.simpson  # torchlm imports it by a name that SciPy has dropped.
    from torchlm.models import pipnet

    return pipnet(backbone="resnet18", pretrained=False, backbone_pretrained=False)


def train_pipnet(faces: Faces, folder: Path, epochs: int) -> tuple[Predict, int]:
    """torchlm's defaults, with the paper's two drops of the learning rate at the same shares of the run."""
    with (labels := folder / "train.txt").open("w") as stream:
        for number, (pixels, points) in enumerate(faces):
            cv2.imwrite(file := str(folder / f"{number}.bmp"), pixels[..., ::-1])
            print(file, *points.ravel(), file=stream)
    network = pipnet()
    network.load_state_dict(timm.create_model("resnet18.tv_in1k", pretrained=True).state_dict(), strict=False)
    drops = [max(1, round(epochs * share)) for share in (30 / 60, 50 / 60)]
    with redirect_stdout(sys.stderr):
        network.apply_training(
            str(labels),
            num_epochs=epochs,
            decay_steps=drops,
            save_dir=str(folder),
            logging_interval=50,
            batch_size=16,
            shuffle=True,
        )
    return on_photos(network.apply_detecting), 4 * sum(weights.numel() for weights in network.parameters())


def train_dlib(faces: Faces, threads: int, folder: Path) -> tuple[Predict, int]:
    """dlib's defaults, with each face oversampled 10 times."""
    import dlib

    box = dlib.rectangle(0, 0, SIZE - 1, SIZE - 1)
    shapes = [
        [dlib.full_object_detection(box, [dlib.point(int(x), int(y)) for x, y in points])]
        for _, points in faces
    ]
    options = dlib.shape_predictor_training_options()
    options.oversampling_amount, options.num_threads = 10, threads
    predictor = dlib.train_shape_predictor([pixels for pixels, _ in faces], shapes, options)
    predictor.save(str(file := folder / "predictor.dat"))
    predict = on_photos(lambda crop: np.array([(p.x, p.y) for p in predictor(crop, box).parts()]) + 0.5)
    return predict, file.stat().st_size
