import json

import numpy as np
import pytest

from facefit.ops.gate import GateSettings, Scores, decide, least_mean

OLD = np.random.default_rng(0).uniform(2, 6, 200)
FIRST_20 = np.arange(200) < 20


def rule(new, old=OLD, *, groups=None, subsets=None, times=(3.0, 3.0), **settings):
    decision = decide(
        Scores(new, times[0]),
        None if old is None else Scores(old, times[1]),
        mean_shape=np.full(len(new), 15.0),
        groups=np.arange(len(new)) if groups is None else groups,
        subsets=subsets or {},
        settings=GateSettings(**settings),
    )
    json.dumps(decision.figures, allow_nan=False)
    return decision


def test_the_first_champion_must_beat_the_mean_shape():
    assert rule(OLD, None).promoted
    assert not rule(np.full(200, 15.0), None).promoted
    assert not rule(OLD[:0], None).promoted


def test_pairing_finds_a_gain_far_below_the_spread_between_faces():
    decision = rule(OLD - 0.01)
    assert decision.promoted
    assert decision.figures["least_gain"] == pytest.approx(0.01)
    assert decision.figures["champion_nme"] == pytest.approx(OLD.mean())


@pytest.mark.parametrize(
    ("new", "options", "words"),
    [
        (OLD, {}, "no better"),
        (OLD + 0.1, {}, "no better"),
        (OLD + np.resize([1, -1.02], 200), {}, "could be chance"),
        (OLD - 1, {"groups": np.arange(200) % 9}, "Too few faces to judge: 9"),
        (np.where(FIRST_20, np.nan, 1), {}, "not a number on 20"),
        (np.where(FIRST_20, np.inf, 1), {}, "not a number on 20"),
        (np.where(FIRST_20, OLD * 1.06, 1), {"subsets": {"dark": FIRST_20}}, "subset 'dark'"),
        (np.where(np.arange(200) < 3, 11, 1), {}, "fails on 1.5% of faces against 0.0%"),
        (OLD - 1, {"times": (5.0, 3.0)}, "5.0 ms a face against 3.0"),
    ],
)
def test_refusals(new, options, words):
    decision = rule(new, **options)
    assert not decision.promoted
    assert words in decision.reason


@pytest.mark.parametrize(
    ("new", "options"),
    [
        (np.where(FIRST_20, OLD * 1.04, 1), {"subsets": {"dark": FIRST_20, "none": np.zeros(200, bool)}}),
        (np.where(np.arange(200) < 2, 9, 1), {"subsets": {"tiny": np.arange(200) < 2}}),
        (np.where(np.arange(200) < 2, 11, 1), {}),
        (OLD - 1, {"times": (0.9, 0.1)}),
        (OLD - 1, {"times": (20.0, 3.0), "max_latency_ratio": 10}),
    ],
)
def test_within_the_limits(new, options):
    assert rule(new, **options).promoted


def test_many_frames_of_one_video_are_one_piece_of_evidence():
    videos = np.arange(200) // 20
    new = OLD - np.array([1, -0.7] * 5)[videos]
    assert rule(new).promoted
    assert not rule(new, groups=videos).promoted


def test_the_bound_agrees_with_the_normal_one():
    values = np.random.default_rng(1).normal(0.3, 1, 400)
    expected = values.mean() - 1.645 * values.std() / 20
    assert least_mean(values, np.arange(400), 0.95) == pytest.approx(expected, abs=0.005)
