"""How much a model's error depends on the boxes that it is given.

python benchmarks/boxes.py MODEL                               300W's test faces, from FACEFIT_DATASETS
python benchmarks/boxes.py MODEL --split val --snapshot DIR    validation faces, for tuning
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

from facefit import FacefitError, Landmarker, read_dataset
from facefit.cli.output import err, out, print_table
from facefit.data.scheme import Scheme
from facefit.data.snapshot import Snapshot
from facefit.evaluation.in_place import InPlace
from facefit.evaluation.scoring import Predictions, predict_faces, score
from facefit.inference.detector import Detector, area
from facefit.inference.images import read_image
from facefit.inference.parallel import ordered_map
from facefit.prediction.boxes import boxes_for_faces, read_boxes


def jitter(boxes: np.ndarray, seed: int = 0) -> np.ndarray:
    """Up to 15% wider or narrower, up to 30% taller, and up to 10% off centre."""
    random, size = np.random.default_rng(seed), boxes[:, 2:] - boxes[:, :2]
    centre = boxes[:, :2] + size * (0.5 + random.uniform(-0.1, 0.1, size.shape))
    half = size * random.uniform((0.85, 1.0), (1.15, 1.3), size.shape) / 2
    return np.hstack([centre - half, centre + half])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--split", default="test", choices=["train", "val", "test"])
    parser.add_argument("--snapshot", type=Path, help="a data version's folder, in place of 300W")
    parser.add_argument("--datasets", type=Path, default=os.environ.get("FACEFIT_DATASETS"))
    parser.add_argument("--limit", type=int, help="use only this many faces, evenly spaced")
    args = parser.parse_args()
    if args.datasets is None:
        parser.error("set FACEFIT_DATASETS or --datasets to the folder that holds 300w/ and yunet/")

    model = Landmarker.load(args.model, threads=1)
    scheme = Scheme.model_validate(model.scheme)
    faces = (
        Snapshot.open(args.snapshot)
        if args.snapshot
        else InPlace(read_dataset(args.datasets / "300w"), scheme)
    )
    chosen = faces.indices(args.split)
    if not len(chosen):
        parser.error(f"there are no {args.split} faces; validation faces need --snapshot")
    chosen = chosen[:: -(-len(chosen) // (args.limit or len(chosen)))]

    detector = Detector(args.datasets / "yunet/face_detection_yunet_2023mar.onnx")
    photos = list(dict.fromkeys(faces.images[index] for index in chosen))
    found = dict(
        zip(photos, ordered_map(lambda path: detector.detect(read_image(path))[0], photos), strict=True)
    )
    kinds = {
        faces.box_source: faces.boxes[chosen],
        "jittered": jitter(faces.boxes[chosen]),
        "YuNet": boxes_for_faces(found, faces.images, faces.boxes)[chosen],
    }
    # A snapshot renames its photos, so the CSV is matched on the names that they had.
    names = [Path(name) for name in faces.names]
    try:
        listed = read_boxes(args.datasets / "300w-detector-boxes.csv", names, [])
        kinds["detector CSV"] = boxes_for_faces(listed, names, faces.boxes)[chosen]
    except FacefitError as error:
        err.print(f"No row for the detector CSV: {error}")

    rows, own, own_time = [], None, 0.0
    for kind, boxes in kinds.items():
        if not (has_box := area(boxes) > 0).any():
            continue
        start = time.process_time()
        predictions = predict_faces(model, faces, chosen[has_box], boxes[has_box])
        spent = (time.process_time() - start) / has_box.sum()
        own, own_time = own or predictions, own_time or spent
        scores = score(faces, predictions)
        # A detector misses the hardest faces, so each row is compared on its own faces.
        same = np.isin(own.indices, predictions.indices)
        base = score(faces, Predictions(own.indices[same], own.points[same], None, None))["nme"]
        correlation = scores["confidence_correlation"]
        rows.append(
            [
                kind,
                scores["faces"],
                f"{scores['nme']:.3f}",
                f"{scores['nme'] / base - 1:+.1%}",
                f"{scores['failure_rate']:.2f}",
                correlation and f"{correlation:.3f}",
                f"{spent / own_time:.2f}",
                "  ".join(f"{name} {row['nme']:.2f}" for name, row in scores["subsets"].items()),
            ]
        )
    out.print(f"{args.model}: {args.split} faces, normaliser: {scores['normaliser']}")
    print_table(
        ["Boxes", "Faces", "NME %", "Change", "Failures %", "Confidence ρ", "CPU time ×", "Subsets"], rows
    )


if __name__ == "__main__":
    main()
