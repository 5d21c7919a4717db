"""A Kalman filter for the vehicle's pose, run on many hypotheses at once.

The state is east and north in metres and the heading in degrees, then the rates of those three. Each mean
is kept as an Earth-centred point, and its covariance in the east-north frame at that point.
"""

from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.geodesy import pose_offsets, shifted

POSE, RATES = slice(0, 3), slice(3, 6)


@dataclass(frozen=True)
class MotionParams:
    """Standard deviations of what the vehicle does between frames."""

    odometry_drift: float = 0.06  # of the distance that odometry reports; wheel odometry has 1% to 3%
    turn_drift: float = 0.05  # of the angle that it reports
    drift_deg_per_m: float = 0.15
    bias_length_m: float = 10.0  # drift is a bias over this far, or a fast camera's steps would hide it
    speed_change_mps: float = 2.0  # in one second, without odometry: ordinary braking
    turn_rate_change_deg_s: float = 6.0  # likewise; a sharp corner counts as unexpected
    # The rates of a vehicle that has just been found, and of one that did what was not expected. Speeds are
    # shares of `max_speed_mps`.
    found_speed: float = 0.2
    found_turn_rate_deg_s: float = 9.0
    unexpected_speed: float = 0.4
    unexpected_turn_rate_deg_s: float = 25.0
    uneven_step: float = 1.0  # of the distance that the last speed gives, where frames were dropped


MOTION = MotionParams()


@dataclass(frozen=True)
class Gaussians:
    """K poses with their rates."""

    ecef_m: Array  # (K, 3)
    heading_deg: Array  # (K,)
    rates: Array  # (K, 3) east and north in m/s, and clockwise in °/s
    covariance: Array  # (K, 6, 6)

    @classmethod
    def at(
        cls, ecef_m: Array, heading_deg: Array, covariance: Array, rate_sigmas: tuple[float, float]
    ) -> "Gaussians":
        """Poses with (K, 3, 3) covariances, whose rates are zero give or take this many m/s and °/s."""
        full = np.zeros((len(ecef_m), 6, 6))
        full[:, POSE, POSE], full[:, RATES, RATES] = covariance, np.diag(np.square(rate_sigmas)[[0, 0, 1]])
        return cls(ecef_m, heading_deg, np.zeros((len(ecef_m), 3)), full)

    @classmethod
    def joined(cls, *parts: "Gaussians") -> "Gaussians":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: Array) -> "Gaussians":
        return Gaussians(*(array[rows] for array in vars(self).values()))

    def __len__(self) -> int:
        return len(self.ecef_m)

    @property
    def sigma_m(self) -> Array:
        """(K,) along one horizontal axis."""
        return np.asarray(np.sqrt((self.covariance[:, 0, 0] + self.covariance[:, 1, 1]) / 2))

    @property
    def sigma_deg(self) -> Array:
        return np.asarray(np.sqrt(self.covariance[:, 2, 2]))

    @property
    def speed_mps(self) -> Array:
        return np.asarray(np.linalg.norm(self.rates[:, :2], axis=1))

    def moved(self, steps: Array, covariance: Array) -> "Gaussians":
        """With (K, 6) steps added to the means."""
        heading_deg = (self.heading_deg + steps[:, 2]) % 360
        return Gaussians(shifted(self.ecef_m, steps), heading_deg, self.rates + steps[:, RATES], covariance)


def found_at(ecef_m: Array, heading_deg: Array, covariance: Array, max_speed_mps: float) -> Gaussians:
    rate_sigmas = MOTION.found_speed * max_speed_mps, MOTION.found_turn_rate_deg_s
    return Gaussians.at(ecef_m, heading_deg, covariance, rate_sigmas)


def odometry_drift(step: tuple[float, float, float]) -> tuple[float, float]:
    """The sigmas of a step's end, in metres and degrees. `step` is as for `predict_by_odometry`."""
    forward_m, left_m, turn_deg = step
    distance_m = np.hypot(forward_m, left_m)
    drifting_m = np.sqrt(distance_m * max(distance_m, MOTION.bias_length_m))
    noise_m = MOTION.odometry_drift * drifting_m
    return noise_m, MOTION.drift_deg_per_m * drifting_m + MOTION.turn_drift * abs(turn_deg)


