import pytest

from facefit.errors import FacefitError
from facefit.project import Project


def test_opening_a_folder_writes_nothing(tmp_path):
    project = Project.open(tmp_path)
    assert (project.own_name, project.settings.gpus, list(tmp_path.iterdir())) == (None, 0, [])
    assert (project.state / ".gitignore").read_text() == "*\n"


def test_settings(tmp_path):
    text = "\ufeffname: eyes\nset: {seed: 3}\ngate:\n  max_latency_ratio: 3\nremote: s3://b/p\n"
    (tmp_path / "facefit.yaml").write_text(text, encoding="utf-8")
    project = Project.open(tmp_path)
    assert (project.name(None), project.name("other")) == ("eyes", "other")
    assert (project.settings.set, project.settings.gate.max_latency_ratio) == ({"seed": 3}, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\ngate:\n  min_faces: 5\n  confidnce: 0.9\n", ":4: gate.confidnce: no such setting"),
        ("\ngpus: two\n", ":2: gpus: Input should be a valid integer"),
        ("gate: {confidence: .nan}\n", ":1: gate.confidence"),
        ("name: ../up\n", ":1: name"),
        ("name: a\n  b: c\n", ":2: not valid YAML"),
        ("- a\n", ":1: the whole file"),
    ],
)
def test_bad_settings_name_their_line(tmp_path, text, message):
    (tmp_path / "facefit.yaml").write_text(text)
    with pytest.raises(FacefitError, match=f"facefit.yaml{message}"):
        Project.open(tmp_path)


@pytest.mark.parametrize("name", ["", "a/b", "it's", "a@b", "-a", "..", "a\n", "x" * 64])
def test_a_name_never_needs_quoting(tmp_path, name):
    with pytest.raises(FacefitError, match="cannot be a model's name"):
        Project(tmp_path).name(name)


@pytest.mark.parametrize(
    ("folder", "name"),
    [("300w", "300w"), ("Mes Visages (été)", "mes-visages-ete"), ("顔", "faces"), ("Demo", "demo-faces")],
)
def test_name_from_the_first_dataset(tmp_path, folder, name):
    (tmp_path / folder).mkdir()
    project = Project(tmp_path)
    assert project.name_for(tmp_path / folder) == project.name_for(tmp_path / folder / "labels.csv") == name
