import numpy as np
from hypothesis import given
from hypothesis.strategies import floats, integers

from panoloc_core.arrays import unit
from panoloc_core.estimation.correspondences import with_shared_depths
from panoloc_core.estimation.pnp import Correspondences, solve_pnp
from panoloc_core.geometry.rotations import attitudes_deg, enu_from_camera, wrap_deg
from panoloc_core.geometry.sphere import rays
from panoloc_core.geometry.vectors import triangulate
from panoloc_core.maps.landmarks import Landmarks, quantize


@given(integers(0, 1000), floats(0, 360), floats(-8, 8))
def test_a_pose_with_half_the_matches_wrong_and_some_depths_unknown(seed, heading_deg, pitch_deg):
    random = np.random.default_rng(seed)
    position_m, turn = np.append(random.uniform(-5, 5, 2), -0.5), enu_from_camera(heading_deg, pitch_deg)
    seen, wrong = rays(random.uniform(-45, 45, (2, 160)), random.uniform(-15, 30, (2, 160)))
    points_m = position_m + seen @ turn.T * random.uniform(10, 40, (160, 1))
    inverse, sigma = 1 / np.linalg.norm(points_m, axis=1), np.full(160, 0.002)
    inverse[::4], sigma[::4], seen[80:] = 0.08, 0.1, wrong[80:]
    noisy = unit(seen + random.normal(0, 0.002, seen.shape))
    matches = Correspondences(
        np.arange(160), noisy, np.zeros((160, 3)), unit(points_m), inverse, sigma, np.full(160, 0.8)
    )
    best = solve_pnp(matches, [(np.zeros(3), enu_from_camera(heading_deg + 10))])[0]
    assert np.linalg.norm(best.position_m - position_m) < 0.3
    assert abs(wrap_deg(attitudes_deg(best.enu_from_level)[0] - heading_deg)) < 0.5
    assert 70 < best.inliers < 100


@given(integers(0, 1000))
def test_triangulation(seed):
    point_m, baseline_m = np.random.default_rng(seed).normal(0, [[20], [5]], (2, 3))
    here, there = unit(point_m), unit(point_m - baseline_m)
    inverse, _, miss = triangulate(here, there, baseline_m)
    assert np.allclose([inverse * np.linalg.norm(point_m), miss], [1, 0], atol=1e-3)
    assert triangulate(there, here, baseline_m)[0] < 0


@given(floats(0, 359), floats(-80, 80), floats(-170, 170))
def test_attitudes_round_trip(heading_deg, pitch_deg, roll_deg):
    found = np.array(attitudes_deg(enu_from_camera(heading_deg, pitch_deg, roll_deg)))
    assert np.abs(wrap_deg(found - (heading_deg, pitch_deg, roll_deg))).max() < 1e-6


@given(integers(0, 1000), floats(-180, 180))
def test_stored_landmarks_come_back_across_the_seam(seed, azimuth_deg):
    random = np.random.default_rng(seed)
    angles_deg, descriptors = (
        random.uniform((-180, -20), (180, 40), (50, 2)).round(2),
        unit(random.normal(size=(50, 48))),
    )
    found = Landmarks.facing(
        Landmarks(angles_deg, *random.random((2, 50)), descriptors).pack(), azimuth_deg, 60.005
    )
    ahead = np.abs(wrap_deg(angles_deg[:, 0] - azimuth_deg)) <= 60.005
    assert np.allclose(found.angles_deg, angles_deg[ahead])
    assert (found.descriptors * descriptors[ahead]).sum(axis=1).min() > 0.9998
    assert np.abs(quantize(descriptors)).max(axis=1).tolist() == [127] * 50


def test_a_keypoint_that_two_panoramas_match_gets_its_depth_from_them():
    point_m, origins_m = np.array([6.0, 9, 3]), np.array([[0.0, 0, 0], [0, 20, 0], [0, 0, 0], [0, 20, 0]])
    rays_to = unit(point_m - origins_m + np.outer([0, 0, 0, 1], [0, 0, 4]))  # the last is a wrong match
    guessed = np.full(4, 0.08), np.full(4, 0.1)
    found = with_shared_depths(
        Correspondences(np.array([0, 0, 1, 1]), rays_to, origins_m, rays_to, *guessed, np.ones(4))
    )
    assert np.allclose(
        1 / found.inverse_depth[:2], np.linalg.norm(point_m - origins_m[:2], axis=1), rtol=1e-3
    )
    assert found.sigma[:2].max() < 0.005
    assert (found.inverse_depth[2:].tolist(), found.sigma[2:].tolist()) == ([0.08] * 2, [0.1] * 2)
