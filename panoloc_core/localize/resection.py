"""A camera's pose from rays that match landmarks.

A landmark is a ray from a panorama with an inverse depth and its sigma. Seen from elsewhere, it may lie
anywhere on a stretch of its epipolar line, and errors are measured against that stretch. So distant points,
and those whose depth is only guessed, count for what they are worth.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import poselib

from panoloc_core.arrays import Array
from panoloc_core.geometry.sphere import angles_deg
from panoloc_core.geometry.vectors import cross, dot, rotations_about

_RAY_SIGMA_RAD = np.radians(0.3)
_PRIOR = np.array([10.0, 10.0, 1.2, *np.radians([5, 5, 60])]) ** -2.0  # near the panorama, and level
_ROUNDS = ((8, 9), (6, 9), (4, 9), (3, 3), (2, 3), (1.5, 2), (1, 2), (1, 2))  # widening, and poses kept
_CHANCE = 140.0  # the density of wrong matches, for each steradian
_USUAL_SIMILARITY, _SIMILARITY_SLOPE = 0.8, 6.0
_SHARED_DEPTH_ERROR = 1000.0
_CELL_DEG = 10
_RANSAC = {"min_iterations": 100, "max_iterations": 300, "success_prob": 0.99}
_PINHOLE = {"model": "SIMPLE_PINHOLE", "width": 1, "height": 1, "params": [1.0, 0.0, 0.0]}

Pose = tuple[Array, Array]  # position, and enu_from_level


@dataclass(frozen=True)
class Ties:
    """A row for each match. All but `seen` is in one east-north-up frame."""

    keypoint: Array  # of the frame, in order; one may match in several panoramas
    seen: Array  # its ray, in the frame's level frame
    origin_m: Array
    ray: Array
    inverse: Array
    sigma: Array
    similarity: Array

    @cached_property
    def firsts(self) -> Array:
        """Each keypoint's first row."""
        return np.flatnonzero(np.diff(self.keypoint, prepend=-1))


@dataclass(frozen=True)
class Solution:
    position_m: Array
    enu_from_level: Array
    covariance: Array  # of the position and of a small rotation
    support: float  # how much of the view matches better than by chance
    inliers: int


