from dataclasses import replace

import numpy as np
import pytest
import torch

from facefit.data.anatomy import complete, neighbours
from facefit.data.augment import Batches
from facefit.data.priors import fit_priors
from facefit.data.views import draw_views
from facefit.inference.crop import cut, frame_boxes, to_crop
from facefit.inference.images import read_image
from facefit.recipes.schema import Augment

CPU = torch.device("cpu")
MOVING = Augment(rotate=1, rotate_degrees=30, zoom=0.1, shift=0.05, stretch=0.1, loose=0.3, jump=0.3)


@pytest.mark.parametrize("name", ["fast", "awmop"])
def test_labels_move_with_the_pixels(drawn, name):
    """Each stored pixel holds its own coordinates, so an augmented image says where it came from."""
    side = 256
    ramp = np.stack([*np.meshgrid(np.arange(side), np.arange(side)), np.zeros((side, side))], -1)
    crops = replace(drawn.crops, pixels=np.broadcast_to(ramp.astype(np.uint8), (40, side, side, 3)))
    batch = Batches(crops, drawn.recipe(name, {"crop.size": 64}), CPU).draw(
        np.arange(40), np.random.default_rng(0), MOVING
    )
    seen = torch.nn.functional.grid_sample(batch.images, batch.points[:, None] * 2 - 1, align_corners=False)
    origins = (seen[:, :2, 0].transpose(1, 2).numpy() + 0.5) / side
    inside = ((batch.points - 0.5).abs().amax(2) < 0.48).numpy()
    gaps = [
        np.where(inside, abs(origins - points).max(2), 0).max(1)
        for points in (crops.points[:40], crops.points[:40, crops.scheme.flip_order()])
    ]
    assert np.minimum(*gaps).max() < 1e-4
    assert 10 < (gaps[1] < gaps[0]).sum() < 30


def test_training_sees_what_landmarker_will(drawn):
    recipe, index = drawn.recipe(), drawn.snapshot.indices("train")[0]
    batch = Batches(drawn.crops, recipe, CPU).plain(np.array([0]))
    frame = frame_boxes(drawn.snapshot.boxes[index], recipe.crop.scale, recipe.crop.square)
    np.testing.assert_allclose(batch.points[0], to_crop(drawn.snapshot.points[index], frame), atol=1e-5)
    shown = cut(read_image(drawn.snapshot.images[index]), frame, recipe.crop.size)
    assert abs(batch.pixels()[0].astype(int) - shown).mean() < 4


def test_processes_shares_add_up_to_the_whole_batch(drawn):
    recipe = drawn.recipe("fast", {"augment.faceless": 0.3})
    batches, faces = Batches(drawn.crops, recipe, CPU), np.arange(24)
    whole = batches.draw(faces, np.random.default_rng(1), recipe.augment)
    half = batches.draw(faces, np.random.default_rng(1), recipe.augment, slice(1, None, 2))
    assert 0 < whole.labelled.amax(1).sum() < 24
    for all_faces, share in zip(whole, half, strict=True):
        torch.testing.assert_close(all_faces[1::2], share, atol=1e-3, rtol=1e-4, equal_nan=True)


def test_a_flip_moves_the_mask_with_the_labels(drawn):
    labelled = drawn.crops.labelled.copy()
    labelled[:, 36] = False
    crops = replace(drawn.crops, labelled=labelled)
    views = draw_views(crops, np.arange(2), drawn.recipe().crop, Augment(flip=1), np.random.default_rng(0))
    assert np.flatnonzero(~views.labelled[0]).tolist() == [45]


def test_subsets_are_disjoint_by_group_and_hold_only_training_faces(drawn):
    crops = replace(drawn.crops, groups=(np.arange(len(drawn.crops.groups)) // 3).astype(str))
    for seed in range(20):
        a, b = crops.subsets(0.7, seed)
        assert not set(crops.groups[a]) & set(crops.groups[b])
        assert sorted([*a, *b]) == np.flatnonzero(crops.training).tolist()
        assert len(a) / (len(a) + len(b)) == pytest.approx(0.7, abs=0.06)


def test_crops_hold_no_test_face_and_priors_no_validation_face(drawn):
    assert not set(drawn.crops.groups) & set(drawn.snapshot.groups[drawn.snapshot.indices("test")])
    points = np.where(drawn.crops.training[:, None, None], drawn.crops.points, np.nan)
    np.testing.assert_array_equal(
        fit_priors(replace(drawn.crops, points=points), drawn.recipe()), drawn.priors
    )


def test_missing_points_are_filled_from_the_mean_shape():
    rng = np.random.default_rng(0)
    shape = rng.random((10, 2))
    points = np.stack([shape, shape, shape @ np.array([[0, 2], [-2, 0]]) + 5])
    holed = points.copy()
    holed[2, :4] = np.nan
    np.testing.assert_allclose(complete(holed, np.array([True, True, False])), points, atol=1e-9)


def test_neighbours_are_the_nearest_other_points():
    assert neighbours(np.array([[0.0, 0], [1, 0], [3, 0], [7, 0]]), 2).tolist() == [
        [1, 2],
        [0, 2],
        [1, 0],
        [2, 1],
    ]
