import numpy as np

from panoloc_core.arrays import unit
from panoloc_core.geometry.relative_pose import upright_relative_poses
from panoloc_core.geometry.vectors import rotations_about


def test_three_pairs_of_rays_give_the_true_pose_among_at_most_four():
    random = np.random.default_rng(0)
    for turn_rad in (0, np.pi, *random.uniform(-np.pi, np.pi, 200)):
        b_from_a = rotations_about(np.array([[0, turn_rad, 0]]))[0]
        baseline_m, points_m = random.normal(0, (5, 0.5, 5)), random.normal(0, 20, (1, 3, 3))
        rotations, directions = upright_relative_poses(
            unit(points_m), unit(points_m - baseline_m) @ b_from_a.T
        )
        errors = np.abs(rotations - b_from_a).max(axis=(1, 2)) + np.abs(directions - unit(baseline_m)).max(1)
        assert len(errors) <= 4
        assert errors.min() < 1e-4


def test_a_sample_that_holds_one_pair_twice_gives_no_pose():
    rays_a, rays_b = unit(np.random.default_rng(1).normal(size=(2, 1, 3, 3)))[:, :, [0, 0, 1]]
    rotations, directions = upright_relative_poses(rays_a, rays_b)
    assert rotations.shape == (0, 3, 3)
    assert directions.shape == (0, 3)
