"""Covariances of a position: (2, 2) in m², east then north.

A *shape* is a covariance that has been scaled to a mean variance of 1. Times sigma², it is an ellipse with
that sigma, whose area is at most the circle's.
"""

import math

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.fix import Covariance

ROUND = np.eye(2)
_NOTHING_M2 = 1e-9


def sigma_of(covariance: Array) -> float:
    """Along one axis: the root of the mean of the two variances."""
    return math.sqrt(np.trace(covariance) / 2)


def shape_of(covariance: Array) -> Array:
    """Round, where the covariance is next to nothing."""
    padded = covariance + _NOTHING_M2 * ROUND
    return np.asarray(padded / sigma_of(padded) ** 2)


def scatter(offsets_m: Array, weights: Array) -> Array:
    """The sum of the outer products of (N, 2) offsets, each times its weight."""
    return np.asarray((offsets_m.T * weights) @ offsets_m)


def mahalanobis(offset_m: Array, covariance: Array | Covariance) -> float:
    """The length of a (2,) offset, in sigmas."""
    return math.sqrt(offset_m @ np.linalg.solve(np.asarray(covariance), offset_m))


def as_tuples(covariance: Array | Covariance) -> Covariance:
    """Exactly symmetric, and fit to be compared and hashed."""
    (east, cross), (_, north) = np.asarray(covariance, float).tolist()
    return (east, cross), (cross, north)
