"""Reading a belief: the tracked pose, the frame's measurement that it backs, and the places."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.areas import SearchArea
from panoloc_core.estimation.measurements import share_within_reach, sigma_to_cover
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M
from panoloc_core.geometry.ellipses import shape_of
from panoloc_core.geometry.geodesy import distance_m, pose_offsets
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.tracking import pose_filter
from panoloc_core.tracking.place_filter import FILTER, NO_MEASUREMENT, Belief
from panoloc_core.tracking.pose_filter import Gaussians

_NEGLIGIBLE = 1e-4  # a probability
_SAME_WAY_DEG = 90.0  # hypotheses of one place that face farther apart are rivals
# A frame in which the vehicle's place is less likely to have been seen than this has no pose of its own.
_LEAST_SEEN = 0.5
_COVERED_M = 50.0  # farther rivals lower the confidence, and leave the sigma alone
_PANORAMAS_COMPARED = 12  # round a hypothesis, to find its place
_PLACED = 8  # hypotheses, best first
# Offsets of one sigma that stand for a round Gaussian.
_SIGMA_POINTS = np.array([(0, 0), (1.6, 0), (-1.6, 0), (0, 1.6), (0, -1.6)])


@dataclass(frozen=True)
class TrackedPose:
    """Its sigmas are against the map, whose own error they leave out."""

    ecef_m: Array
    heading_deg: float
    sigma_m: float
    sigma_deg: float
    probability: float  # that the vehicle is on the map, and within 25 m of it
    shape: Array  # (2, 2) of its ellipse, as far as the filter knows it


@dataclass(frozen=True)
class Posterior:
    """The belief at a frame's moment, with that frame."""

    belief: Belief
    took: Array  # (K,) the frame's measurement that each hypothesis took
    coverage: Callable[[Array], Array]

    @cached_property
    def _likely(self) -> Belief:
        """The hypotheses on the map that matter, best first."""
        order = np.argsort(-self.belief.weights, kind="stable")
        order = order[self.belief.weights[order] > _NEGLIGIBLE]
        from_map_m = self.coverage(self.belief.poses.ecef_m[order])
        # Past the end of the survey, a hypothesis that the frame raised without a measurement only borrowed.
        raised_unseen = self.belief.supported[order] & (self.took[order] == NO_MEASUREMENT)
        borrowed = raised_unseen & (from_map_m > FILTER.beyond_survey_m)
        return self.belief[order[np.isfinite(from_map_m) & ~borrowed]]

    def shares(self, count: int) -> Array:
        """(count,): the probability that each of the frame's measurements is the right one."""
        seen = self.took != NO_MEASUREMENT
        return np.bincount(self.took[seen], self.belief.weights[seen], count)

    def confidence(self, point_m: Array) -> float:
        """That a measurement at this point is within 25 m of the vehicle."""
        near = self.belief.weights * (distance_m(self.belief.poses.ecef_m, point_m) <= RIGHT_WITHIN_M)
        seen = self.took != NO_MEASUREMENT
        if near[seen].sum() < _LEAST_SEEN * near.sum():
            return float(near[seen].sum())
        unseen = np.flatnonzero(~seen & (near > _NEGLIGIBLE))
        unseen = unseen[self.coverage(self.belief.poses.ecef_m[unseen]) <= FILTER.beyond_survey_m]
        return float(near[seen].sum() + near[unseen] @ _share_near(self.belief.poses[unseen], point_m))

    def least_sigma_m(self, point_m: Array) -> float:
        """Of a measurement at this point, to cover the hypotheses that `confidence` counts for it."""
        apart_m = distance_m(self.belief.poses.ecef_m, point_m)
        return sigma_to_cover(apart_m, self.belief.weights * (apart_m <= RIGHT_WITHIN_M))

    def tracked(self, allowed: SearchArea | None = None) -> TrackedPose | None:
        """The mean of the hypotheses round the likeliest one, with a sigma that covers them all.

        None if there is no hypothesis on the map, or if that one is not `allowed`.
        """
        likely = self._likely
        if not len(likely.weights) or (allowed and not allowed.holds(likely.poses.ecef_m[0])):
            return None
        poses = likely.poses
        offsets = pose_offsets(poses.ecef_m[0], poses.heading_deg[0], poses.ecef_m, poses.heading_deg)
        together = (np.hypot(*offsets.T[:2]) <= RIGHT_WITHIN_M) & (np.abs(offsets[:, 2]) <= _SAME_WAY_DEG)
        weights = likely.weights * together
        offsets = np.hstack([offsets, poses.rates - poses.rates[0]])
        mean = pose_filter.merge(poses, np.zeros(1, int), weights[None] / weights.sum(), offsets[None])
        probability = float(weights @ _share_near(poses, mean.ecef_m[0]))
        apart_m = distance_m(poses.ecef_m, mean.ecef_m[0])
        sigma_m = max(
            float(mean.sigma_m[0]), sigma_to_cover(apart_m, likely.weights * (apart_m < _COVERED_M))
        )
        sigma_deg = float(mean.sigma_deg[0])
        shape = shape_of(mean.covariance[0, :2, :2])
        return TrackedPose(mean.ecef_m[0], float(mean.heading_deg[0]), sigma_m, sigma_deg, probability, shape)

    def off_map(self) -> float:
        """The probability of that, with the hypotheses that have left the map."""
        weights = self.belief.weights
        return self.belief.off_map + float(weights[weights > _NEGLIGIBLE].sum() - self._likely.weights.sum())

    def nearest_panoramas(self, database: PanoramaDatabase, map_sigma_m: float) -> dict[int, float]:
        """The probability that each of some panoramas is the one nearest the vehicle."""
        likely, found = self._likely, dict[int, float]()
        for ecef_m, sigma_m, weight in zip(
            likely.poses.ecef_m[:_PLACED], likely.poses.sigma_m, likely.weights, strict=False
        ):
            nearby = database.nearness.within(ecef_m, 2 * RIGHT_WITHIN_M)[:_PANORAMAS_COMPARED]
            offsets_m = pose_offsets(ecef_m, 0, database.ecef_m[nearby], np.zeros(len(nearby)))[:, :2]
            points_m = math.hypot(sigma_m, map_sigma_m) * _SIGMA_POINTS
            for panorama in nearby[distance_m(points_m[:, None], offsets_m).argmin(axis=1)].tolist():
                found[panorama] = found.get(panorama, 0) + weight / len(_SIGMA_POINTS)
        return found


def _share_near(poses: Gaussians, point_m: Array) -> Array:
    """(K,) about how much of each Gaussian lies within 25 m of a point."""
    margins = (RIGHT_WITHIN_M - distance_m(poses.ecef_m, point_m)) / poses.sigma_m
    normal_cdf = 0.5 + 0.5 * np.tanh(0.8 * margins + 0.036 * margins**3)
    return np.asarray(np.minimum(normal_cdf, share_within_reach(poses.sigma_m)))
