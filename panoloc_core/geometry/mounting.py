"""Where a camera sits on the vehicle. The vehicle's frame is x forward, y left, z up, and taken as level."""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.rotations import enu_from_camera


@dataclass(frozen=True)
class Placement:
    """The part of a mounting that does not change the picture; pitch and roll belong to the Camera."""

    forward_m: float = 0.0
    left_m: float = 0.0
    up_m: float = 0.0
    yaw_deg: float = 0.0  # of the optical axis: 90 looks left

    def offsets_enu_m(self, vehicle_headings_deg: Array) -> Array:
        """(..., 2): the camera's position east and north of the vehicle's origin, for each heading."""
        offsets = complex(self.forward_m, self.left_m) * np.exp(1j * np.radians(90 - vehicle_headings_deg))
        return np.stack([offsets.real, offsets.imag], axis=-1)

    def enu_from_vehicle(self, enu_from_level: Array) -> Array:
        """The attitude of a camera that looks straight ahead, from that of this camera's level frame."""
        return np.asarray(enu_from_level @ enu_from_camera(-self.yaw_deg).T @ enu_from_camera(0))

    def rise_m(self, enu_from_vehicle: Array) -> float:
        """The camera's height above the origin of a vehicle with that attitude."""
        return float(enu_from_vehicle[2] @ (-self.left_m, -self.up_m, self.forward_m))


def split_mounting(base_from_optical: Array) -> tuple[Placement, float, float]:
    """A 4x4 transform as a placement, pitch and roll. Rounded, or noise would defeat the warp's cache."""
    right, down, ahead, position = base_from_optical[:3].T
    angles = np.arctan2([ahead[1], ahead[2], -right[2]], [ahead[0], np.hypot(*ahead[:2]), -down[2]])
    yaw_deg, pitch_deg, roll_deg = np.degrees(angles).round(2).tolist()
    forward_m, left_m, up_m = position.round(3).tolist()
    return Placement(forward_m, left_m, up_m, yaw_deg), pitch_deg, roll_deg
