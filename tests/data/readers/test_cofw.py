import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

from facefit import FacefitError, read_dataset
from facefit.data.snapshot import write_snapshot
from facefit.inference.images import read_image
from tests.data import formats as f

COFW_FROM_68 = [17, 26, 21, 22, 19, 19, 24, 24, 36, 45, 39, 42, 37, 41, 44, 46, 38, 43, 31, 35, 30, 33]
COFW_FROM_68 += [48, 54, 51, 62, 66, 57, 8]


def write_cofw(path, suffix, indices):
    """As MATLAB 7.3 saves it: a 512-byte text header, then HDF5 with every array transposed."""
    with h5py.File(path, "w", userblock_size=512) as mat:
        photos = [f.face(index)[0] if index % 2 else f.face(index)[0][..., 1] for index in indices]
        references = [mat.create_dataset(f"#refs#/{i}", data=photo.T).ref for i, photo in enumerate(photos)]
        mat.create_dataset(f"Is{suffix}", data=[references], dtype=h5py.ref_dtype)
        points = [f.face(index)[1][COFW_FROM_68] + 1 for index in indices]
        mat[f"phis{suffix}"] = np.array([[*p[:, 0], *p[:, 1], *np.ones(29)] for p in points]).T
        mat[f"bboxes{suffix}"] = np.array([[11.0, 21, 100, 90]] * len(indices)).T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def test_cofw_layout(tmp_path):
    (source := tmp_path / "cofw").mkdir()
    write_cofw(source / "COFW_train_color.mat", "Tr", range(2, 10))
    write_cofw(source / "COFW_test_color.mat", "T", [0, 1])
    grey, colour, *train = read_dataset(source)
    assert [sample.split for sample in (grey, colour, *train)] == ["test"] * 2 + ["train"] * 8
    assert colour.image is None and (colour.load() == f.face(1)[0]).all()
    assert (grey.load() == f.face(0)[0][..., 1:2]).all()
    assert_allclose(colour.points, f.face(1)[1][COFW_FROM_68])
    assert colour.box.tolist() == [10, 20, 110, 110]
    snapshot = write_snapshot(source, tmp_path / "out")
    assert snapshot.scheme.name == "cofw" and (read_image(snapshot.images[1]) == f.face(1)[0]).all()


def test_cofw_does_not_follow_links_to_other_files(tmp_path):
    with h5py.File(tmp_path / "COFW_test_color.mat", "w") as mat:
        mat["phisT"] = h5py.ExternalLink("other.h5", "/phisT")
    with pytest.raises(FacefitError, match="no variable called phisT"):
        read_dataset(tmp_path)
