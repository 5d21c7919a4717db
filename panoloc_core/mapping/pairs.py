"""Neighbouring panoramas, their matching keypoints, and how they stand to each other."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from panoloc_core.arrays import Array, unit
from panoloc_core.estimation.matching import Matches, likely_matches
from panoloc_core.geometry.geodesy import offsets_enu_m
from panoloc_core.geometry.relative_pose import upright_relative_poses
from panoloc_core.geometry.vectors import cross, dot, rotations_about, triangulate

_REACH_M = 28.0
_APART_M = 2.5
_NEIGHBOURS = 8
_LEAST, _SLACK = 0.5, 0.08
_SAMPLES = 60
SURE = 0.62  # the similarity from which a match is used to find a pose
_USED = 250
_ROUNDS = ((3, 6), (2, 6), (1, 4), (0.7, 3), (0.5, 2), (0.4, 1))  # tolerance in degrees, and poses kept
_LEAST_INLIERS = 25
_LEAST_SHARE = 0.3


@dataclass(frozen=True)
class Pair:
    a: int
    b: int
    matches: Matches  # all that are likely
    inliers: Matches  # those that agree on the pose below; none if too few do
    turn_deg: float  # b's heading less a's
    azimuth_deg: float  # where b lies in a
    inverse_depths: Array  # (2, inliers): from a if b were 1 m away, and their change for a radian of error

    def without_inliers(self) -> "Pair":
        return replace(self, inliers=self.inliers[np.arange(0)], inverse_depths=np.zeros((2, 0)))


def ends_of(pairs: list[Pair]) -> tuple[Array, Array]:
    """(K,) the first and the second panorama of each."""
    return np.array([pair.a for pair in pairs], int), np.array([pair.b for pair in pairs], int)


def adjacency(a: Array, b: Array, count: int) -> sparse.csr_matrix:
    """(count, count), with ones both ways between the ends of pairs."""
    return sparse.csr_matrix((np.ones(2 * len(a)), (np.append(a, b), np.append(b, a))), (count, count))


def neighbourhood_mean(values: Array, a: Array, b: Array, rounds: int) -> Array:
    """(P,) values, each averaged with those that it is paired with, so many times over."""
    graph = adjacency(a, b, len(values)) + sparse.identity(len(values))
    sizes = graph @ np.ones(len(values))
    for _ in range(rounds):
        values = graph @ values / sizes
    return values


def bearings_deg(start_ecef: Array, end_ecef: Array) -> Array:
    """(K,) compass bearings between (K, 3) points."""
    east_m, north_m, _ = offsets_enu_m(start_ecef, end_ecef).T
    return np.asarray(np.degrees(np.arctan2(east_m, north_m)))


def choose_pairs(ecef_m: Array) -> list[tuple[int, int]]:
    """Each panorama with its nearest neighbours that are apart from it and from each other."""
    tree, pairs = KDTree(ecef_m), set()
    for index, point in enumerate(ecef_m):
        others = tree.query(point, k=256, distance_upper_bound=_REACH_M)[1]
        others, last = others[others < len(ecef_m)], index
        for _ in range(_NEIGHBOURS):
            others = others[np.linalg.norm(ecef_m[others] - ecef_m[last], axis=1) >= _APART_M]
            if len(others):
                last = int(others[0])
                pairs.add((min(index, last), max(index, last)))
    return sorted(pairs)


def match_pair(a: int, b: int, rays_a: Array, rays_b: Array, similarity: Array) -> Pair:
    matches = likely_matches(similarity, _LEAST, _SLACK)
    mutual = matches[matches.mutual() & (matches.similarity > SURE)]
    mutual = mutual[np.argsort(-mutual.similarity)[:_USED]]
    here, there = rays_a[mutual.ours], rays_b[mutual.theirs]
    rotations, ways = _guesses(here, there, np.random.default_rng([a, b]))
    if not len(ways):
        return Pair(a, b, matches, mutual[np.arange(0)], 0.0, 0.0, np.zeros((2, 0)))
    for tolerance_deg, kept in _ROUNDS:
        fit = _fit(here, there @ rotations, ways, np.radians(tolerance_deg))
        best = np.argsort(-fit.sum(axis=1))[:kept]
        rotations, ways = _refine(here, there, rotations[best], ways[best], fit[best])
    inliers = np.flatnonzero(_fit(here, there @ rotations, ways, np.radians(tolerance_deg))[0] > 0.2)
    if len(inliers) < max(_LEAST_INLIERS, _LEAST_SHARE * len(here)):
        inliers = inliers[:0]
    turn_deg, azimuth_deg = (np.degrees(np.arctan2(v[0], v[2])) for v in (rotations[0, 2], ways[0]))
    inverse_depths = np.array(triangulate(here[inliers], there[inliers] @ rotations[0], ways[0])[:2])
    return Pair(a, b, matches, mutual[inliers], turn_deg, azimuth_deg, inverse_depths)


def _guesses(here: Array, there: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Rotations b_from_a and directions from a to b, for upright panoramas on ground that is not steep."""
    if len(here) < _LEAST_INLIERS:
        return np.zeros((0, 3, 3)), np.zeros((0, 3))
    pools = np.linspace(_LEAST_INLIERS, len(here), _SAMPLES).astype(int)  # the best matches first
    chosen = random.integers(pools[:, None], size=(_SAMPLES, 3))
    b_from_a, ways = upright_relative_poses(here[chosen].astype(float), there[chosen].astype(float))
    level = np.abs(ways[:, 1]) < 0.35
    return b_from_a[level], ways[level]


def _fit(here: Array, there: Array, ways: Array, tolerance_rad: float) -> Array:
    """For each pose and match, from 0 to 1."""
    inverse, slope, miss = triangulate(here, there, ways[:, None])
    return np.asarray((1 + (miss**2 + (np.minimum(inverse, 0) / slope) ** 2) / tolerance_rad**2) ** -2)


def _refine(here: Array, there: Array, rotations: Array, ways: Array, weights: Array) -> tuple[Array, Array]:
    """One Gauss-Newton step toward both rays and the way lying in one plane. It frees the tilt."""
    there, ways = there @ rotations, ways[:, None]
    normals, by_way = cross(ways, here), cross(here, there)
    errors = dot(normals, there)
    slopes = np.concatenate([cross(there, normals), by_way - errors[..., None] * ways], axis=2)
    weighted = (slopes * (weights / (dot(normals, normals) + 0.05))[..., None]).swapaxes(1, 2)
    step = -np.linalg.solve(weighted @ slopes + 1e-3 * np.eye(6), weighted @ errors[..., None])[..., 0]
    return rotations @ rotations_about(-step[:, :3]), unit(ways[:, 0] + step[:, 3:])
