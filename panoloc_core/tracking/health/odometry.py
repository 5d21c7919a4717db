"""Checking the odometry and a camera's mounting against the steps that the camera's own poses make.

Steps are complex numbers: metres forward, plus i times metres to the left. A step that the camera saw, in
its own frame, is the odometry's times `scale * exp(-i * yaw)`, where `yaw` is the mounting's.
"""

import cmath
import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.hypotheses import Hypothesis
from panoloc_core.geometry.geodesy import distance_m, offsets_enu_m
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import wrap_deg, yaw_rad
from panoloc_core.inputs.moment import Moment


@dataclass(frozen=True)
class OdometryParams:
    least_inliers: int = 12  # of a pose that takes part, and its confidence from its frame alone
    least_confidence: float = 0.6
    poses: int = 8  # the last ones, each this far from the one before
    spacing_m: float = 4.0
    # Steps between two of them that are compared. Shorter ones drown in the poses' errors, and over longer
    # ones the odometry drifts.
    shortest_m: float = 8.0
    longest_m: float = 80.0
    slack_m: float = 2.5  # two steps agree within this, plus this share of their length
    slack_share: float = 0.1
    slack_deg: float = 20.0  # and two turns within this
    least_steps: int = 3  # that bear a set-up out, or show how it turns: those among three poses
    # A fault needs this many steps against the set-up, whichever one pose is left out: at first, and once
    # the set-up has been borne out, as a few houses of a terrace may fit a wrong scale.
    steps_against: tuple[int, int] = (1, 6)
    # Those must fit the new ratio within this share of the slack. With all of it, one pose that is a house
    # off and one short step between right ones agree on a scale of 1.4.
    against_slack: float = 0.7
    verifying_share: float = 0.75  # of them, that bear a set-up out; short steps fit one that is a third off
    panned_deg: float = 1.0
    doubted_s: float = 20.0  # after first steps that disagree, unless later ones settle it
    stuck_m: float = 0.1  # by the odometry, while the camera's poses went from place to place to place
    least_share: float = 0.5  # of all the steps, that must agree on it


PARAMS = OdometryParams()


@dataclass(frozen=True)
class Steps:
    """(N,) each, between pairs of poses."""

    seen: Array
    measured: Array  # by the odometry
    seen_turn_deg: Array  # to the left
    measured_turn_deg: Array
    ends: Array  # (N, 2) the poses' numbers

    @classmethod
    def among(cls, poses: list[tuple[Hypothesis, Moment]], placement: Placement) -> "Steps":
        """From each pose to those after it, where their distance suits a comparison."""
        rows, lever_m = [], complex(placement.forward_m, placement.left_m)
        for number, (first, then) in enumerate(poses):
            for later, (last, now) in enumerate(poses[number + 1 : number + PARAMS.poses], number + 1):
                east_m, north_m, _ = offsets_enu_m(first.ecef_m, last.ecef_m)
                seen = complex(east_m, north_m) * cmath.exp(-1j * yaw_rad(first.heading_deg))
                if (step := now.since(then)) and PARAMS.shortest_m <= abs(seen) <= PARAMS.longest_m:
                    swing_m = lever_m * (cmath.exp(1j * math.radians(step[2])) - 1)
                    turn_deg = wrap_deg(first.heading_deg - last.heading_deg)
                    rows.append((seen, complex(*step[:2]) + swing_m, turn_deg, step[2], number, later))
        columns = np.reshape(rows, (-1, 6)).T
        return cls(columns[0], columns[1], columns[2].real, columns[3].real, columns[4:].T.real.astype(int))

    def agree(self, ratios: Array | complex, share_of_slack: float = 1.0) -> Array:
        """(..., N) flags for the steps that fit each of the (...) ratios of seen to measured."""
        misses_m = np.abs(self.seen - np.multiply.outer(ratios, self.measured))
        slack_m = PARAMS.slack_m + PARAMS.slack_share * np.abs(self.seen)
        return np.asarray(misses_m < share_of_slack * slack_m)

    def consensus(self) -> tuple[complex, Array]:
        """The ratio that most steps fit, refined on those, and their flags."""
        moved = np.abs(self.measured) > 1e-3 * np.abs(self.seen)
        if not moved.any():
            return 0, moved
        flags = self.agree(self.seen[moved] / self.measured[moved])
        best = flags[flags.sum(axis=1).argmax()]
        ratio = np.vdot(self.measured[best], self.seen[best]) / np.vdot(
            self.measured[best], self.measured[best]
        )
        return complex(ratio), self.agree(ratio)

    def count_without_a_pose(self, flags: Array) -> int:
        """Of the flagged steps, the fewest that are left when one pose is taken to be wrong."""
        return int(flags.sum() - np.bincount(self.ends[flags].ravel()).max(initial=0))

    def turns_fit(self, sign: int) -> Array:
        """(N,) flags for the corners that the odometry, times that sign, turned as the camera did."""
        misses_deg = np.abs(wrap_deg(self.seen_turn_deg - sign * self.measured_turn_deg))
        is_corner = np.abs(np.abs(self.seen_turn_deg) - 90) < 90 - 2 * PARAMS.slack_deg
        return np.asarray(is_corner & (misses_deg < PARAMS.slack_deg))


