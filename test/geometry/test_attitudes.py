import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import floats
from scipy.spatial.transform import Rotation

from panoloc_core import Placement
from panoloc_core.geometry.rotations import enu_from_camera, vehicle_quaternion

HEADINGS, TILTS = floats(0, 360), floats(-30, 30)
OPTICAL_FROM_VEHICLE = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])


@given(HEADINGS, TILTS, TILTS)
def test_a_vehicle_turns_as_a_camera_that_looks_ahead_does(heading_deg, pitch_deg, roll_deg):
    found = Rotation.from_quat(vehicle_quaternion(heading_deg, pitch_deg, roll_deg)).as_matrix()
    assert found == pytest.approx(enu_from_camera(heading_deg, pitch_deg, roll_deg) @ OPTICAL_FROM_VEHICLE)


@given(HEADINGS, TILTS, TILTS, floats(-180, 180))
def test_any_camera_gives_the_vehicles_attitude_and_its_own_rise(heading_deg, pitch_deg, roll_deg, yaw_deg):
    enu_from_base = Rotation.from_quat(vehicle_quaternion(heading_deg, pitch_deg, roll_deg)).as_matrix()
    base_from_level = Rotation.from_euler("z", yaw_deg, degrees=True).as_matrix() @ OPTICAL_FROM_VEHICLE.T
    placement = Placement(2, -0.5, 1.5, yaw_deg)
    found = placement.enu_from_vehicle(enu_from_base @ base_from_level)
    assert found == pytest.approx(enu_from_camera(heading_deg, pitch_deg, roll_deg), abs=1e-9)
    assert placement.rise_m(found) == pytest.approx(enu_from_base[2] @ (2, -0.5, 1.5))
