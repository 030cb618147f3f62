"""`Landmarker.predict` on one thread, cropping included, against PIPNet ResNet-18's bare network.

    pip install --no-deps torchlm
    python benchmarks/latency.py MODEL...

Every contender runs on each face in turn, so a change in the machine's speed falls on all of them alike.
"""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnxruntime
import peers
import torch

from facefit import Landmarker, read_dataset
from facefit.cli.output import out, print_table
from facefit.data.shapes import extent
from facefit.inference.detector import Detector
from facefit.prediction.boxes import boxes_for_faces

CALLS = 3


def export_pipnet(path: Path) -> None:
    """Write the network with random weights, which take the same time as trained ones."""
    example = torch.zeros(1, 3, peers.SIZE, peers.SIZE)
    torch.onnx.export(
        peers.pipnet().eval(), (example,), path, input_names=["image"], external_data=False, verbose=False
    )


def quickest(call: Callable[[], object]) -> float:
    """Milliseconds, with warm caches, as in a loop over many faces."""
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help=".onnx files")
    parser.add_argument("--datasets", type=Path, default=os.environ.get("FACEFIT_DATASETS"))
    parser.add_argument("--faces", type=int, default=200, help="how many of 300W's test faces")
    args = parser.parse_args()
    if args.datasets is None:
        parser.error("set FACEFIT_DATASETS or --datasets to the folder that holds 300w/ and yunet/")

    cv2.setNumThreads(1)
    peer = "PIPNet ResNet-18"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with TemporaryDirectory() as folder:
        export_pipnet(file := Path(folder, "pipnet.onnx"))
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        sizes = {peer: file.stat().st_size} | {str(path): path.stat().st_size for path in args.models}
    crop = np.random.default_rng(0).normal(size=(1, 3, peers.SIZE, peers.SIZE)).astype(np.float32)
    models = {str(path): Landmarker.load(path, threads=1) for path in args.models}
    detector = Detector(args.datasets / "yunet/face_detection_yunet_2023mar.onnx")
    samples = [sample for sample in read_dataset(args.datasets / "300w") if sample.split == "test"]

    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for sample in samples[:: max(1, len(samples) // args.faces)][: args.faces]:
        rgb, labelled, photo = sample.load(), extent(sample.points)[None], Path(sample.name)
        detected = boxes_for_faces({photo: detector.detect(rgb)[0]}, [photo], labelled)
        if np.isnan(detected).any():
            continue
        times[peer, "bare network"].append(quickest(partial(session.run, None, {"image": crop})))
        for name, model in models.items():
            for kind, boxes in (("labels' extent", labelled), ("YuNet's", detected)):
                times[name, kind].append(quickest(partial(model.predict, rgb, boxes)))

    reference = times[peer, "bare network"]
    out.print(f"Mean over {len(reference)} faces of the quickest of {CALLS} calls, on one thread")
    print_table(
        ["Model", "Boxes", "ms", "Times as fast as PIPNet", "MB"],
        [
            [name, kind, f"{np.mean(ms):.2f}", f"{sum(reference) / sum(ms):.1f}", f"{sizes[name] / 1e6:.2f}"]
            for (name, kind), ms in times.items()
        ],
    )


if __name__ == "__main__":
    main()
