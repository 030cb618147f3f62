import optuna
import pytest
from optuna.trial import TrialState

from facefit.errors import FacefitError
from facefit.ops.search import Range, search_space, space_size
from facefit.ops.search_sampler import as_trial, contains, propose
from facefit.recipes import flatten, load_recipe

FAST = load_recipe("fast")


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("fast", ["priors.nearest_boost", "priors.reg_weight", "priors.theta"]),
        ("pla", ["priors.nearest_boost", "priors.reg_weight", "priors.theta"]),
        ("awmop", ["hybrid.offset_weight"]),
    ],
)
def test_the_default_space_is_the_heads_own_and_holds_its_values(name, keys):
    recipe = load_recipe(name)
    space = search_space(recipe, None, [])
    assert list(space) == keys
    assert all(contains(space[key], flatten(recipe.model_dump())[key]) for key in keys)


def test_a_file_and_the_command_line_say_the_same(tmp_path):
    file = tmp_path / "space.yaml"
    file.write_text(
        "train:\n  joint: {lr: 1e-4..1e-2:log}\n  optimizer: [muon, adam]\n"
        "crop.size: 64..128:32\noffsets.patches: [[0.05], [0.05, 0.025]]\npriors.theta: 1..3\n"
    )
    searches = ["train.joint.lr=0.0001..0.01:log", "train.optimizer=adam, muon", "crop.size=64..128:32"]
    searches += ["offsets.patches=[0.05,0.025],[0.05]", "priors.theta=1..3"]
    space = search_space(FAST, file, [], only=True)
    assert space == search_space(FAST, None, searches, only=True)
    assert space["train.joint.lr"] == Range(low=1e-4, high=1e-2, log=True)
    assert space.pop("priors.theta").step is None and space.pop("train.joint.lr")
    assert space_size(space) == 2 * 3 * 2
    assert search_space(FAST, file, ["priors.theta=0,1"])["priors.theta"] == [0.0, 1.0]


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("priors.theta", "write KEY=VALUES"),
        ("priors.thet=0..1", "did you mean priors.theta"),
        ("priors.theta=2", "two or more choices"),
        ("priors.theta=2,2.0", "two or more choices"),
        ("priors.theta=3..1", "low end to its high end"),
        ("priors.theta=-1..1", "greater than or equal to 0"),
        ("priors.theta=0..1:log", "start above 0"),
        ("priors.theta=0..1:0.3", "do not lead from 0 to 1"),
        ("priors.theta=0..1:0", "write LOW..HIGH"),
        ("priors.top=1.5..3", "integer"),
        ("encoder.mfp=0..1", "not a number"),
        ("seed=1,2", "not a hyperparameter"),
        ("train.joint.steps=10..20", "--trial-steps"),
        ("train.max_steps=10..20", "--trial-steps"),
        ("crop.looks=1..3", "exported model"),
    ],
)
def test_a_bad_search_is_explained(search, message):
    with pytest.raises(FacefitError, match=message):
        search_space(FAST, None, [search])


def test_a_bad_file_names_its_line(tmp_path):
    (file := tmp_path / "space.yaml").write_text("priors.theta: 0..4\npriors.top: 0..4\n")
    with pytest.raises(FacefitError, match=r"space.yaml:2: priors.top"):
        search_space(FAST, file, [])


def test_a_small_space_is_covered_without_a_duplicate():
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space = search_space(FAST, None, ["priors.theta=0..0.3:0.1", "priors.top=1..3"], only=True)
    tried, history = [], []
    for number in range(12):
        tried.append(params := propose(space, history, tried, seed=0))
        outcome = {"state": TrialState.FAIL} if number == 2 else {"value": sum(params.values())}
        history.append(as_trial(space, params, **outcome))
    assert sorted(tuple(params.values()) for params in tried) == [
        (theta, top) for theta in (0.0, 0.1, 0.2, 0.3) for top in (1, 2, 3)
    ]
