"""What a fix says in the map frame: x and y, its ellipse, and its height and tilt."""

from dataclasses import replace

import numpy as np
import pytest

from panoloc_core import Camera, Localizer, Moment, Placement
from panoloc_core.config import Config
from panoloc_core.errors import PanolocError
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.inputs.frame import Frame
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.maps.map import Map
from panoloc_core.outputs.result import Result
from panoloc_core.outputs.table import write_fixes
from panoloc_core.town.dataset import CAMERA_HEIGHT_M, DATUM, PANORAMA_HEIGHT_M, drive_stations, render_frame

from support import read_csv

LEVEL = Camera.from_hfov(90)


def test_positions_and_ellipses_of_a_fix_its_track_and_its_row(demo, town, localizer, tmp_path):
    at, image = drive_stations(town)[3], demo / "town/drive/0003.jpg"  # on a street that runs east
    fix = Localizer(localizer.map).localize(image, LEVEL, moment=Moment(0))
    true_m = localizer.map.datum.to_enu(to_ecef(*DATUM.to_geodetic(at.east_m, at.north_m)))
    result = Result(Frame(str(image), list, LEVEL), fix, "", {}, smoothed=fix.tracked)
    write_fixes(tmp_path / "fixes.csv", [result], localizer.map.datum, smoothed=True)
    [row] = read_csv(tmp_path / "fixes.csv")
    for prefix, pose in (("", fix), ("tracked_", fix.tracked), ("smoothed_", fix.tracked)):
        (xx, xy), (yx, yy) = pose.covariance_m2
        assert (pose.x_m, pose.y_m) == pytest.approx(true_m, abs=0.5)
        assert (xx + yy) / 2 == pytest.approx(pose.sigma_m**2)
        assert (xx > yy > abs(xy), xy) == (True, yx)
        cells = [float(row[prefix + name]) for name in ("x_m", "y_m", "cov_xx_m2", "cov_xy_m2", "cov_yy_m2")]
        assert cells == pytest.approx([pose.x_m, pose.y_m, xx, xy, yy], abs=1e-3)
    assert float(row["z_m"]) == pytest.approx(CAMERA_HEIGHT_M - PANORAMA_HEIGHT_M, abs=0.2)
    assert (row["vehicle_pitch_deg"], row["independence"]) == ("", "1")
    [frame] = FrameReader(CameraOptions(90)).open([tmp_path / "fixes.csv"])  # the table is an input too
    assert frame.camera == LEVEL


def test_a_tilt_beyond_the_mounting_is_the_vehicles(demo, town, localizer):
    """The camera looks left, so it pitches as the vehicle rolls."""
    rgb = render_frame(town, drive_stations(town)[3], replace(LEVEL, pitch_deg=8, roll_deg=-2)).rgb
    mounted = replace(LEVEL, pitch_deg=5, placement=Placement(up_m=CAMERA_HEIGHT_M, yaw_deg=90))
    surveyed = Map.open(demo / "map")
    surveyed.database.poses["altitude_m"] = 400 + PANORAMA_HEIGHT_M
    fix = Localizer(surveyed, retrieves=False).verify(localizer.retriever.retrieve(rgb, mounted))
    solved = fix.solved
    assert (solved.pitch_deg, solved.roll_deg) == pytest.approx((8, -2), abs=0.5)
    assert (solved.vehicle_pitch_deg, solved.vehicle_roll_deg) == pytest.approx((2, 3), abs=0.5)
    assert (solved.z_m, fix.altitude_m) == pytest.approx((-PANORAMA_HEIGHT_M, 400), abs=0.2)


def test_a_pose_that_was_not_solved_has_no_height_or_tilt(localizer):
    fix = localizer.localize(np.zeros((360, 640), np.uint8), LEVEL)
    assert (fix.inliers, fix.solved) == (0, None)
    assert np.trace(fix.covariance_m2) / 2 == pytest.approx(fix.sigma_m**2)


def test_the_geoids_height_is_metres_or_unknown():
    assert [Config(geoid_height_m=one).known_geoid_height_m for one in ("", 0, "-31.5")] == [None, 0, -31.5]
    for wrong in ("egm96", "nan", 400):
        with pytest.raises(PanolocError, match="geoid_height_m"):
            Config(geoid_height_m=wrong)