def takes_part(pose: Hypothesis, confidence: float, last: Hypothesis | None) -> bool:
    """Whether a frame's best pose is sure enough, and far enough from the last one that did."""
    is_sure = pose.inliers >= PARAMS.least_inliers and confidence >= PARAMS.least_confidence
    return is_sure and not (last and distance_m(last.ecef_m, pose.ecef_m) < PARAMS.spacing_m)


def split_ratio(ratio: complex, forward_m: float, stated_yaw_deg: float) -> tuple[float, float]:
    """The odometry's scale, which is negative if it is reversed, and the mounting's yaw in degrees.

    Reversed odometry and a mounting that is 180° off give the same ratio. Vehicles mostly drive forward, so
    the sign of `forward_m`, the odometry's sum over the whole drive, tells which it is.
    """
    yaw_deg = -math.degrees(cmath.phase(ratio))
    if forward_m < 0 and abs(wrap_deg(yaw_deg - stated_yaw_deg)) > 90:
        return -abs(ratio), wrap_deg(yaw_deg + 180)
    return abs(ratio), yaw_deg


def _is_stuck(first: Hypothesis, then: Moment, last: Hypothesis, now: Moment) -> bool:
    step = now.since(then)
    has_moved = distance_m(first.ecef_m, last.ecef_m) >= PARAMS.shortest_m
    return bool(step and has_moved and math.hypot(*step[:2]) < PARAMS.stuck_m)


class OdometryWatch:
    """Of one camera."""

    def __init__(self) -> None:
        self.stated = Placement()
        self._forward_m = 0.0
        self.scale = 1.0  # what the odometry's steps are to be multiplied by
        self.yaw_deg: float | None = None  # of the mounting, where the stated one is wrong
        self.turns_wrong_way = False
        self.is_stuck = False
        self.doubted_until_s = -math.inf  # no steps have borne it out yet, and the last ones speak against it
        self.is_verified = False
        self._poses: deque[tuple[Hypothesis, Moment]] = deque(maxlen=PARAMS.poses)

    @property
    def yaw_in_use_deg(self) -> float:
        return self.stated.yaw_deg if self.yaw_deg is None else self.yaw_deg

    def restate(self, stated: Placement) -> None:
        """The mounting that the next frame comes with. A camera that was panned is checked anew."""
        if abs(wrap_deg(stated.yaw_deg - self.stated.yaw_deg)) > PARAMS.panned_deg:
            self.stated, self.yaw_deg = stated, None
            self._poses.clear()
        self.stated = replace(stated, yaw_deg=self.stated.yaw_deg)

    def add(self, pose: Hypothesis, confidence: float, now: Moment) -> None:
        stated = self.stated
        if self._poses and now.time_s < self._poses[-1][1].time_s:
            self._poses.clear()
            self.doubted_until_s = -math.inf
        if not (now.odometry and takes_part(pose, confidence, self._poses[-1][0] if self._poses else None)):
            return
        if self._poses and (step := now.since(self._poses[-1][1])):
            self._forward_m += float(np.clip(step[0], -PARAMS.longest_m, PARAMS.longest_m))
        self._poses.append((pose, now))
        self.is_stuck = len(self._poses) > 2 and _is_stuck(*self._poses[-3], pose, now)
        steps = Steps.among([*self._poses], stated)
        if (right := steps.turns_fit(1).sum()) + (wrong := steps.turns_fit(-1).sum()) >= PARAMS.least_steps:
            self.turns_wrong_way = bool(wrong > 2 * right)

        for_it = steps.agree(self.scale * cmath.exp(-1j * math.radians(self.yaw_in_use_deg)))
        ratio, agree = steps.consensus()
        most_agree = agree.sum() >= max(PARAMS.least_steps, PARAMS.least_share * len(agree))
        against = steps.count_without_a_pose(steps.agree(ratio, PARAMS.against_slack) & ~for_it)
        outvoted = against >= max(PARAMS.steps_against[self.is_verified], (for_it & ~agree).sum() + 1)
        refines = (self.scale != 1 or self.yaw_deg is not None) and (agree & for_it).sum() > agree.sum() / 2
        if adopts := most_agree and (outvoted or refines):
            self._adopt(*split_ratio(ratio, self._forward_m, stated.yaw_deg), stated)
        self.is_verified |= bool(
            for_it.sum() >= PARAMS.least_steps and for_it.mean() > PARAMS.verifying_share
        )
        is_doubted = len(agree) > 0 and not (self.is_verified or adopts or for_it.any())
        self.doubted_until_s = now.time_s + PARAMS.doubted_s if is_doubted else -math.inf

    def _adopt(self, scale: float, yaw_deg: float, stated: Placement) -> None:
        """Whichever of the two is within the slack of a step stays as stated."""
        self.scale = 1.0 if abs(scale - 1) < PARAMS.slack_share else scale
        is_as_stated = abs(math.radians(wrap_deg(yaw_deg - stated.yaw_deg))) < PARAMS.slack_share
        self.yaw_deg = None if is_as_stated else yaw_deg
