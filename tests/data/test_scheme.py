import numpy as np
import pytest

from facefit import FacefitError
from facefit.data.infer import settle_scheme
from facefit.data.scheme import Scheme, load_scheme
from facefit.data.shapes import align, as_complex, mean_shape
from tests.data.formats import FIVE, face

POINTS = np.array([face(index)[1] for index in range(60)])


def settle(keep=slice(None), text=None, folder=None, **options):
    if text is not None:
        (folder / "mine.yaml").write_text(text)
    return settle_scheme(mean_shape(POINTS[:, keep]), folder and folder / "mine.yaml", **options)


@pytest.mark.parametrize(("name", "points", "pairs"), [("300w", 68, 29), ("wflw", 98, 44), ("cofw", 29, 11)])
def test_built_in_schemes(name, points, pairs):
    scheme = load_scheme(name)
    order = scheme.flip_order()
    assert (scheme.points, len(scheme.mirror)) == (points, pairs)
    assert sorted(index for part in scheme.parts.values() for index in part) == list(range(points))
    for left, right in (scheme.interocular, scheme.interpupil):
        assert {order[index] for index in left} == set(right)
    for point, index in scheme.pose.items():
        if not point.startswith("right"):
            assert order[index] == scheme.pose[point.replace("left", "right")]
    assert Scheme.model_validate_json(scheme.model_dump_json()) == scheme


def test_the_mean_shape_ignores_placement_gaps_and_a_few_wild_faces():
    random = np.random.default_rng(0)
    truth = as_complex(POINTS[0])
    shapes = truth * np.exp(random.normal(0, 0.3, (50, 1)) + 1j * random.normal(0, 0.3, (50, 1))) + 90
    shapes[random.random(shapes.shape) < 0.3] = complex(np.nan, np.nan)
    shapes[0] = random.permutation(truth)
    mean = mean_shape(np.stack([shapes.real, shapes.imag], -1))
    assert np.abs(align(truth, mean)[0] - mean).max() < 0.01


def test_a_built_in_scheme_needs_the_shape_as_well_as_the_count():
    assert settle().name == "300w"
    assert settle(load_scheme("300w").flip_order()).name == "inferred-68"


@pytest.mark.parametrize("seed", range(3))
def test_mirror_pairs_are_inferred_in_any_order(seed):
    shuffle = np.random.default_rng(seed).permutation(68)
    scheme = settle(shuffle)
    assert scheme.name == "inferred-68" and not scheme.compatible(settle())
    assert (
        shuffle[scheme.flip_order()].tolist() == np.array(load_scheme("300w").flip_order())[shuffle].tolist()
    )


@pytest.mark.parametrize(
    ("keep", "pairs"),
    [
        (FIVE, [(0, 1), (3, 4)]),
        ([36, 45, 48, 54], [(0, 1), (2, 3)]),
        ([0, 3, 17, 21, 36, 39, 48, 30, 8], None),
        ([36, 39, 45, 30, 48, 54], None),
    ],
)
def test_few_points_are_paired_only_when_that_is_clear(keep, pairs):
    assert settle(keep).mirror == pairs


def test_a_short_scheme_file_is_completed_from_the_data(tmp_path):
    scheme = settle(FIVE, "interocular: [0, 1]\nparts: {mouth: [3, 4]}", tmp_path)
    assert (scheme.name, scheme.points, scheme.interocular) == ("mine", 5, ([0], [1]))
    assert scheme.flip_order() == [1, 0, 2, 4, 3]
    assert settle(FIVE, known=scheme) == scheme
    assert settle(FIVE, "mirror: null", tmp_path).flip_order() is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mirror: [[0, 3], [1, 4]]", "contradict the faces: point 0 mirrors 1, not 3"),
        ("mirror: [[0, 1]]", "point 3 mirrors 4, not 3"),
        ("mirror: []", "contradict"),
        ("mirror: [[0, 1], [1, 2]]", "point 1 in more than one pair"),
        ("interocular: [1, 5]", "names point 5, but points run from 0 to 4"),
        ("interocular: [1, 1]", "two different ends"),
        ("points: 6", "describes 6 points, but the faces have 5"),
        ("mirrors: []", "mirrors: Extra inputs"),
        ("pose: {ear: 1}", "no point called 'ear'"),
        ("- 1", "a scheme file holds keys"),
        ("points: [\n", r"mine\.yaml:2: not valid YAML"),
    ],
)
def test_a_wrong_scheme_file_is_refused(tmp_path, text, message):
    with pytest.raises(FacefitError, match=message):
        settle(FIVE, text, tmp_path)


def test_pairs_from_a_label_file_are_checked_too():
    with pytest.raises(FacefitError, match="flip_idx: the mirror pairs contradict"):
        settle(FIVE, pairs=[(0, 4), (1, 3)])


def test_schemes_of_one_size_are_told_apart_by_shape():
    five = settle(FIVE)
    assert five.compatible(settle_scheme(mean_shape(POINTS[:20, FIVE])))
    assert not five.compatible(settle([48, 54, 30, 36, 45]))
    assert not five.compatible(settle([45, 36, 30, 54, 48]))
    assert not five.compatible(settle([36, 45, 8, 48, 54]))
    assert not five.compatible(settle())
