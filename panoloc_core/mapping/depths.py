"""The depth of each keypoint, from the neighbours that see it or else from the keypoints round it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from panoloc_core.arrays import Array
from panoloc_core.geometry.vectors import triangulate
from panoloc_core.mapping.aliasing import is_buried
from panoloc_core.mapping.pairs import SURE, Pair
from panoloc_core.maps.landmarks import MISS_RAD, NEAREST_M, RAY_SIGMA_RAD, inverse_depth_sigma

_LEAST_MATCHES, _LEAST_SHARE = 12, 0.15
_AROUND = 5
_WALL_RAD = 0.1  # keypoints farther apart than this say little of each other's depth
_UNKNOWN, _UNKNOWN_SIGMA = 0.08, 0.1  # in 1/m


@dataclass(frozen=True)
class Depths:
    """What one neighbour says of some keypoints."""

    neighbour: int
    keypoints: Array
    inverse: Array  # 1/m
    sigma: Array


def sight(pair: Pair, here: Array, there: Array, baseline_m: Array, repeating: bool = False) -> list[Depths]:
    """For a and for b, or none. With the poses known, the best match is sought along the epipolar line."""
    matches = pair.matches
    here, there = here[matches.ours], there[matches.theirs]
    inverse, slope, miss = triangulate(here, there, baseline_m)
    in_front = (inverse > -2 * RAY_SIGMA_RAD * slope) & (inverse < 1 / NEAREST_M)
    fits = np.flatnonzero((miss < MISS_RAD) & in_front)
    fits = fits[matches[fits].mutual()]
    sure = matches.mutual() & (matches.similarity > SURE)
    if sure[fits].sum() < max(_LEAST_MATCHES, _LEAST_SHARE * sure.sum()):  # no more than chance would give
        return []
    if is_buried(here[fits], baseline_m, inverse[fits], slope[fits], wary=repeating):
        return []

    def side(neighbour: int, keypoints: Array, inverse: Array, slope: Array) -> Depths:
        sigma = inverse_depth_sigma(inverse, slope)
        return Depths(neighbour, keypoints[fits], inverse.clip(0, 1).astype("f4"), sigma.astype("f4"))

    back = triangulate(there[fits], here[fits], -baseline_m)[:2]
    return [side(pair.b, matches.ours, inverse[fits], slope[fits]), side(pair.a, matches.theirs, *back)]


def fuse(rays: Array, sightings: list[Depths]) -> tuple[Array, Array]:
    """Each keypoint's inverse depth and its sigma."""
    inverse, weight = np.zeros((2, len(rays), max(len(sightings), 1)))
    for column, one in enumerate(sightings):
        inverse[one.keypoints, column], weight[one.keypoints, column] = one.inverse, one.sigma**-2.0
    # The sighting that most others agree with, averaged with those.
    variance = 1 / (weight + 1e-9)
    gaps = (inverse[:, :, None] - inverse[:, None]) ** 2 / (variance[:, :, None] + variance[:, None])
    agree = (gaps < 9) & (weight[:, :, None] > 0) & (weight[:, None] > 0)
    leader = (agree.sum(axis=2) + weight / (1 + weight.max(axis=1, keepdims=True))).argmax(axis=1)
    weight *= agree[np.arange(len(rays)), leader]
    fused, sigma = _with_prior((weight * inverse).sum(axis=1), weight.sum(axis=1))
    known = np.flatnonzero(sigma < 0.7 * _UNKNOWN_SIGMA)
    if len(known) <= _AROUND:
        return fused, sigma

    # Keypoints close together are mostly on one wall. That fills the gaps, and shows lone wrong matches.
    apart_rad, around = KDTree(rays[known]).query(rays, _AROUND + 1)
    own = (apart_rad[:, :1] == 0) + np.arange(_AROUND)
    apart_rad, around = (np.take_along_axis(one, own, axis=1) for one in (apart_rad, known[around]))
    usual = np.median(fused[around], axis=1)
    scatter = 1.5 * np.median(np.abs(fused[around] - usual[:, None]), axis=1)
    distant = _UNKNOWN_SIGMA * (apart_rad[:, :2].mean(axis=1) / _WALL_RAD) ** 1.5
    variance = scatter**2 + (0.05 * (usual + 0.03)) ** 2 + distant**2
    usual, spread = _with_prior(usual / variance, 1 / variance)
    lone = (weight > 0).sum(axis=1) < 2
    guess = lone & ((sigma > spread) | (np.abs(fused - usual) > 2.5 * spread))
    return np.where(guess, usual, fused), np.where(guess, spread, sigma)


def _with_prior(weighted: Array, weight: Array) -> tuple[Array, Array]:
    total = weight + _UNKNOWN_SIGMA**-2
    return (weighted + _UNKNOWN * _UNKNOWN_SIGMA**-2) / total, total**-0.5
