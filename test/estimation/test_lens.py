import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.strategies import floats, integers

from panoloc_core import Camera
from panoloc_core.arrays import unit
from panoloc_core.estimation.lens import NO_LENS_ERROR, LensError, measure_lens
from panoloc_core.estimation.pnp import Correspondences, solve_pnp
from panoloc_core.geometry.rotations import enu_from_camera, level_from_camera


@settings(max_examples=25)
@given(integers(0, 1000), floats(-0.15, 0.15), floats(-0.04, 0.08), floats(-10, 10))
def test_a_frame_shows_its_true_lens_through_a_quarter_of_wrong_matches(seed, log_focal, radial, pitch_deg):
    random, tilt = np.random.default_rng(seed), level_from_camera(pitch_deg, 0)
    stated, wrong = (
        unit(np.dstack([random.uniform((-0.9, -0.5), (0.9, 0.3), (2, 200, 2)), np.ones((2, 200))])) @ tilt.T
    )
    true = LensError(log_focal, radial).corrected(stated, tilt)
    points_m = (1, 2, -0.5) + true @ enu_from_camera(0).T * random.uniform(8, 60, (200, 1))
    stated[150:] = wrong[150:]
    matches = Correspondences(
        np.arange(200),
        unit(stated + random.normal(0, 0.001, stated.shape)),
        np.zeros((200, 3)),
        unit(points_m),
        1 / np.linalg.norm(points_m, axis=1),
        np.full(200, 0.002),
        np.full(200, 0.8),
    )
    solution = solve_pnp(matches, [(np.zeros(3), enu_from_camera(0))])[0]
    measured = measure_lens(matches, solution, NO_LENS_ERROR, tilt)
    assert (measured.error.log_focal, measured.error.radial) == pytest.approx((log_focal, radial), abs=0.015)
    assert measured.shift_m == pytest.approx(math.dist(solution.position_m[:2], (1, 2)), abs=0.3)


@given(floats(10, 170))
def test_a_cameras_field_of_view(hfov_deg):
    assert Camera.from_hfov(hfov_deg).resized(640, 480).hfov_deg == pytest.approx(hfov_deg, abs=0.01)
    focal = 0.5 / math.radians(hfov_deg / 2)
    assert Camera(focal, focal, model="equidistant").hfov_deg == pytest.approx(hfov_deg, abs=0.01)
