"""What the estimator gives, and all that the tracker sees of a frame."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M

ON_MAP_PRIOR = 0.8  # one frame in five is taken to be off the map
CIRCLE_95_SIGMAS = 2.448  # the radius that holds 95% of a round Gaussian
_UNCOVERED = 0.003  # of a pose's probability. With 0.001, tracked sigmas grew by a tenth and gained nothing
_RIVAL_AT_SIGMAS = 3.0  # the 99.9% circle is at 3.7, which leaves room for the rival's own error


@dataclass(frozen=True)
class HeightAndTilt:
    """Of a camera whose pose was solved."""

    up_m: float  # on the scale of the panoramas' `up_m`
    up_sigma_m: float
    enu_from_level: Array  # the attitude of the frame that its stated pitch and roll would make level
    tilt_sigma_deg: float


@dataclass(frozen=True)
class PoseMeasurement:
    """A pose of the vehicle from one frame. Its sigmas leave out the map's own error."""

    ecef_m: Array
    heading_deg: float
    camera_heading_deg: float
    sigma_m: float
    sigma_deg: float
    candidate: int  # the one that speaks most for it
    inliers: int
    shape: Array  # (2, 2) of its ellipse, as far as its frame tells
    height_and_tilt: HeightAndTilt | None


@dataclass(frozen=True)
class Likelihood:
    """How much likelier a frame is at each pose of the vehicle than off the map.

    That is `miss_ratio`, plus a Gaussian density times `ratios` for each of M measurements.
    """

    ecef_m: Array  # (M, 3)
    heading_deg: Array  # (M,)
    covariance: Array  # (M, 3, 3) of east and north in metres, and heading in degrees
    ratios: Array  # (M,) in m² times degrees
    miss_ratio: float  # on the map, far from every measurement
    map_volume: float  # of all the poses on the map, in m² times degrees
    confidence: float = 0.0  # in the frame's best measurement, from this frame alone

    @classmethod
    def blind(cls, map_volume: float) -> "Likelihood":
        """Of a frame that says nothing."""
        return cls(np.zeros((0, 3)), np.zeros(0), np.zeros((0, 3, 3)), np.zeros(0), 1.0, map_volume)

    @property
    def sigma_m(self) -> Array:
        return np.asarray(np.sqrt((self.covariance[:, 0, 0] + self.covariance[:, 1, 1]) / 2))

    @cached_property
    def peaks(self) -> Array:
        """(M,) the height of each measurement's term."""
        return np.asarray(self.ratios / np.sqrt((2 * math.pi) ** 3 * np.linalg.det(self.covariance)))


def sigma_to_cover(apart_m: Array, weights: Array) -> float:
    """The least sigma of a pose whose 99.9% circle holds its rivals, at (K,) distances, with (K,) weights.

    A standard deviation alone would hide a rival that has one percent of the probability.
    """
    farthest_first = np.argsort(-apart_m)
    counted = weights[farthest_first].cumsum() > _UNCOVERED * weights.sum()
    return float(apart_m[farthest_first][counted].max(initial=0) / _RIVAL_AT_SIGMAS)


def share_within_reach(sigma_m: Array | float) -> Array:
    """Of a round Gaussian, the part that is within 25 m of its middle."""
    return np.asarray(-np.expm1(-(RIGHT_WITHIN_M**2) / (2 * np.square(sigma_m) + 1e-9)))
