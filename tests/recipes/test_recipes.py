import re
from pathlib import Path

import pytest

from facefit import FacefitError
from facefit.data.scheme import Scheme, load_scheme
from facefit.recipes import BUILT_IN, Recipe, dump_recipe, flatten, load_recipe, override, parse_settings
from facefit.recipes.resolve import resolve
from facefit.recipes.schema import STAGES

FIVE = Scheme(name="five", points=5)


def resolved(name, *settings, scheme=None, faces=2000, smoke=False):
    return resolve(
        override(load_recipe(name), parse_settings(settings)), scheme or load_scheme("300w"), faces, smoke
    )


def steps(recipe):
    return [recipe.train.stage(name).steps for name in STAGES]


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_recipe_survives_being_saved(tmp_path, name):
    (tmp_path / "saved.yaml").write_text(dump_recipe(resolved(name)))
    assert load_recipe(tmp_path / "saved.yaml") == resolved(name)


def test_settings_are_read_as_people_type_them():
    recipe = resolved(
        "fast", "train.joint.lr=1e-4", "offsets.patches=[0.1]", "offsets.kind=none", "pose.predict=false"
    )
    assert (recipe.train.joint.lr, recipe.offsets.patches, recipe.pose.predict) == (1e-4, (0.1,), False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "crop:\n  size: 64\n  sise: 3\n",
            r"mine.yaml:3: crop.sise is not a recipe setting; did you mean crop.size",
        ),
        ("train:\n  batch: many\n", r"mine.yaml:2: train.batch: .*'many'"),
        ("train:\n  steps: yes\n", r"mine.yaml:2: train.steps: "),
        ("priors: {k: 0}\n", r"mine.yaml:1: priors.k: .*greater than"),
        ("crop: [\n", "mine.yaml.*line 2"),
        ("", "mine.yaml:1: a recipe is a mapping"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(FacefitError, match=message):
        load_recipe(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    ("name", "settings", "scheme", "message"),
    [
        ("fast", ["theta=3"], None, "did you mean priors.theta"),
        ("fast", ["train.steps"], None, "KEY=VALUE"),
        ("fast", ["train.joint.lr=.nan"], None, "finite"),
        ("pla", ["priors.k=50"], None, "--set priors.k=40"),
        ("awmop", [], FIVE, "--set pose.predict=false --set pose.gamma=none"),
        ("pla", ["offsets.kind=light"], None, "never trained"),
        ("pla", ["crop.size=112"], None, "multiple of 32"),
    ],
)
def test_what_cannot_fit_is_refused_with_the_setting_to_change(name, settings, scheme, message):
    with pytest.raises(FacefitError, match=message):
        resolved(name, *settings, scheme=scheme, faces=40)


def test_the_papers_settings_follow_the_dataset():
    schemes = [load_scheme(name) for name in ("300w", "wflw", "cofw")]
    assert [resolved("awmop", scheme=scheme).crop.scale for scheme in schemes] == [1.1, 1.2, 1.0]
    assert [resolved("pla", scheme=scheme).priors.k for scheme in schemes] == [9, 16, 9]
    assert steps(resolved("pla")) == [100_000, 0, 0]
    assert steps(resolved("awmop", faces=1600)) == [60 * 70, 120 * 30, 10 * 100]


def test_fast_scales_down_to_a_few_points_and_faces():
    recipe = resolved("fast", scheme=FIVE, faces=6)
    assert (recipe.priors.k, recipe.hybrid.neighbours, recipe.pose.predict, recipe.augment.flip) == (
        6,
        4,
        False,
        0,
    )


def test_the_schedule_grows_with_the_data_unless_it_is_given():
    small, medium, large = (sum(steps(resolved("fast", faces=faces))) for faces in (70, 2000, 8000))
    assert small == pytest.approx(load_recipe("fast").train.min_steps, abs=2)
    assert large == pytest.approx(4 * medium, abs=8)
    assert sum(steps(resolved("fast", "train.steps=500"))) == pytest.approx(500, abs=2)
    assert steps(resolved("fast", smoke=True)) == [3, 3, 3]


def test_the_manual_explains_every_setting():
    page = (Path(__file__).parents[2] / "docs/recipes.md").read_text(encoding="utf-8")
    keys = {
        re.sub(rf"^train\.({'|'.join(STAGES)})\.", "train.STAGE.", key)
        for key in flatten(Recipe().model_dump())
    }
    assert {key for key in keys if f"`{key}`" not in page} == set()
