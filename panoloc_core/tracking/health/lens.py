"""Gathering the frames' measurements of a lens, until it is known to be as stated or known to be wrong."""

import math
from collections import deque
from dataclasses import astuple, dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.hypotheses import Hypothesis
from panoloc_core.estimation.lens import NO_LENS_ERROR, LensError, LensMeasurement
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.rotations import wrap_deg


@dataclass(frozen=True)
class LensWatchParams:
    least_inliers: int = 15  # with fewer, a pose fits any lens
    least_confidence: float = 0.3  # low, as a wrong lens lowers it; and a look-alike has the right shape too
    new_place_m: float = 2.0  # a vehicle that stands sees the same landmarks, with the same errors
    new_place_deg: float = 20.0
    window: int = 15  # measurements
    settled_from: int = 5
    least_sigma: float = 0.03  # of one measurement's `log_focal`: the error of the map's scale round it
    # A lens is wrong if its `log_focal` is over this, and over three sigmas. Less moves a pose under 1.5 m.
    wrong: float = 0.07
    witnesses: int = 4  # measurements that must each say so; one sharp one may rest on a distorted map
    # One frame alone shows a wrong lens by a `log_focal` over this and over so many of its sigmas, which
    # gains this many times the inliers. Facing a flat wall, any lens fits, and sigma is large.
    clearly_wrong: float = 0.12
    clearly_sigmas: float = 2.0
    more_inliers: float = 1.2
    checked_every: int = 8  # frames, once it is settled as stated; a check costs about a tenth of a frame
    unsettled_sigmas: float = 2.0  # until then, the pose that a frame's own lens gives is within this many


PARAMS = LensWatchParams()


def robust_mean(values: Array, sigmas: Array) -> tuple[float, float]:
    """The weighted median of (N,) values, and its sigma by their own sigmas or their scatter."""
    order = np.argsort(values)
    weights = sigmas[order] ** -2.0
    median = float(np.interp(weights.sum() / 2, weights.cumsum() - weights / 2, values[order]))
    scatter = 1.48 * float(np.median(np.abs(values - median)))  # the standard deviation, were they Gaussian
    return median, 1.25 * max(scatter / math.sqrt(len(values)), weights.sum() ** -0.5)


class LensWatch:
    def __init__(self) -> None:
        self.error = NO_LENS_ERROR  # what the estimator is to correct
        self.is_settled = False
        self._measured: deque[LensMeasurement] = deque(maxlen=PARAMS.window)
        self._last_pose: Hypothesis | None = None
        self._skipped = 0

    @property
    def is_wrong(self) -> bool:
        return self.error != NO_LENS_ERROR

    def wants(self, pose: Hypothesis, confidence: float) -> bool:
        """Whether to measure the lens on a frame whose best pose this is."""
        if pose.inliers < PARAMS.least_inliers or confidence < PARAMS.least_confidence:
            return False
        self._skipped += 1
        return self.is_wrong or not self.is_settled or self._skipped >= PARAMS.checked_every

    def fits_far_better(self, measured: LensMeasurement, pose: Hypothesis) -> bool:
        """Than the lens in use, with which that pose was solved."""
        least = max(PARAMS.clearly_wrong, PARAMS.clearly_sigmas * measured.sigmas[0])
        differs = abs(measured.error.log_focal - self.error.log_focal) > least
        return differs and measured.inliers > PARAMS.more_inliers * pose.inliers

    def add(self, measured: LensMeasurement, pose: Hypothesis) -> None:
        self._skipped = 0
        if self.is_settled and self.fits_far_better(measured, pose):  # it was zoomed, or is another camera
            self.is_settled = False
            self._measured.clear()
        if self._last_pose and is_same_place(self._last_pose, pose):
            return
        self._last_pose = pose
        self._measured.append(measured)
        values = np.array([astuple(earlier.error) for earlier in self._measured])
        sigmas = np.hypot([earlier.sigmas for earlier in self._measured], PARAMS.least_sigma)
        (log_focal, sigma), (radial, _) = map(robust_mean, values.T, sigmas.T)

        witnesses = (values[:, 0] * np.sign(log_focal) > PARAMS.wrong).sum()
        if witnesses >= PARAMS.witnesses and abs(log_focal) > max(PARAMS.wrong, 3 * sigma):
            has_moved = abs(log_focal - self.error.log_focal) > PARAMS.wrong
            self.error = LensError(log_focal, radial)
            if has_moved:  # those that started from a poor guess fell short of the truth
                self._measured.clear()
        elif len(values) >= PARAMS.settled_from and abs(log_focal) < PARAMS.wrong:
            self.error = NO_LENS_ERROR
        agrees = abs(log_focal - self.error.log_focal) < PARAMS.wrong and sigma < PARAMS.wrong / 2
        self.is_settled = agrees and len(self._measured) >= PARAMS.settled_from


def is_same_place(a: Hypothesis, b: Hypothesis) -> bool:
    turned_deg = abs(wrap_deg(a.heading_deg - b.heading_deg))
    return bool(distance_m(a.ecef_m, b.ecef_m) < PARAMS.new_place_m and turned_deg < PARAMS.new_place_deg)
