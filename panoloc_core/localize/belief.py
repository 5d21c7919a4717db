"""One Gaussian belief about the vehicle's position and heading."""

import math
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.geodesy import offsets_enu_m, shifted
from panoloc_core.geometry.rotations import wrap_deg, yaw_rad

GATE = 14.2  # the squared Mahalanobis distance that holds 99.7% in three dimensions
_DRIFT = 0.06  # of the distance that odometry reports
_TURN_DRIFT = 0.05
_DRIFT_DEG_PER_M = 0.15
_TURN_RATE_DEG_S = 45.0
_FLOOR = np.array([0.1, 0.1, 0.3])  # keeps the covariance invertible


@dataclass(frozen=True)
class Belief:
    ecef_m: Array
    heading_deg: float
    covariance: Array  # of east and north in metres, and heading in degrees

    @classmethod
    def round(cls, ecef_m: Array, heading_deg: float, sigma_m: float, sigma_deg: float) -> "Belief":
        return cls(ecef_m, heading_deg % 360, np.diag(np.maximum([sigma_m, sigma_m, sigma_deg], _FLOOR) ** 2))

    @property
    def sigma_m(self) -> float:
        return math.sqrt(self.covariance[:2, :2].trace() / 2)

    @property
    def sigma_deg(self) -> float:
        return math.sqrt(self.covariance[2, 2])

    def driven(self, forward_m: float, left_m: float, turn_deg: float) -> "Belief":
        """By odometry. A turn to the left is positive."""
        step = complex(forward_m, left_m) * np.exp(1j * yaw_rad(self.heading_deg))
        slopes = np.eye(3)
        slopes[:2, 2] = np.radians([step.imag, -step.real])
        # Drift is mostly bias, so it must not average out over the many small steps of a fast camera.
        length_m = math.sqrt(abs(step) * max(abs(step), 10))
        noise = [*[_DRIFT * length_m] * 2, _DRIFT_DEG_PER_M * length_m + _TURN_DRIFT * abs(turn_deg)]
        return Belief(
            shifted(self.ecef_m, np.array([step.real, step.imag])),
            (self.heading_deg - turn_deg) % 360,
            slopes @ self.covariance @ slopes.T + np.diag(np.square(noise)),
        )

    def waited(self, seconds: float, max_speed_mps: float) -> "Belief":
        """Without odometry. The gate widens by what the speed allows, step by step as a steady drive does."""
        grown = np.sqrt(self.covariance.diagonal()) + abs(seconds) * np.array(
            [*[max_speed_mps / GATE**0.5] * 2, _TURN_RATE_DEG_S]
        )
        return replace(self, covariance=np.diag(grown**2))

    def _offset(self, other: "Belief") -> Array:
        # `below_m` is 0 nearby. It keeps the far side of the Earth from passing for here.
        east_m, north_m, below_m = offsets_enu_m(self.ecef_m, other.ecef_m)
        return np.array([east_m + below_m, north_m, wrap_deg(other.heading_deg - self.heading_deg)])

    def surprise(self, other: "Belief", slack_m: float, slack_deg: float) -> float:
        """The squared Mahalanobis distance."""
        offset, slack = self._offset(other), np.diag(np.square([slack_m, slack_m, slack_deg]))
        return float(offset @ np.linalg.solve(self.covariance + other.covariance + slack, offset))

    def updated(self, seen: "Belief", independent: bool) -> "Belief":
        """Kalman's update; for a repeated view, covariance intersection, which gains nothing from it."""
        ours, theirs = self.covariance, seen.covariance
        if not independent:
            share = theirs.trace() / (ours.trace() + theirs.trace())
            ours, theirs = ours / share, theirs / (1 - share)
        gain = ours @ np.linalg.inv(ours + theirs)
        step = gain @ self._offset(seen)
        return Belief(shifted(self.ecef_m, step), float(self.heading_deg + step[2]) % 360, ours - gain @ ours)
