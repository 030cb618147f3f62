import numpy as np
import pytest

from facefit.errors import FacefitError
from facefit.ops.search import Range
from facefit.ops.study import Trial
from facefit.ops.study_plots import draw_plots
from facefit.ops.study_summary import projected, summarise, verdict


def trial(number, value, seed=0, **fields):
    state = "failed" if value is None else "complete"
    return Trial(**{"params": {}, "state": state} | fields, number=number, value=value, seed=seed, code="c")


@pytest.mark.parametrize(
    ("start", "best", "beats", "words"),
    [
        ([5.0, 5.4, 5.2], [4.8, 5.1, 5.0], True, "0.233, is larger than the noise, 0.097"),
        ([5.0, 5.4, 5.2], [5.1, 5.0, 5.1], False, "is not larger than the noise"),
        ([5.0, 5.0, 5.0], [5.1, 5.2, 5.3], False, "no gain"),
        ([5.0, 5.4, 5.2], [4.0, 4.4, None], False, "do not rely"),
        ([None, None], [4.0, 4.4], False, "starting values failed"),
        ([], [], False, "not compared"),
    ],
)
def test_the_verdict(start, best, beats, words):
    repeats = [trial(n, v, seed) for n, values in ((0, start), (7, best)) for seed, v in enumerate(values)]
    found = verdict(7, repeats)
    assert found["beats_noise"] is beats and words in found["text"]


def test_a_study_of_a_known_function(tmp_path):
    space = {"a": Range(low=0.1, high=10.0, log=True), "b": Range(low=0.0, high=1.0), "c": ["$x$", "y"]}
    rng, trials = np.random.default_rng(0), []
    for number in range(20):
        params = {"a": float(10 ** rng.uniform(-1, 1)), "b": rng.random(), "c": ["$x$", "y"][number % 2]}
        nme, usual = 4 + 2 * params["b"], {"params": params, "planned_steps": 100, "overhead_seconds": 1.0}
        if nme < 5:
            trials.append(trial(number, nme, curve={25: 2 * nme}, steps=100, seconds=11.0, **usual))
        else:
            trials.append(
                trial(number, None, state="pruned", curve={25: 2 * nme}, steps=25, seconds=3.5, **usual)
            )
    assert projected(trials) == pytest.approx({t.number: 4 + 2 * t.params["b"] for t in trials})
    summary, pruned = summarise(space, trials, []), sum(t.state == "pruned" for t in trials)
    assert summary["best"]["params"]["b"] == min(t.params["b"] for t in trials)
    assert summary["importance"]["b"] > 0.8
    assert (summary["pruning"]["steps_saved"], summary["pruning"]["seconds_saved"]) == (
        75 * pruned,
        7.5 * pruned,
    )
    draw_plots(space, [*trials, trial(20, None, params=params)], summary["importance"], tmp_path)
    assert {path.stem for path in tmp_path.glob("*.png")} == {"history", "importance", "slices"}


def test_a_study_with_no_score_says_why():
    with pytest.raises(FacefitError, match=r"all 1 trials failed\. The first: it diverged"):
        summarise({}, [trial(0, None, error="it diverged")], [])
