import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from facefit import outages
from facefit.data.demo import demo_project
from facefit.data.dvcfile import DvcFile
from facefit.data.snapshot import Snapshot
from facefit.data.versions import DataVersions
from facefit.errors import FacefitError
from facefit.project import Project, Settings
from tests.ops.registry_setup import SHAPE, contents, python, write_faces
from tests.services.s3 import s3_environment


def project(root, remote=None):
    root.mkdir(exist_ok=True)
    if remote:
        (root / "facefit.yaml").write_text(f"remote: {remote}\n")
    return DataVersions(Project.open(root))


def clone(versions, root):
    """What git would carry."""
    root.mkdir()
    for name in ("data.dvc", "facefit.yaml"):
        shutil.copy(versions.project.root / name, root)
    return project(root)


def tracked(root, file="data.dvc"):
    return yaml.safe_load((root / file).read_text())["outs"][0]


@pytest.fixture
def faces(tmp_path):
    return write_faces(tmp_path / "Batch 1", 20)


@pytest.fixture
def more(tmp_path):
    return write_faces(tmp_path / "more", 25)


@pytest.fixture
def versions(tmp_path):
    return project(tmp_path / "project", "../remote")


def test_later_data_is_a_new_version_under_the_first_name(versions, faces, more):
    first, second = versions.add(faces), versions.add(more)
    assert (first.name, second.name, first.faces, second.faces) == ("batch-1", "batch-1", 20, 25)
    assert versions.history("batch-1") == [first, second]
    assert (versions.resolve("batch-1"), versions.resolve("batch-1", first.hash[:6])) == (second, first)
    assert tracked(versions.project.root)["md5"] == f"{second.hash}.dir"
    for prefix in ("zz", ""):
        with pytest.raises(FacefitError, match="matches no version"):
            versions.resolve("batch-1", prefix)
    shutil.rmtree(faces)
    shutil.rmtree(versions.checkout(first.hash))
    assert len(Snapshot.open(versions.checkout(first.hash))) == 20


def test_unchanged_data_adds_nothing(versions, faces, tmp_path):
    first = versions.add(faces)
    code = (
        "import sys; from facefit.data.versions import *; from facefit.project import Project\n"
        "print(DataVersions(Project.open()).add(sys.argv[1]).hash, 'dvc_data' in sys.modules)"
    )
    assert python(code, faces, cwd=versions.project.root).communicate()[0].split() == [first.hash, "False"]
    assert versions.add(shutil.copytree(faces, tmp_path / "elsewhere")) == first
    assert versions.history(first.name) == [first]


def test_a_change_that_keeps_size_and_time_is_seen(versions, faces):
    first, label = versions.add(faces), faces / "testset/000.pts"
    status, text = label.stat(), label.read_text()
    label.write_text(text[:-4] + ("1" if text[-4] != "1" else "2") + text[-3:])
    os.utime(label, ns=(status.st_atime_ns, status.st_mtime_ns))
    second = versions.add(faces)
    shutil.copy(write_faces(faces.parent / "other", 23) / "trainset/022.png", faces / "trainset/002.png")
    assert len({first.hash, second.hash, versions.add(faces).hash}) == 3


def test_another_scheme_needs_another_name(versions, faces, tmp_path):
    first, four = versions.add(faces), write_faces(tmp_path / "four", 20, SHAPE[:4])
    with pytest.raises(FacefitError, match="--name"):
        versions.add(four)
    assert versions.add(four, "four").points == 4
    assert (versions.project.name(None), versions.history(first.name)) == (first.name, [first])
    assert tracked(versions.project.root)["md5"] == f"{first.hash}.dir"


def test_refused_data_does_not_name_the_project(versions, faces):
    (faces / "testset/000.png").unlink()
    with pytest.raises(FacefitError, match="000"):
        versions.add(faces)
    assert (versions.project.own_name, versions.names()) == (None, [])


def test_photos_in_data_are_left_alone(versions, more):
    root = versions.project.root
    before = contents(write_faces(root / "data", 20))
    versions.add(root / "data")
    name = versions.add(more).name
    versions.push(name)
    assert versions.pull(name).folder != root / "data"
    assert contents(root / "data") == before
    assert tracked(root)["path"] == ".facefit/data"


def test_a_dvc_repository_of_the_users_own_is_left_alone(tmp_path, faces):
    root = tmp_path / "theirs"
    (root / ".dvc").mkdir(parents=True)
    (root / ".dvc/config").write_text("[core]\n    no_scm = True\n")
    (root / "data.dvc").write_text(f"outs:\n- md5: {'0' * 32}.dir\n  path: data\n")
    (root / ".gitignore").write_text("/data\n")
    before = contents(root)
    version = project(root).add(faces)
    after = {path: state for path, state in contents(root).items() if path.parts[0] != ".facefit"}
    assert after.pop(Path("facefit.dvc")) and after == before
    assert tracked(root, "facefit.dvc")["path"] == ".facefit/data"
    assert project(root).resolve("batch-1") == version