def predict_by_odometry(poses: Gaussians, step: tuple[float, float, float], seconds: float) -> Gaussians:
    """`step` is metres forward and to the left, and degrees turned to the left."""
    forward_m, left_m, turn_deg = step
    east_north_m = complex(forward_m, left_m) * np.exp(1j * np.radians(90 - poses.heading_deg))
    moves = np.column_stack([east_north_m.real, east_north_m.imag, np.full(len(poses), -turn_deg)])
    jacobian = np.zeros((len(poses), 6, 6))
    jacobian[:, POSE, POSE] = np.eye(3)
    jacobian[:, 0, 2], jacobian[:, 1, 2] = np.radians([east_north_m.imag, -east_north_m.real])

    noise_m, noise_deg = odometry_drift(step)
    # The rates are the odometry's own. They matter only if it falls silent.
    rate_noise = (MOTION.speed_change_mps, MOTION.speed_change_mps, MOTION.turn_rate_change_deg_s)
    noise = np.diag(np.square([noise_m, noise_m, noise_deg, *rate_noise]))
    covariance = jacobian @ poses.covariance @ jacobian.swapaxes(1, 2) + noise
    rates = moves / seconds if seconds > 0 else poses.rates
    return poses.moved(np.hstack([moves, rates - poses.rates]), covariance)


def predict_by_velocity(poses: Gaussians, seconds: float, standing: Array) -> Gaussians:
    """At constant rates, with white noise for acceleration. Those flagged `standing` stop at once."""
    jacobian = np.eye(6) + seconds * np.eye(6, k=3)
    densities = np.square([MOTION.speed_change_mps, MOTION.speed_change_mps, MOTION.turn_rate_change_deg_s])
    in_time = abs(seconds) * np.array([[seconds**2 / 3, seconds / 2], [seconds / 2, 1]])
    covariance = jacobian @ poses.covariance @ jacobian.T + (
        in_time[:, None, :, None] * np.diag(densities)[:, None]
    ).reshape(6, 6)
    steps = np.hstack([seconds * poses.rates, np.zeros_like(poses.rates)])
    covariance[standing] = poses.covariance[standing]
    steps[standing] = np.hstack([np.zeros_like(poses.rates), -poses.rates])[standing]
    return poses.moved(steps, covariance)


def predict_along_course(poses: Gaussians, seconds: float) -> Gaussians:
    """The way that each was going, but by a distance that its speed only hints at."""
    moved = predict_by_velocity(poses, seconds, np.zeros(len(poses), bool))
    doubt = MOTION.uneven_step * np.hstack([seconds * poses.rates, poses.rates / 2])
    doubt[:, 2::3] = 0
    return replace(moved, covariance=moved.covariance + doubt[:, :, None] * doubt[:, None])


def predict_by_speed_limit(poses: Gaussians, seconds: float, max_speed_mps: float) -> Gaussians:
    """When neither the odometry nor the last rates are to be believed."""
    rate_sigmas = MOTION.unexpected_speed * max_speed_mps, MOTION.unexpected_turn_rate_deg_s
    restarted = Gaussians.at(poses.ecef_m, poses.heading_deg, poses.covariance[:, POSE, POSE], rate_sigmas)
    return predict_by_velocity(restarted, seconds, np.zeros(len(poses), bool))


def densities(poses: Gaussians, innovations: Array, noise: Array) -> Array:
    """(K,) of each pose's (K, 3) innovation under a measurement's (K, 3, 3) noise, per m² and degree."""
    covariance = poses.covariance[:, POSE, POSE] + noise
    mahalanobis2 = (innovations[:, None] @ np.linalg.solve(covariance, innovations[..., None]))[:, 0, 0]
    return np.asarray(np.exp(-mahalanobis2 / 2) / np.sqrt((2 * np.pi) ** 3 * np.linalg.det(covariance)))


def update(poses: Gaussians, innovations: Array, noise: Array, weights: Array) -> Gaussians:
    """Kalman's update, in which each measurement counts for `weights` (K,) of an independent one."""
    cross = poses.covariance[:, :, POSE] * weights[:, None, None]
    gain = cross @ np.linalg.inv(cross[:, POSE] + noise)
    return poses.moved(
        (gain @ innovations[..., None])[..., 0], poses.covariance - gain @ poses.covariance[:, POSE]
    )


def state_offsets(poses: Gaussians) -> Array:
    """(K, K, 6): from each mean to each other."""
    of_poses = pose_offsets(
        poses.ecef_m[:, None], poses.heading_deg[:, None], poses.ecef_m, poses.heading_deg
    )
    return np.concatenate([of_poses, poses.rates - poses.rates[:, None]], axis=2)


def merge(poses: Gaussians, leaders: Array, shares: Array, offsets: Array) -> Gaussians:
    """One Gaussian for each of L groups, with its mean and covariance.

    `shares` (L, K) are the members' parts of each group. `offsets` (L, K, 6) lead from its leader to them.
    """
    steps = (shares[:, None] @ offsets)[:, 0]
    scatter = offsets - steps[:, None]
    covariance = (
        np.tensordot(shares, poses.covariance, 1) + (scatter * shares[..., None]).swapaxes(1, 2) @ scatter
    )
    return poses[leaders].moved(steps, covariance)
