import pytest

from facefit.data.snapshot import write_snapshot
from facefit.data.synthetic import draw_dataset
from facefit.evaluation.scoring import mean_shape
from tests.helpers import constant_model


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """Forty drawn faces, their snapshot, and a model that always answers their mean shape.

    One test face has a name that is markup.
    """
    root = tmp_path_factory.mktemp("drawn")
    draw_dataset(root / "faces", 40)
    for path in list(root.glob("faces/testset/face00004.*")):
        path.rename(path.with_stem("<img src=x onerror=alert(1)> $é$"))
    snapshot = write_snapshot(root / "faces", root / "snapshot")
    return (
        root / "faces",
        snapshot,
        constant_model(root / "model.onnx", mean_shape(snapshot), snapshot.scheme),
    )
