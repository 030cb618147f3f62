import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import cv2
import numpy as np
import pytest

from facefit import read_dataset
from facefit.data.shapes import extent
from facefit.inference import detector
from facefit.inference.detector import Detector, area, fetch_yunet, overlap

YUNET = "yunet/face_detection_yunet_2023mar.onnx"


def iou(boxes, box):
    shared = overlap(boxes, box)
    return shared / (area(boxes) + area(box) - shared)


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The file that a publisher on the loopback address serves."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setattr(detector, "URL", f"http://127.0.0.1:{server.server_port}/yunet.onnx")
    monkeypatch.setattr(detector, "SHA256", hashlib.sha256(b"weights").hexdigest())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield tmp_path / "yunet.onnx"
    server.shutdown()
    server.server_close()


def test_it_is_downloaded_once_and_again_only_if_damaged(published):
    published.write_bytes(b"weights")
    fetch_yunet().write_bytes(b"damaged")
    assert fetch_yunet().read_bytes() == b"weights"
    published.unlink()
    assert fetch_yunet().read_bytes() == b"weights"


@pytest.mark.parametrize(("served", "cause"), [(b"other", "SHA-256"), (None, "not found")])
def test_a_failed_download_keeps_nothing_and_says_how_to_go_on(published, served, cause):
    if served:
        published.write_bytes(served)
    with pytest.raises(ValueError, match=rf"(?s){cause}.*--detector FILE.*--boxes CSV"):
        Detector()
    assert not (published.parent / "cache").exists()


def test_a_file_that_is_no_detector_is_named(tmp_path):
    with pytest.raises(ValueError, match="no such detector"):
        Detector(tmp_path / "a.onnx")
    (tmp_path / "a.onnx").write_text("version https://git-lfs")
    with pytest.raises(ValueError, match="not a YuNet"):
        Detector(tmp_path / "a.onnx")


def test_the_pinned_hash_is_the_real_files(datasets):
    assert hashlib.sha256((datasets / YUNET).read_bytes()).hexdigest() == detector.SHA256


@pytest.mark.parametrize("folder", ["originals", "dlib-xml"])
def test_it_finds_every_face_of_large_photos_and_of_groups(datasets, folder):
    yunet = Detector(datasets / YUNET)
    for sample in read_dataset(datasets / folder):
        boxes, scores = yunet.detect(sample.load())
        assert (iou(boxes, extent(sample.points)) > 0.4).sum() == 1, sample.name
        assert (scores >= 0.6).all()
        assert (np.diff(area(boxes)) <= 0).all()


@pytest.mark.parametrize("side", [40, 200, 700, 2000])
def test_a_face_that_fills_the_photo_is_found_once(datasets, side):
    yunet = Detector(datasets / YUNET)
    for sample in read_dataset(datasets / "300w/ibug")[:3]:
        x1, y1, x2, y2 = extent(sample.points).astype(int).clip(0)
        boxes, _ = yunet.detect(cv2.resize(sample.load()[y1:y2, x1:x2], (side, side)))
        assert len(boxes) == 1
        assert iou(boxes, np.array([0, 0, side, side])) > 0.5


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (480, 640)])
def test_a_blank_photo_has_no_face(datasets, shape):
    boxes, scores = Detector(datasets / YUNET).detect(np.full((*shape, 3), 128, np.uint8))
    assert (boxes.shape, scores.shape) == ((0, 4), (0,))
