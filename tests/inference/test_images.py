import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from facefit.data.orientation import turn_points
from facefit.inference.images import decode_image, read_header, read_image
from tests.data.formats import face, save_photo

RGB = np.ascontiguousarray(face(0)[0][:96, :120])


def encoded(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        *((mode, "PNG", {}) for mode in ("RGB", "L", "LA", "RGBA", "P", "1")),
        *((mode, "JPEG", {}) for mode in ("RGB", "L", "CMYK")),
        *((mode, "TIFF", {}) for mode in ("RGB", "L", "CMYK")),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "BMP", {}),
        ("RGB", "WEBP", {}),
        ("RGBA", "WEBP", {"lossless": True}),
    ],
)
def test_every_kind_of_photo_equals_its_rgb_copy(mode, kind, options):
    data = encoded(Image.fromarray(RGB).convert(mode), kind, **options)
    pixels = decode_image(data)
    assert pixels.dtype == np.uint8 and read_header(data).displayed == (120, 96)
    assert np.abs(pixels.astype(int) - np.array(Image.open(io.BytesIO(data)).convert("RGB"))).max() <= 2


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_not_clipped(kind):
    grey = RGB[..., 1]
    assert (
        decode_image(encoded(Image.fromarray(grey.astype(np.uint16) * 257), kind)) == grey[..., None]
    ).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_photos_and_points_turn_upright_together(tmp_path, suffix, orientation):
    stored = np.zeros((40, 64, 3), np.uint8)
    stored[5, 9] = 255
    save_photo(
        path := tmp_path / f"a.{suffix}", stored, orientation, **({} if suffix == "tif" else {"quality": 100})
    )
    upright, header = read_image(path), read_header(path.read_bytes())
    assert upright.shape[1::-1] == header.displayed
    y, x = np.unravel_index(upright[..., 1].argmax(), upright.shape[:2])
    assert turn_points(np.array([[9, 5]]), header).tolist() == [[x, y]]
    if suffix == "png":
        assert (upright == np.array(ImageOps.exif_transpose(Image.open(path)))).all()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF", "BMP"])
def test_a_file_cut_short_is_refused(kind):
    data = encoded(Image.fromarray(RGB), kind)
    for length in (0, 3, 20, 100, len(data) // 2, len(data) * 9 // 10):
        with pytest.raises(ValueError, match=r"damaged|not a JPEG"):
            decode_image(data[:length])


def test_a_huge_photo_is_refused_from_its_header():
    data = bytearray(encoded(Image.fromarray(RGB), "PNG"))
    data[16:24] = struct.pack(">II", 30000, 30000)
    with pytest.raises(ValueError, match="over the limit of 250 megapixels"):
        decode_image(bytes(data))


def test_errors_name_the_file(tmp_path):
    with pytest.raises(ValueError, match=r"gone\.jpg: no such photo"):
        read_image(tmp_path / "gone.jpg")