def test_a_clone_follows_data_dvc(versions, faces, more, tmp_path):
    first = versions.add(faces)
    other = clone(versions, tmp_path / "clone")
    second = versions.add(more)
    assert not versions.is_pushed(second.hash)
    assert versions.push(first.name).latest == second
    assert versions.push(first.name).files == 0

    pulled = other.pull(other.project.name(None))
    assert (pulled.version, pulled.newer, pulled.folder) == (first, second, tmp_path / "clone/data")
    assert len(Snapshot.open(pulled.folder)) == 20
    assert other.push(first.name).latest == second, "an old clone must not move the pointer back"
    assert len(Snapshot.open(other.pull(first.name, latest=True).folder)) == 25
    assert (tmp_path / "clone/data.dvc").read_text() == (tmp_path / "project/data.dvc").read_text()

    edited = next((pulled.folder / "photos").rglob("*.png"))
    edited.write_bytes(b"mine")
    assert other.pull(first.name).folder == other.checkout(second.hash)
    assert edited.read_bytes() == b"mine"
    assert (other.checkout(second.hash) / edited.relative_to(pulled.folder)).read_bytes() != b"mine"

    versions.add(faces)
    assert versions.push(first.name).latest.faces == 20, "adding old data again is a choice"


def test_plain_dvc_pulls_what_facefit_pushed(versions, faces, tmp_path):
    version = versions.add(faces)
    versions.push(version.name)
    root = clone(versions, tmp_path / "clone").project.root
    (root / ".dvc").mkdir()
    (root / ".dvc/config").write_text(
        f"[core]\nno_scm = true\nanalytics = false\ncheck_update = false\nremote = r\n"
        f"site_cache_dir = {tmp_path}/site\n['remote \"r\"']\nurl = {tmp_path}/remote\n"
    )
    environment = os.environ | {"DVC_NO_ANALYTICS": "1"}
    subprocess.run([sys.executable, "-m", "dvc", "pull", "-q"], cwd=root, env=environment, check=True)
    ours, theirs = contents(versions.checkout(version.hash)), contents(root / "data")
    assert {path: state[0] for path, state in ours.items()} == {
        path: state[0] for path, state in theirs.items()
    }


def test_a_damaged_remote_is_refused_and_can_be_mended(versions, faces, tmp_path):
    version = versions.add(faces)
    versions.push(version.name)
    victim = next(path for path in (tmp_path / "remote/files").glob("*/*/*") if path.suffix != ".dir")
    victim.chmod(0o644)
    victim.write_bytes(b"rot")
    other = clone(versions, tmp_path / "clone")
    with pytest.raises(FacefitError, match=f"{victim.name} on .* is damaged"):
        other.checkout(version.hash)
    victim.unlink()
    assert versions.push(version.name).files == 1
    assert len(Snapshot.open(other.checkout(version.hash))) == 20


def test_a_newer_pointer_is_refused(versions, faces, tmp_path):
    versions.push(versions.add(faces).name)
    (tmp_path / "remote/facefit/batch-1.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(FacefitError, match="newer facefit"):
        versions.latest_pushed("batch-1")


def test_two_adds_at_once(versions, faces, more):
    code = (
        "import sys; from facefit.data.versions import *; from facefit.project import Project\n"
        "DataVersions(Project.open()).add(sys.argv[1])"
    )
    processes = [python(code, folder, cwd=versions.project.root) for folder in (faces, more)]
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    (name,) = versions.names()
    assert sorted(version.faces for version in versions.history(name)) == [20, 25]


def test_the_demo_regenerates_to_data_dvc_and_keeps_to_itself(tmp_path, faces):
    root = tmp_path / "project"
    root.mkdir()
    demo = DataVersions(demo_project(root)).resolve("demo")
    assert Project.open(root).own_name is None
    shipped = DvcFile(Path(__file__).parents[2]).read()
    if shipped.name == "demo":  # A checkout that has become someone's project tracks their data instead.
        assert demo.hash == shipped.hash, "the demo's faces changed: run `facefit data pull`, commit data.dvc"

    mine = project(root).add(faces)
    again = demo_project(root)
    assert (mine.name, again.root) == ("batch-1", root / ".facefit/demo")
    assert DataVersions(again).resolve("demo").hash == demo.hash
    assert tracked(root)["md5"] == f"{mine.hash}.dir"


def test_s3(s3_bucket, faces, more, tmp_path, monkeypatch):
    versions = project(tmp_path / "project", f"{s3_bucket}/dvc")
    pod = DataVersions(Project(tmp_path / "pod", Settings(remote=f"{s3_bucket}/dvc")))
    with pytest.raises(FacefitError, match="nothing has been pushed"):
        pod.latest_pushed("batch-1")
    for folder in (faces, more):
        version = versions.add(folder)
        assert not pod.is_pushed(version.hash)
        versions.push(version.name)
        assert pod.is_pushed(version.hash)
        assert len(Snapshot.open(pod.checkout(pod.latest_pushed("batch-1")))) == version.faces

    with pytest.raises(FacefitError, match=r"cannot use the data remote.*bucket"):
        DataVersions(Project(versions.project.root, Settings(remote="s3://absent/dvc"))).push("batch-1")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    with pytest.raises(FacefitError, match=r"cannot use the data remote.*credentials") as caught:
        versions.push("batch-1")
    assert "a-wrong-secret" not in str(caught.value)


@pytest.mark.parametrize("silent", [False, True])
def test_s3_that_is_down(tmp_path, monkeypatch, silent):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if silent:
            server.listen()
            monkeypatch.setattr(outages, "PATIENCE_SECONDS", 0.3)
        for name, value in s3_environment(f"http://127.0.0.1:{server.getsockname()[1]}").items():
            monkeypatch.setenv(name, value)
        with pytest.raises(FacefitError, match=r"^cannot use the data remote s3://bucket/dvc: [^\n]+$"):
            project(tmp_path, "s3://bucket/dvc").latest_pushed("faces")
