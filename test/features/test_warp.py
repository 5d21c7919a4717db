"""The town is rendered along the grid's own rays, so each warp has an independent picture to match."""

import cv2
import numpy as np
import pytest

from panoloc_core import Camera, PanolocError
from panoloc_core.arrays import unit
from panoloc_core.features.warp import warp_frame, warp_panorama
from panoloc_core.geometry import grid
from panoloc_core.geometry.rotations import enu_from_camera
from panoloc_core.geometry.sphere import Extent
from panoloc_core.town.render import render


def shoot(town, rays, heading=30, pitch=0, roll=0):
    origin = (town.grid_x_m[1], town.grid_y_m[1] + 20, 2)
    return render(town, origin, rays @ enu_from_camera(heading, pitch, roll).T).rgb


def difference(town, strip, turn_deg=0):
    expected = shoot(town, grid.WIDE.band_rays(strip.seen.shape[1]), 30 + strip.centre_deg + turn_deg)
    inner = cv2.erode(strip.seen.astype(np.uint8), np.ones((3, 3))).repeat(14, 0).repeat(14, 1) > 0
    ours, theirs = (cv2.GaussianBlur(image, (0, 0), 1.5).astype(float) for image in (strip.pixels, expected))
    return np.abs(ours - theirs)[inner].mean()


def assert_aligned(town, strip):
    assert difference(town, strip) < min(3, difference(town, strip, 0.5), difference(town, strip, -0.5))


@pytest.mark.parametrize(
    ("camera", "size"),
    [
        (Camera.from_hfov(90), (640, 360)),
        (Camera.from_hfov(60, pitch_deg=12, roll_deg=-9), (1500, 1001)),
        (Camera.from_hfov(80, roll_deg=90), (480, 270)),
        (Camera(300, 340, 200, 260, (640, 480)), (320, 240)),
    ],
)
def test_pinhole_frames(town, camera, size):
    image = shoot(town, camera.resized(*size).pinhole_rays(), 30, camera.pitch_deg, camera.roll_deg)
    assert_aligned(town, warp_frame(image, camera))


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", (-0.2, 0.05, 0.002, 0.001, 0)),
        ("rational_polynomial", (0.3, 0, 0, 0, 0, 0.5, 0, 0)),
        ("equidistant", (0.03, -0.01, 0, 0)),
    ],
)
def test_distorted_frames(town, model, distortion):
    matrix = np.array([[350.0, 0, 315], [0, 350, 245], [0, 0, 1]])
    pixels = np.stack(np.meshgrid(np.arange(640.0), np.arange(480.0)), axis=-1).reshape(-1, 1, 2)
    undistort = cv2.fisheye.undistortPoints if model == "equidistant" else cv2.undistortPoints
    flat = undistort(pixels, matrix, np.array(distortion, float)).reshape(480, 640, 2)
    image = shoot(town, unit(np.dstack([flat, np.ones((480, 640))])))
    assert_aligned(town, warp_frame(image, Camera(350, 350, 315, 245, (640, 480), model, distortion)))


@pytest.mark.parametrize(
    ("extent", "pitch", "roll", "seen"),
    [(Extent(), 0, 0, 864), (Extent(), 14, -21, 864), (Extent(120, 30, 180, 45), 0, 0, 36 * 9)],
)
def test_panoramas_are_levelled_and_crops_placed(town, extent, pitch, roll, seen):
    image = shoot(town, extent.rays(int(extent.width_deg * 4), int(extent.height_deg * 4)), 30, pitch, roll)
    band = warp_panorama(image, extent, pitch, roll)
    assert band.seen.sum() == seen
    assert_aligned(town, band)


def test_a_camera_that_looks_at_the_ground_is_refused():
    with pytest.raises(PanolocError, match="too steep"):
        warp_frame(np.zeros((360, 640, 3), np.uint8), Camera.from_hfov(70, pitch_deg=-60))
