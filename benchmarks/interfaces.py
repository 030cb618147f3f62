"""One model through each way in, on one face and on thousands, from photo files to points.

    python benchmarks/interfaces.py MODEL

The command line's time includes starting Python and loading the model. The others are already running.
"""

import argparse
import base64
import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

from facefit import Landmarker, read_dataset
from facefit.cli.output import out, print_table
from facefit.data.shapes import extent
from facefit.inference.images import read_image
from facefit.ops.packaging import save_model

Photos = list[tuple[Path, list[float]]]
PROGRAMS = Path(sys.executable).parent
PHOTOS_A_REQUEST = 64
fetch = build_opener(ProxyHandler({})).open


@contextmanager
def serving(model: Path) -> Iterator[str]:
    """`mlflow models serve` on a free local port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", str(model), "-p", str(port), "--env-manager", "local"]
    environment = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}
    with (log := model.with_name("server.log")).open("w") as stream:
        server = subprocess.Popen(
            command, env=environment, cwd=model.parent, stdout=stream, stderr=stream, start_new_session=True
        )
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 180
    try:
        while True:
            with suppress(OSError), fetch(f"{url}/ping", timeout=5):
                break
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"the server did not start:\n{log.read_text()}")
            time.sleep(0.5)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def interfaces(onnx: Path, packed: Path, url: str) -> dict[str, Callable[[Photos], list]]:
    """Each gives one (N, 2) set of points for each photo."""
    import mlflow.pyfunc
    import pandas as pd

    landmarker, pyfunc = Landmarker.load(onnx), mlflow.pyfunc.load_model(str(packed))

    def python(photos: Photos) -> list:
        return [landmarker.predict(read_image(path), [box])[0].points for path, box in photos]

    def command_line(photos: Photos) -> list:
        with (boxes := packed.with_name("boxes.csv")).open("w", newline="") as file:
            csv.writer(file).writerows(
                [["image", "x1", "y1", "x2", "y2"], *([path, *box] for path, box in photos)]
            )
        command = [
            PROGRAMS / "facefit",
            "predict",
            onnx,
            *(path for path, _ in photos),
            "--boxes",
            boxes,
            "--json",
        ]
        return [
            photo["faces"][0]["points"] for photo in json.loads(subprocess.check_output(command))["photos"]
        ]

    def in_process(photos: Photos) -> list:
        frame = pd.DataFrame([{"image": path.read_bytes(), "boxes": [box]} for path, box in photos])
        return [points[0] for points in pyfunc.predict(frame)["points"]]

    def served(photos: Photos) -> list:
        rows = []
        for start in range(0, len(photos), PHOTOS_A_REQUEST):
            records = [
                {"image": base64.b64encode(path.read_bytes()).decode(), "boxes": [box]}
                for path, box in photos[start : start + PHOTOS_A_REQUEST]
            ]
            body = json.dumps({"dataframe_records": records}).encode()
            with fetch(Request(f"{url}/invocations", body, {"Content-Type": "application/json"})) as response:
                rows += json.load(response)["predictions"]
        return [row["points"][0] for row in rows]

    return {
        "Python API, a plain loop": python,
        "facefit predict": command_line,
        "pyfunc": in_process,
        "served": served,
    }


def timed(run: Callable[[Photos], list], photos: Photos) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    points = run(photos)
    return time.perf_counter() - start, np.array(points)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="an .onnx file")
    parser.add_argument("--datasets", type=Path, default=os.environ.get("FACEFIT_DATASETS"))
    parser.add_argument("--faces", type=int, default=2000, help="how many of 300W's photos")
    parser.add_argument("--repeats", type=int, default=7, help="of the single face; the median counts")
    args = parser.parse_args()
    if args.datasets is None:
        parser.error("set FACEFIT_DATASETS or --datasets to the folder that holds 300w/")
    samples = read_dataset(args.datasets / "300w")[: args.faces]
    photos = [(sample.image, extent(sample.points).tolist()) for sample in samples if sample.image]
    for path, _ in photos:  # or the first interface alone would wait for the disk
        path.read_bytes()

    rows: dict[str, tuple[float, float, np.ndarray]] = {}
    with TemporaryDirectory() as folder:
        (weights := Path(folder, "weights")).touch()  # Serving never reads them.
        save_model(packed := Path(folder, "model"), args.model, weights, set())
        with serving(packed) as url:
            for name, run in interfaces(args.model, packed, url).items():
                many = timed(run, photos)
                rows[name] = float(np.median([timed(run, photos[:1])[0] for _ in range(args.repeats)])), *many

    _, api_seconds, api_points = next(iter(rows.values()))
    out.print(f"{args.model} on {len(photos)} photos of 300W, with boxes given, on {os.cpu_count()} cores")
    print_table(
        ["Interface", "One face, ms", "Faces a second", "Against the API", "Largest difference, px"],
        [
            [
                name,
                f"{1000 * one:.1f}",
                f"{len(photos) / seconds:.0f}",
                f"{api_seconds / seconds:.2f}",
                f"{np.abs(points - api_points).max():.3f}",
            ]
            for name, (one, seconds, points) in rows.items()
        ],
    )


if __name__ == "__main__":
    main()
