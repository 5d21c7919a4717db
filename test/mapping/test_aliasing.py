"""Panoramas 8 m apart along a wall whose houses are 6 m wide."""

import numpy as np

from panoloc_core.arrays import unit
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.geometry.rotations import enu_from_camera
from panoloc_core.mapping.aliasing import on_repeating_street, without_aliases
from panoloc_core.mapping.pairs import match_pair
from panoloc_core.town.dataset import DATUM

SPACING_M, HOUSE_M, COUNT = 8.0, 6.0, 5
RANDOM = np.random.default_rng(0)
WALL_M = np.column_stack(
    [RANDOM.choice([-7.5, 7.5], 120), RANDOM.uniform(-8, 12, 120), RANDOM.uniform(-2.3, 5, 120)]
)
ECEF_M = np.array([to_ecef(*DATUM.to_geodetic(0, SPACING_M * number)) for number in range(COUNT)])


def street(step_m):
    """Each panorama with the next, which seems to stand `step_m` on. Keypoints 120 and up look back."""
    rays = unit(np.vstack([WALL_M, WALL_M - (0, step_m, 0)])) @ enu_from_camera(0)
    similarity = np.eye(240, k=120, dtype=np.float32)
    pairs = [match_pair(number, number + 1, rays, rays, similarity) for number in range(COUNT - 1)]
    assert all(len(pair.inliers.ours) > 100 for pair in pairs)
    return pairs, dict.fromkeys(range(COUNT), rays)


def kept(pairs):
    return [len(pair.inliers.ours) > 0 for pair in pairs]


def test_pairs_that_match_one_house_along_are_dropped_and_true_ones_kept():
    for step_m, is_true in ((SPACING_M, True), (SPACING_M - HOUSE_M, False)):
        pairs, rays_of = street(step_m)
        sound = without_aliases(pairs, rays_of, ECEF_M, np.zeros(COUNT))
        assert kept(sound) == [is_true] * (COUNT - 1)
        assert on_repeating_street(pairs, sound, COUNT).tolist() == [not is_true] * COUNT


def test_a_pair_that_points_backward_is_dropped_but_a_wrong_heading_keeps_the_pairs_that_mend_it():
    pairs, rays_of = street(SPACING_M)
    assert all(kept(without_aliases(pairs, rays_of, ECEF_M, np.array([0, 0, 120, 0, 0]))))
    pairs[1] = street(-SPACING_M)[0][1]
    assert kept(without_aliases(pairs, rays_of, ECEF_M, np.zeros(COUNT))) == [True, False, True, True]
