"""Attitudes. The only place where compass angles meet ENU.

Camera frames are optical: x right, y down, z forward. A camera's *level* frame shares its heading and has
y along gravity. Heading is clockwise from north, pitch lifts the optical axis, and roll lowers the right
side, as in GPano.
"""

import math
from typing import TypeVar

import numpy as np

from panoloc_core.arrays import Array

Angle = TypeVar("Angle", float, Array)


def wrap_deg(angle_deg: Angle) -> Angle:
    """Into [-180, 180)."""
    return (angle_deg + 180.0) % 360.0 - 180.0


def wrap_rad(angle_rad: float) -> float:
    """Into [-π, π]."""
    return math.remainder(angle_rad, math.tau)


def yaw_rad(heading_deg: float) -> float:
    """Anticlockwise from east, as REP-103 has it."""
    return float(np.radians(wrap_deg(90.0 - heading_deg)))


def heading_deg(yaw_rad: float) -> float:
    """The inverse of `yaw_rad`."""
    return float(90.0 - np.degrees(yaw_rad)) % 360


def vehicle_quaternion(
    heading_deg: float, pitch_deg: float = 0.0, roll_deg: float = 0.0
) -> tuple[float, float, float, float]:
    """(x, y, z, w) in ENU of a vehicle whose x is forward and whose y is left. Its nose lifts about -y."""
    halves = np.array([yaw_rad(heading_deg), -math.radians(pitch_deg), math.radians(roll_deg)]) / 2
    (cos_z, cos_y, cos_x), (sin_z, sin_y, sin_x) = np.cos(halves).tolist(), np.sin(halves).tolist()
    return (
        cos_z * cos_y * sin_x - sin_z * sin_y * cos_x,
        cos_z * sin_y * cos_x + sin_z * cos_y * sin_x,
        sin_z * cos_y * cos_x - cos_z * sin_y * sin_x,
        cos_z * cos_y * cos_x + sin_z * sin_y * sin_x,
    )


def level_from_camera(pitch_deg: float, roll_deg: float) -> Array:
    angles = np.radians([pitch_deg, roll_deg])
    (cos_pitch, cos_roll), (sin_pitch, sin_roll) = np.cos(angles), np.sin(angles)
    pitch = np.array([[1, 0, 0], [0, cos_pitch, -sin_pitch], [0, sin_pitch, cos_pitch]])
    roll = np.array([[cos_roll, -sin_roll, 0], [sin_roll, cos_roll, 0], [0, 0, 1]])
    return np.asarray(pitch @ roll)


def enu_from_camera(heading_deg: float, pitch_deg: float = 0.0, roll_deg: float = 0.0) -> Array:
    cos, sin = np.cos(yaw_rad(heading_deg)), np.sin(yaw_rad(heading_deg))
    enu_from_level = np.array([[sin, 0, cos], [-cos, 0, sin], [0, -1, 0]])
    return np.asarray(enu_from_level @ level_from_camera(pitch_deg, roll_deg))


def attitudes_deg(enu_from_cameras: Array) -> tuple[Array, Array, Array]:
    """Heading, pitch and roll: the inverse of `enu_from_camera`, for one rotation or many."""
    right, down, ahead = np.moveaxis(enu_from_cameras, (-1, -2), (0, 1))
    heading, pitch, roll = np.degrees(
        np.arctan2([ahead[0], ahead[2], -right[2]], [ahead[1], np.hypot(ahead[0], ahead[1]), -down[2]])
    )
    return heading % 360, pitch, roll


def enu_from_pose(pose: Array) -> Array:
    """Of a record of a map's poses."""
    return enu_from_camera(*(float(pose[name]) for name in ("heading_deg", "pitch_deg", "roll_deg")))
