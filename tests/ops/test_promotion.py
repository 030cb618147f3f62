import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import load_file

from facefit import Landmarker
from facefit.data.scheme import Scheme
from facefit.errors import FacefitError
from facefit.ops import champion, promotion, registry
from tests.ops.registry_setup import SHAPE, Bench


def moves(bench):
    return [
        (move.action, move.previous, move.version) for move in promotion.history(bench.client, bench.name)
    ]


def test_only_a_better_model_takes_over(bench):
    assert not bench.challenge(bench.register(0.3)).promoted
    assert not bench.challenge(bench.register(0.0, smoke="true")).promoted
    with pytest.raises(FacefitError, match="has no champion"):
        Landmarker.load("models:/faces@champion")
    first, worse, better = (bench.register(off) for off in (0.02, 0.03, 0.01))
    assert [bench.challenge(version).promoted for version in (first, worse)] == [True, False]

    decision = bench.challenge(better)
    # The boxes are square, and the scheme has no eyes: an error is a share of the diagonal.
    assert decision.figures["challenger_nme"] == pytest.approx(1 / 2**0.5, abs=0.005)
    assert decision.figures["champion_nme"] == pytest.approx(2 / 2**0.5, abs=0.005)
    assert (decision.figures["champion_version"], decision.figures["faces"]) == (first, 12)
    assert registry.ruling(bench.client.get_model_version("faces", better)) == decision
    assert moves(bench) == [("gate", None, first), ("gate", first, better)]
    (face,) = Landmarker.load("models:/faces@champion").predict(
        np.zeros((9, 9, 3), np.uint8), [0, 0, 100, 100]
    )
    np.testing.assert_allclose(face.points, SHAPE * 100 + [1, 0], atol=1e-3)

    promotion.rollback(bench.client, "faces")
    assert (bench.challenge(better), bench.champion) == (decision, first), "a retry must not undo a rollback"


def test_what_never_replaces_a_champion(bench):
    bench.challenge(bench.register(0.02))
    test = bench.snapshot.indices("test")
    other, smoke = bench.register(0, scheme=Scheme(name="four", points=4)), bench.register(0, smoke="true")
    for version, words in {
        bench.register(np.nan): "not a number",
        other: "not the champion's points",
        smoke: "smoke",
        bench.register(0, trained_on=test[:3]): "Too few faces to judge: 9",
        bench.register(0, trained_on=test): "Too few faces to judge: 0",
    }.items():
        assert words in bench.challenge(version).reason
    for version, words in {
        other: "other points",
        smoke: "smoke",
        "99": "no version 99",
        "1": "already",
    }.items():
        with pytest.raises(FacefitError, match=words):
            promotion.promote(bench.client, bench.project, "faces", version)
    assert bench.champion == "1"


def test_faces_that_the_champion_saw_do_not_count(bench):
    bench.challenge(bench.register(0.02, trained_on=bench.snapshot.indices("test")[:2]))
    assert bench.challenge(bench.register(0.01)).figures["faces"] == 10


def test_a_version_holds_its_files_and_is_finished_once_judged(bench):
    version = bench.register(0.02, fingerprint="abc")
    files = registry.fetch_model(bench.project, f"models:/faces/{version}")
    assert load_file(files.weights)["off"] == [0.02]
    assert files.trained_on == bench.snapshot.identities(bench.snapshot.indices("train"))
    assert registry.fetch_model(bench.project, files.onnx) == files
    run = bench.client.get_model_version("faces", version).run_id
    again = {"onnx": files.onnx, "weights": files.weights, "trained_on": set(), "tags": {}}
    assert registry.register(bench.client, name="faces", run_id=run, **again) == version

    assert registry.find_finished(bench.client, "faces", "abc") is None
    bench.challenge(version)
    assert str(registry.find_finished(bench.client, "faces", "abc").version) == version
    assert registry.find_finished(bench.client, "faces", "abd") is None
    for model, words in {
        "models:/faces": "write models:/",
        "models:/x/1": "no model",
        "x.onnx": "no such",
    }.items():
        with pytest.raises(FacefitError, match=words):
            registry.fetch_model(bench.project, model)


def test_rollbacks_walk_back(bench):
    for version in [bench.register(0.02) for _ in range(4)][:3]:
        promotion.promote(bench.client, bench.project, "faces", version, "by hand")
    bench.client.set_registered_model_alias("faces", "champion", "4")  # As MLflow's own pages would.
    bench.client.delete_model_version("faces", "2")
    assert [promotion.rollback(bench.client, "faces").version for _ in range(2)] == ["3", "1"]
    with pytest.raises(FacefitError, match="no champion before version 1"):
        promotion.rollback(bench.client, "faces")
    assert moves(bench)[3:] == [("rollback", "4", "3"), ("rollback", "3", "1")]


@pytest.mark.parametrize("request_lost", ["set_registered_model_alias", "update_model_version"])
def test_a_promotion_that_is_cut_off_can_be_retried(bench, monkeypatch, request_lost):
    def down(*_, **__):
        raise ConnectionError("gone")

    bench.challenge(bench.register(0.02))
    version = bench.register(0.01)
    with monkeypatch.context() as patch, pytest.raises(FacefitError, match="cannot use MLflow"):
        patch.setattr(bench.client, request_lost, down)
        bench.challenge(version)
    assert moves(bench)[-1][2] == bench.champion
    assert bench.challenge(version).promoted
    assert moves(bench) == [("gate", None, "1"), ("gate", "1", "2")]


def test_a_dead_runs_lock_is_cleared(bench, monkeypatch):
    monkeypatch.setattr(champion, "ABANDONED_SECONDS", 0.1)
    bench.client.create_registered_model("faces (locked)", description="a process that died")
    assert bench.challenge(bench.register(0.02)).promoted
    assert [model.name for model in bench.client.search_registered_models()] == ["faces"]


def race(benches, monkeypatch):
    """Every run has beaten the same champion before any may move the alias."""
    benches[0].challenge(benches[0].register(0.035))
    versions = [each.register(off) for each, off in zip(benches, (0.02, 0.01, 0.03), strict=True)]
    together, compare, waited = threading.Barrier(3, timeout=120), promotion.compare, set()

    def compare_then_wait(*arguments):
        decision = compare(*arguments)
        if threading.get_ident() not in waited:
            waited.add(threading.get_ident())
            together.wait()
        return decision

    monkeypatch.setattr(promotion, "compare", compare_then_wait)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(Bench.challenge, benches, versions))
    assert benches[0].champion == versions[1]
    _, previous, champions = zip(*moves(benches[0]), strict=True)
    assert previous == (None, *champions[:-1])


def test_runs_that_finish_together_leave_the_best(bench, monkeypatch):
    race([bench] * 3, monkeypatch)


def test_so_do_pods_that_share_only_a_server(mlflow_server, small_snapshot, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.url)
    race([Bench.open(tmp_path / pod, small_snapshot, "race") for pod in "abc"], monkeypatch)
