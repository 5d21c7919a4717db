"""Perspective-n-point: a camera's pose from rays that match landmarks.

A landmark is a ray from a panorama with an inverse depth and its sigma. Seen from elsewhere, it may lie
anywhere on a stretch of its epipolar line, and residuals are measured against that stretch. So distant
points, and those whose depth is only guessed, count for what they are worth.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.ransac import Pose, ransac_pose
from panoloc_core.geometry.sphere import angles_deg
from panoloc_core.geometry.vectors import cross, dot, rotations_about

RAY_SIGMA_RAD = np.radians(0.3)
POSE_PRIOR = np.array([10.0, 10.0, 1.2, *np.radians([5, 5, 60])]) ** -2.0  # near the panorama, and level
_ROUNDS = ((8, 9), (6, 9), (4, 9), (3, 3), (2, 3), (1.5, 2), (1, 2), (1, 2))  # widening, and poses kept
_CHANCE = 140.0  # the density of wrong matches, for each steradian
_USUAL_SIMILARITY, _SIMILARITY_SLOPE = 0.8, 6.0
_SHARED_DEPTH_ERROR = 1000.0
_STRETCH_POWER = 0.075
_CELL_DEG = 10
_FARTHEST_M = 333.0  # a landmark without parallax is put here


@dataclass(frozen=True)
class Correspondences:
    """A row for each match of a keypoint with a landmark. All but `bearing` is in one east-north-up frame."""

    keypoint: Array  # (N,) of the frame, in order; one may match in several panoramas
    bearing: Array  # (N, 3) its ray, in the frame's level frame
    origin_m: Array  # (N, 3) the landmark's panorama
    ray: Array  # (N, 3) from there to the landmark
    inverse_depth: Array  # (N,) in 1/m
    sigma: Array  # (N,) of the inverse depth
    similarity: Array  # (N,) of the descriptors

    def __getitem__(self, rows: Array) -> "Correspondences":
        return Correspondences(*(getattr(self, column.name)[rows] for column in fields(self)))

    @cached_property
    def firsts(self) -> Array:
        """Each keypoint's first row."""
        return np.flatnonzero(np.diff(self.keypoint, prepend=-1))

    @cached_property
    def in_cell(self) -> Array:
        """(keypoints, cells): ones that say in which cell of the view each keypoint lies."""
        cell_ids = np.dot(np.transpose(angles_deg(self.bearing[self.firsts])) // _CELL_DEG, (100, 1))
        cells = np.unique(cell_ids, return_inverse=True)[1]
        return np.asarray(np.eye(cells.max() + 1)[cells])


@dataclass(frozen=True)
class Solution:
    position_m: Array
    enu_from_level: Array
    covariance: Array  # (6, 6) of the position and of a small rotation
    support: float  # how much of the view matches better than by chance
    inliers: int
    inlier_share: float  # of the keypoints that have a match
    width_deg: float  # the standard deviation of the inliers' azimuths


@dataclass(frozen=True)
class Linearized:
    """The problem at P poses, for N matches."""

    residuals: Array  # (P, N, 2) in sigmas
    jacobian: Array  # (P, N, 2, 6) by position and rotation
    weights: Array  # (P, N)
    support: Array  # (P,)
    inliers: Array  # (P, keypoints) flags


def solve_pnp(matches: Correspondences, starts: list[Pose]) -> list[Solution]:
    """The best poses that are reached from RANSAC's and from `starts`, whose first is the panorama's.

    All are refined together by reweighted Gauss-Newton steps, under a tolerance that narrows each round.
    """
    positions_m, rotations = map(np.array, zip(*starts, *_ransac(matches, starts[0][0][2]), strict=True))
    for widening, kept in _ROUNDS:
        at = linearize(matches, positions_m, rotations, widening * RAY_SIGMA_RAD)
        off_prior = pose_prior_residuals(positions_m - starts[0][0], rotations)
        JTJ, JTr = normal_equations(at.residuals, at.jacobian, at.weights)
        JTJ += np.diag(POSE_PRIOR)
        step = -np.linalg.solve(JTJ, (JTr + POSE_PRIOR * off_prior)[..., None])[..., 0]
        positions_m, rotations = positions_m + step[:, :3], rotations_about(step[:, 3:]) @ rotations
        best = _distinct(positions_m, at.support - off_prior**2 @ POSE_PRIOR / 8)[:kept]
        positions_m, rotations = positions_m[best], rotations[best]
    azimuths_deg = angles_deg(matches.bearing[matches.firsts])[0]
    return [
        Solution(
            position_m,
            rotation,
            np.linalg.inv(JTJ[row]),
            float(at.support[row]),
            int(at.inliers[row].sum()),
            float(at.inliers[row].mean()),
            float(azimuths_deg[at.inliers[row]].std()) if at.inliers[row].any() else 0.0,
        )
        for position_m, rotation, row in zip(positions_m, rotations, best, strict=True)
    ]


def linearize(matches: Correspondences, positions_m: Array, rotations: Array, sigma_rad: float) -> Linearized:
    """At (P, 3) positions and (P, 3, 3) rotations. Each match weighs as the chance that it is right."""
    residuals, jacobian, odds = _residuals(matches, positions_m, rotations, sigma_rad)
    best_odds, upright = np.maximum.reduceat(odds, matches.firsts, axis=1), rotations[:, 2, 1] < -0.8
    # Matches that lie close together are right or wrong together, so each cell's count saturates.
    support = np.log1p(np.log1p(best_odds) @ matches.in_cell).sum(axis=1) * upright
    inlier_chance = odds / (1 + odds)
    # A keypoint that matches in several panoramas is still one measurement.
    shared_by = np.maximum(np.add.reduceat(inlier_chance, matches.firsts, axis=1), 1)
    weights = inlier_chance / shared_by.repeat(np.diff(matches.firsts, append=odds.shape[1]), axis=1)
    return Linearized(residuals, jacobian, weights, support, best_odds > 1)


def normal_equations(residuals: Array, jacobian: Array, weights: Array) -> tuple[Array, Array]:
    """JTJ (P, K, K) and JTr (P, K) from residuals (P, N, 2), a Jacobian (P, N, 2, K), weights (P, N)."""
    shape = len(weights), -1, jacobian.shape[-1]
    weighted_JT = (jacobian * weights[..., None, None]).reshape(shape).swapaxes(1, 2)
    return weighted_JT @ jacobian.reshape(shape), (weighted_JT @ residuals.reshape(len(weights), -1, 1))[
        ..., 0
    ]


def pose_prior_residuals(from_panorama_m: Array, rotations: Array) -> Array:
    """(P, 6): how far each pose is from the panorama's position, and from level."""
    down = rotations[:, :, 1]
    return np.column_stack([from_panorama_m, down[:, 1], -down[:, 0], 0 * down[:, 0]])


def _distinct(positions_m: Array, merit: Array) -> Array:
    """Best first, without those that have run into a better one."""
    order = np.argsort(-merit, kind="stable")
    close = np.linalg.norm(positions_m[order] - positions_m[order, None], axis=2) < 0.7
    return np.asarray(order[~np.tril(close, -1).any(axis=1)])


def _ransac(matches: Correspondences, height_m: float) -> list[Pose]:
    """Once with the landmarks whose depth is sure, and once, loosely, with all."""
    matches = matches[np.argsort(-matches.similarity, kind="stable")]
    points_m = matches.origin_m + matches.ray / matches.inverse_depth[:, None].clip(1 / _FARTHEST_M)
    poses = [
        ransac_pose(matches.bearing[rows], points_m[rows], height_m, tolerance_rad)
        for rows, tolerance_rad in (
            (matches.sigma < 0.25 * matches.inverse_depth, 0.025),
            (matches.sigma > 0, 0.05),
        )
        if rows.sum() > 4
    ]
    return [pose for pose in poses if pose]


def _residuals(
    matches: Correspondences, positions_m: Array, rotations: Array, sigma_rad: float
) -> tuple[Array, Array, Array]:
    """For P poses and N matches: residuals (P, N, 2) in sigmas, their Jacobian (P, N, 2, 6) by position and
    rotation, and the odds (P, N) that each match is right."""
    back_m = matches.origin_m - positions_m[:, None]
    towards = matches.ray + matches.inverse_depth[:, None] * back_m
    length = np.sqrt(dot(towards, towards)) + 1e-6
    towards /= length[..., None]
    # Two axes across the line of sight: along the epipolar line, and square to it.
    back_m[..., 2] += 1e-4  # at the panorama itself, any two will do
    along = back_m - dot(back_m, towards)[..., None] * towards
    reach = np.sqrt(dot(along, along)) + 1e-12
    along /= reach[..., None]
    stretch = 1 + (matches.sigma * reach / (length * sigma_rad)) ** 2
    axes = np.stack([along / np.sqrt(stretch)[..., None], cross(towards, along)], axis=2) / sigma_rad
    bearings = matches.bearing @ rotations.swapaxes(1, 2)
    residuals = -dot(axes, bearings[:, :, None])
    # A long stretch lowers the odds less than its density would. Otherwise poses snap onto the panoramas.
    odds = np.exp(_SIMILARITY_SLOPE * (matches.similarity - _USUAL_SIMILARITY)) * (dot(bearings, towards) > 0)
    odds /= (
        (1 + dot(residuals, residuals) / 4) ** 3
        * stretch**_STRETCH_POWER
        * (2 * np.pi * sigma_rad**2 * _CHANCE)
    )
    # Guessed depths err together, so many of them must not outvote a few that were measured.
    vagueness = (matches.sigma / (matches.inverse_depth + 0.01)) ** 2
    shared = (1 + _SHARED_DEPTH_ERROR * (1 - 1 / stretch) * vagueness) ** -0.5
    axes[:, :, 0] *= shared[..., None]
    residuals[..., 0] *= shared
    by_position = -axes * (matches.inverse_depth / length)[..., None, None]
    return residuals, np.concatenate([by_position, cross(axes, bearings[:, :, None])], axis=3), odds
