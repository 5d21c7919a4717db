"""A pose in the map frame for every odometry message, such as a planner or a controller needs.

The last frame's tracked pose holds for the moment at which that frame was taken. Carried on from there by the
odometry, it is the *target*, so the camera's latency costs nothing. Each frame moves the target a little. The
pose that is given follows the odometry, and closes in on the target at a bounded rate, so it never jumps.
What is left between the two is added to its covariance.
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.measurements import share_within_reach
from panoloc_core.fix import Fix, Tracked
from panoloc_core.geometry.ellipses import sigma_of
from panoloc_core.geometry.rotations import wrap_rad, yaw_rad
from panoloc_core.inputs.moment import Moment
from panoloc_core.tracking.pose_filter import odometry_drift


@dataclass(frozen=True)
class ContinuousParams:
    settling_s: float = 0.5  # evens out the jitter of single frames; 3% of drift at 50 km/h then lags 0.2 m
    # The fastest correction: so much a second, and so much more for each metre driven. A controller steers
    # out a tenth of the way, about 6°, as it would a gentle curve.
    m_per_s: float = 0.5
    m_per_m: float = 0.1
    deg_per_s: float = 3.0
    deg_per_m: float = 0.5
    # A target farther off than this is no correction, but another place or street.
    farthest_m: float = 10.0
    farthest_deg: float = 30.0
    pause_s: float = 1.0  # the silence that comes before any jump; longer than Nav2 waits for a transform
    frameless_s: float = 10.0  # without frames, nothing watches the odometry for slips


PARAMS = ContinuousParams()

_Step = tuple[float, float, float]  # metres forward and to the left, and degrees turned to the left


@dataclass(frozen=True)
class MapPose:
    """The vehicle in the map frame."""

    x_m: float
    y_m: float
    yaw_rad: float  # anticlockwise from east
    covariance: Array  # (3, 3) of those three

    @classmethod
    def of(cls, tracked: Tracked) -> "MapPose":
        covariance = np.diag([0, 0, math.radians(tracked.heading_sigma_deg) ** 2])
        covariance[:2, :2] = tracked.covariance_m2
        return cls(tracked.x_m, tracked.y_m, yaw_rad(tracked.heading_deg), covariance)

    def driven(self, step: _Step) -> "MapPose":
        """With the drift that the tracker allows for. Doubt about the yaw becomes doubt across the way."""
        move_m = complex(*step[:2]) * cmath.exp(1j * self.yaw_rad)
        jacobian = np.array([[1, 0, -move_m.imag], [0, 1, move_m.real], [0, 0, 1]])
        drift_m, drift_deg = odometry_drift(step)
        drift = np.diag(np.square([drift_m, drift_m, math.radians(drift_deg)]))
        return MapPose(
            self.x_m + move_m.real,
            self.y_m + move_m.imag,
            wrap_rad(self.yaw_rad + math.radians(step[2])),
            jacobian @ self.covariance @ jacobian.T + drift,
        )

    def map_from_odom(self, odometry: tuple[float, float, float]) -> tuple[float, float, float]:
        """x, y and yaw of the transform that puts the odometry's x, y and yaw on this pose."""
        turn_rad = wrap_rad(self.yaw_rad - odometry[2])
        shift_m = complex(self.x_m, self.y_m) - complex(*odometry[:2]) * cmath.exp(1j * turn_rad)
        return shift_m.real, shift_m.imag, turn_rad


@dataclass(frozen=True)
class _Anchor:
    """The last frame that had a tracked pose."""

    moment: Moment
    pose: MapPose
    confidence: float


class ContinuousPose:
    """One thread may call `correct` and `forget` while another calls `at`."""

    def __init__(self, min_confidence: float = 0.9) -> None:
        self._min_confidence = min_confidence
        self.odometry_scale = 1.0  # what the odometry's steps and speeds are multiplied by
        self._anchor: _Anchor | None = None
        self._given: tuple[Moment, MapPose] | None = None
        self._has_stopped = False

    def correct(self, frame: Moment, fix: Fix) -> None:
        """With each frame's result, fix or not, and the moment at which the frame was taken."""
        anchor = self._anchor
        if anchor and frame.epoch == anchor.moment.epoch and frame.time_s < anchor.moment.time_s:
            return  # a slower camera's; the next frame's track holds what it saw
        if not (fix.tracked and fix.odometry_scale):
            self._anchor = None
        elif frame.odometry:
            self.odometry_scale = fix.odometry_scale
            self._anchor = _Anchor(frame, MapPose.of(fix.tracked), fix.tracked.confidence)

    def forget(self) -> None:
        """Stop until a frame has a tracked pose again, as after a hint."""
        self._anchor = None

    def at(self, now: Moment) -> MapPose | None:
        """For each odometry message in turn. None while the track is lost, and for an old stamp."""
        seconds = now.time_s - self._given[0].time_s if self._given else math.inf
        if -PARAMS.pause_s < seconds <= 0:
            return None
        if seconds < 0:  # the clock was set back
            self._anchor = self._given = None
        if self._has_stopped and seconds >= PARAMS.pause_s:
            self._given = None
        pose = self._target(now)
        if pose and self._given:
            pose = self._approach(pose, now, *self._given)
        self._has_stopped = pose is None
        if pose:
            self._given = now, pose
        return pose

    def _target(self, now: Moment) -> MapPose | None:
        if not (anchor := self._anchor) or abs(now.time_s - anchor.moment.time_s) > PARAMS.frameless_s:
            return None
        if not (step := self._step(anchor.moment, now)):
            return None
        target = anchor.pose.driven(step)
        # The frame's confidence falls by as much as the drift has taken out of its 25 m.
        before, after = (
            share_within_reach(sigma_of(one.covariance[:2, :2])) for one in (anchor.pose, target)
        )
        return target if anchor.confidence * after / before >= self._min_confidence else None

    def _approach(self, target: MapPose, now: Moment, then: Moment, given: MapPose) -> MapPose | None:
        """The pose that was given then, driven on and drawn toward the target. None if that takes a jump."""
        if not (step := self._step(then, now)):
            return None
        coasted = given.driven(step)
        lag_m = complex(coasted.x_m - target.x_m, coasted.y_m - target.y_m)
        lag_rad = wrap_rad(coasted.yaw_rad - target.yaw_rad)
        if abs(lag_m) > PARAMS.farthest_m or abs(lag_rad) > math.radians(PARAMS.farthest_deg):
            return None
        seconds, distance_m = now.time_s - then.time_s, math.hypot(*step[:2])
        most_m = PARAMS.m_per_s * seconds + PARAMS.m_per_m * distance_m
        most_rad = math.radians(PARAMS.deg_per_s * seconds + PARAMS.deg_per_m * distance_m)
        lag_m *= _share_left(abs(lag_m), most_m, seconds)
        lag_rad *= _share_left(abs(lag_rad), most_rad, seconds)
        lag = np.array([lag_m.real, lag_m.imag, lag_rad])
        return MapPose(
            target.x_m + lag_m.real,
            target.y_m + lag_m.imag,
            wrap_rad(target.yaw_rad + lag_rad),
            target.covariance + np.outer(lag, lag),
        )

    def _step(self, then: Moment, now: Moment) -> _Step | None:
        step = now.since(then)
        return step and (self.odometry_scale * step[0], self.odometry_scale * step[1], step[2])


def _share_left(lag: float, most: float, seconds: float) -> float:
    """Of a lag that dies away, but by no more than `most`."""
    return max(math.exp(-seconds / PARAMS.settling_s), 1 - most / max(lag, most))