def resect(ties: Ties, starts: list[Pose]) -> list[Solution]:
    """The best poses that are reached from RANSAC's and from `starts`, whose first is the panorama's."""
    positions_m, rotations = map(np.array, zip(*starts, *_ransac(ties), strict=True))
    sizes = np.diff(ties.firsts, append=len(ties.keypoint))
    cells = np.unique(
        np.dot(np.transpose(angles_deg(ties.seen[ties.firsts])) // _CELL_DEG, (100, 1)), return_inverse=True
    )[1]
    in_cell = np.eye(cells.max() + 1)[cells]
    for widening, kept in _ROUNDS:
        errors, slopes, odds = _errors(ties, positions_m, rotations, widening * _RAY_SIGMA_RAD)
        best_odds, down = np.maximum.reduceat(odds, ties.firsts, axis=1), rotations[:, :, 1]
        # Matches that lie close together are right or wrong together, so each cell's count saturates.
        support = np.log1p(np.log1p(best_odds) @ in_cell).sum(axis=1) * (down[:, 2] < -0.8)
        belief = odds / (1 + odds)
        # A keypoint that matches in several panoramas is still one measurement.
        weights = belief / np.maximum(np.add.reduceat(belief, ties.firsts, axis=1), 1).repeat(sizes, axis=1)
        weighted = (slopes * weights[..., None, None]).reshape(len(odds), -1, 6).swapaxes(1, 2)
        off = np.column_stack([positions_m - starts[0][0], down[:, 1], -down[:, 0], 0 * down[:, 0]])
        normal = weighted @ slopes.reshape(len(odds), -1, 6) + np.diag(_PRIOR)
        step = -np.linalg.solve(
            normal, weighted @ errors.reshape(len(odds), -1, 1) + (_PRIOR * off)[..., None]
        )[..., 0]
        positions_m, rotations = positions_m + step[:, :3], rotations_about(step[:, 3:]) @ rotations
        best = _distinct(positions_m, support - off**2 @ _PRIOR / 8)[:kept]
        positions_m, rotations = positions_m[best], rotations[best]
    return [
        Solution(
            position_m,
            rotation,
            np.linalg.inv(normal[one]),
            float(support[one]),
            int((best_odds[one] > 1).sum()),
        )
        for position_m, rotation, one in zip(positions_m, rotations, best, strict=True)
    ]


def _distinct(positions_m: Array, merit: Array) -> Array:
    """Best first, without those that have run into a better one."""
    order = np.argsort(-merit, kind="stable")
    close = np.linalg.norm(positions_m[order] - positions_m[order, None], axis=2) < 0.7
    return np.asarray(order[~np.tril(close, -1).any(axis=1)])


def _ransac(ties: Ties) -> list[Pose]:
    """Once with the landmarks whose depth is sure, and once, loosely, with all."""
    poses = []
    for rows, tolerance_rad in ((ties.sigma < 0.25 * ties.inverse, 0.025), (ties.sigma > 0, 0.05)):
        if rows.sum() > 4:
            points_m = ties.origin_m[rows] + ties.ray[rows] / ties.inverse[rows, None].clip(0.003)
            options = _RANSAC | {"max_reproj_error": tolerance_rad}
            pose, found = poselib.estimate_absolute_pose(
                ties.seen[rows, :2] / ties.seen[rows, 2:], points_m, _PINHOLE, options, {"max_iterations": 3}
            )
            if found["num_inliers"] > 3 and np.abs(pose.Rt).max() < 1e3:
                poses.append((pose.center(), pose.R.T))
    return poses


def _errors(ties: Ties, positions_m: Array, rotations: Array, sigma_rad: float) -> tuple[Array, Array, Array]:
    """For each pose and match: the error in sigmas, its slopes by the pose, and the odds that it is right."""
    back_m = ties.origin_m - positions_m[:, None]
    towards = ties.ray + ties.inverse[:, None] * back_m
    length = np.sqrt(dot(towards, towards)) + 1e-6
    towards /= length[..., None]
    # Two axes across the line of sight: along the epipolar line, and square to it.
    back_m[..., 2] += 1e-4  # at the panorama itself, any two will do
    along = back_m - dot(back_m, towards)[..., None] * towards
    reach = np.sqrt(dot(along, along)) + 1e-12
    along /= reach[..., None]
    stretch = 1 + (ties.sigma * reach / (length * sigma_rad)) ** 2
    axes = np.stack([along / np.sqrt(stretch)[..., None], cross(towards, along)], axis=2) / sigma_rad
    seen = ties.seen @ rotations.swapaxes(1, 2)
    errors = -dot(axes, seen[:, :, None])
    # A long stretch lowers the odds less than its density would. Otherwise poses snap onto the panoramas.
    odds = np.exp(_SIMILARITY_SLOPE * (ties.similarity - _USUAL_SIMILARITY)) * (dot(seen, towards) > 0)
    odds /= (1 + dot(errors, errors) / 4) ** 3 * stretch**0.075 * (2 * np.pi * sigma_rad**2 * _CHANCE)
    # Guessed depths err together, so many of them must not outvote a few that were measured.
    shared = (1 + _SHARED_DEPTH_ERROR * (1 - 1 / stretch) * (ties.sigma / (ties.inverse + 0.01)) ** 2) ** -0.5
    axes[:, :, 0] *= shared[..., None]
    errors[..., 0] *= shared
    slopes = np.concatenate(
        [-axes * (ties.inverse / length)[..., None, None], cross(axes, seen[:, :, None])], axis=3
    )
    return errors, slopes, odds
