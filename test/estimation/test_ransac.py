import numpy as np
from hypothesis import given
from hypothesis.strategies import floats, integers

from panoloc_core.estimation.ransac import ransac_pose
from panoloc_core.geometry.rotations import attitudes_deg, enu_from_camera, wrap_deg
from panoloc_core.geometry.sphere import rays


@given(integers(0, 1000), floats(0, 360), floats(-8, 8))
def test_a_pose_is_found_without_a_start_where_half_of_the_matches_are_wrong(seed, heading_deg, pitch_deg):
    random = np.random.default_rng(seed)
    position_m = np.append(random.uniform(-15, 15, 2), -0.5)
    seen, wrong = rays(random.uniform(-45, 45, (2, 100)), random.uniform(-15, 30, (2, 100)))
    points_m = position_m + seen @ enu_from_camera(heading_deg, pitch_deg).T * random.uniform(8, 30, (100, 1))
    seen[::2] = wrong[::2]

    found_m, enu_from_level = ransac_pose(seen, points_m, -0.5, 0.025)

    found_heading_deg, found_pitch_deg, _ = attitudes_deg(enu_from_level)
    # The resection takes the camera for level, so 8° of pitch cost up to 0.9 m and 2°.
    assert np.linalg.norm(found_m - position_m) < 0.01 + 0.15 * abs(pitch_deg)
    assert abs(wrap_deg(found_heading_deg - heading_deg)) < 0.05 + 0.4 * abs(pitch_deg)
    assert abs(found_pitch_deg - pitch_deg) < 1


def test_matches_that_are_all_one_point_give_no_pose():
    assert ransac_pose(np.tile([0.0, 0, 1], (9, 1)), np.tile([3.0, 9, 2], (9, 1)), 0, 0.025) is None
