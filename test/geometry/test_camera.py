from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import floats, integers
from scipy.spatial.transform import Rotation

from panoloc_core import Camera, PanolocError
from panoloc_core.geometry.rotations import enu_from_camera, heading_deg, wrap_deg, yaw_rad
from panoloc_core.geometry.sphere import Extent, angles_deg, rays

LENS = Camera(440, 437, 305, 243, (640, 480))


@given(floats(0, 360), floats(-80, 80), floats(-180, 180))
def test_attitude_follows_the_gpano_formula(heading, pitch, roll):
    enu_from_gpano = Rotation.from_euler("ZXY", [-heading, pitch, roll], degrees=True).as_matrix()
    gpano_from_optical = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    assert enu_from_camera(heading, pitch, roll) == pytest.approx(
        enu_from_gpano @ gpano_from_optical, abs=1e-9
    )
    assert wrap_deg(heading_deg(yaw_rad(heading)) - heading) == pytest.approx(0, abs=1e-9)


def test_yaw_counts_from_east():
    assert [yaw_rad(90), yaw_rad(0)] == pytest.approx([0, np.pi / 2])


@given(floats(-179, 179), floats(-89, 89))
def test_rays_and_angles_are_inverses(azimuth, elevation):
    assert angles_deg(rays(np.array(azimuth), np.array(elevation))) == pytest.approx(
        (azimuth, elevation), abs=1e-6
    )


@given(floats(-180, 180), floats(10, 90), floats(30, 360))
def test_a_crop_projects_its_own_rays_to_their_pixels(left, top, width):
    extent = Extent(left, top, width, 60)
    pixels, inside = extent.project(extent.rays(12, 5), 12, 5)
    assert inside.all()
    assert pixels == pytest.approx(np.stack(np.meshgrid(range(12), range(5)), axis=-1), abs=1e-6)


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", (-0.3, 0.1, 0.004, -0.007, 0.01)),
        ("rational_polynomial", (0.5, -0.1, 0.003, 0.002, 0.01, 0.8, -0.05, 0.02)),
        ("equidistant", (-0.02, 0.03, -0.01, 0.002)),
    ],
)
@given(seed=integers(0, 1000))
def test_projection_agrees_with_opencv(model, distortion, seed):
    directions = rays(*np.random.default_rng(seed).uniform(-35, 35, (2, 50)))
    matrix = np.array([[440.0, 0, 305], [0, 437, 243], [0, 0, 1]])
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    expected = project(directions[:, None], np.zeros(3), np.zeros(3), matrix, np.array(distortion))[0]
    pixels, _ = replace(LENS, model=model, distortion=distortion).project(directions)
    assert pixels == pytest.approx(expected.reshape(-1, 2), abs=1e-6)


def test_rays_that_the_polynomial_folds_into_the_image_are_not_seen():
    barrel = replace(LENS, distortion=(-0.3, 0, 0, 0))
    _, seen = barrel.project(rays(np.array([20, 60, 180]), np.zeros(3)))
    assert seen.tolist() == [True, False, False]


def test_hfov_spans_the_image_from_edge_to_edge():
    pixels, _ = Camera.from_hfov(70).resized(640, 360).project(rays(np.array([-35, 35]), np.zeros(2)))
    assert pixels == pytest.approx(np.array([[-0.5, 179.5], [639.5, 179.5]]))


def test_a_calibration_fits_other_resolutions_but_not_other_shapes():
    assert LENS.resized(320, 240) == Camera(220, 218.5, 152.25, 121.25, (320, 240))
    with pytest.raises(PanolocError, match=r"1280x720.*640x480"):
        LENS.resized(1280, 720)


@pytest.mark.parametrize("hfov", [0, 1.57, 180, float("nan")])
def test_an_impossible_field_of_view_is_refused(hfov):
    with pytest.raises(PanolocError, match="degrees"):
        Camera.from_hfov(hfov)
