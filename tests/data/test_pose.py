import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sklearn.metrics import roc_auc_score

from facefit import read_dataset
from facefit.data.pose import HEAD, can_fit_pose, fit_pose
from facefit.data.scheme import Scheme, load_scheme

SCHEME = Scheme(name="head", points=len(HEAD), pose={name: index for index, name in enumerate(HEAD)})


def photographed(yaw, pitch, roll):
    """The head, turned by SciPy about the picture's axes, and seen from the front."""
    turn = Rotation.from_euler("yxz", [-yaw, -pitch, roll], degrees=True)
    return turn.apply(np.array(list(HEAD.values()), float))[:, :2]


def test_any_pose_is_recovered_at_any_place_and_size():
    rng = np.random.default_rng(0)
    poses = rng.uniform(-1, 1, (200, 3)) * (80, 50, 170)
    points = np.array([photographed(*pose) * rng.uniform(0.01, 9) + rng.normal(0, 500, 2) for pose in poses])
    np.testing.assert_allclose(np.degrees(fit_pose(points, SCHEME)), poses, atol=1e-6)


def test_unlabelled_points_are_left_out_of_the_fit():
    points = np.stack([photographed(60, 10, 0)] * 2)
    points[0, [index for name, index in SCHEME.pose.items() if name.startswith("right")]] = np.nan
    points[1, 3:] = np.nan
    np.testing.assert_allclose(np.degrees(fit_pose(points, SCHEME)), [[60, 10, 0], [np.nan] * 3], atol=1e-6)


def test_the_signs_are_as_documented():
    nose, eye = SCHEME.pose["nose_tip"], SCHEME.pose["right_eye_outer"]
    front = photographed(0, 0, 0)
    assert photographed(20, 0, 0)[nose, 0] > front[nose, 0]  # to the picture's right
    assert photographed(0, 20, 0)[nose, 1] < front[nose, 1]  # up
    assert photographed(0, 0, 20)[eye, 1] > front[eye, 1]  # clockwise


def test_a_flip_negates_yaw_and_roll_and_a_turn_adds_to_roll(drawn):
    points, scheme = drawn.snapshot.points.astype(float), drawn.snapshot.scheme
    poses = fit_pose(points, scheme)
    np.testing.assert_allclose(
        fit_pose(points[:, scheme.flip_order()] * (-1, 1), scheme), poses * (-1, 1, -1), atol=1e-9
    )
    turned = points @ Rotation.from_euler("z", 0.5).as_matrix()[:2, :2].T
    np.testing.assert_allclose(fit_pose(turned, scheme), poses + np.array([0, 0, 0.5]), atol=1e-9)


@pytest.mark.parametrize("name", ["300w", "wflw", "cofw"])
def test_the_built_in_schemes_have_poses(name):
    assert can_fit_pose(load_scheme(name))


def test_points_in_one_plane_have_none():
    names = ["left_eye_outer", "right_eye_outer", "left_mouth", "right_mouth"]
    assert not can_fit_pose(Scheme(name="flat", points=4, pose=dict(zip(names, range(4), strict=True))))


def test_fitted_poses_pick_out_wflws_pose_subset(datasets):
    samples = read_dataset(datasets / "wflw")
    poses = fit_pose(np.array([sample.points for sample in samples]), load_scheme("wflw"))
    assert roc_auc_score(["pose" in sample.subsets for sample in samples], abs(poses[:, :2]).max(1)) >= 0.98
