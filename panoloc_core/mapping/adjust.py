"""Refining the panoramas' poses against each other: bundle adjustment, with the recorded poses as priors.

Each panorama keeps its own east, north and up, so a map may be of any size. A point is a keypoint of one
panorama with an inverse depth; those seen from two neighbours carry the scale along a street.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from panoloc_core.arrays import Array
from panoloc_core.geometry.geodesy import offsets_enu_m
from panoloc_core.geometry.rotations import attitudes_deg, enu_from_camera, wrap_deg
from panoloc_core.geometry.vectors import cross_matrices, dot, rotations_about, triangulate, turned
from panoloc_core.mapping.pairs import Pair
from panoloc_core.progress import track

_POINTS = 80  # a panorama
_RAY_SIGMA_RAD = np.radians(0.5)
_TOLERANCES_DEG = (8, 8, 4, 2, 1, 0.6, 0.4, 0.3, 0.3, 0.3, 0.2, 0.2, 0.2, 0.2)
_TILT_SIGMA_RAD = np.radians(3)
_HEADING_SIGMA_DEG = 10.0
_HEIGHT_SIGMA_M = 30.0
_FIRST_GNSS_SIGMA_M = 2.0
LEAST_GNSS_SIGMA_M = 0.3
_HELD = 1e12
_CHUNK = 100_000


@dataclass
class Poses:
    ecef_m: Array  # as recorded
    shifts_m: Array  # east, north and up from there
    enu_from_panorama: Array
    gnss_sigma_m: float = _FIRST_GNSS_SIGMA_M  # how well the recorded positions fit each other

    def baselines_m(self, a: Array, b: Array) -> Array:
        return np.asarray(offsets_enu_m(self.ecef_m[a], self.ecef_m[b]) + self.shifts_m[b] - self.shifts_m[a])


@dataclass(frozen=True)
class _Sightings:
    points: Array  # numbered from 0, in order
    anchors: Array
    others: Array
    here: Array  # rays, each in its own panorama's frame
    there: Array


def adjust(
    ecef_m: Array,
    headings_deg: Array,
    pairs: list[Pair],
    rays_of: Callable[[int], Array],
    held: Mapping[int, tuple[float, Array]],
    recorded_sigmas_m: Array | float = np.nan,
) -> Poses:
    """A heading may be NaN if its panorama is in a pair that has inliers.

    Those that are `held` stay where they are, with this height and this enu_from_panorama.
    `recorded_sigmas_m` (P,) are the accuracies that the positions came with, and NaN where unknown.
    """
    pairs = [pair for pair in pairs if len(pair.inliers.ours)]
    first_deg = _agreed_headings(ecef_m, headings_deg, pairs) if pairs else headings_deg
    poses = Poses(ecef_m, np.zeros_like(ecef_m), np.array([enu_from_camera(one) for one in first_deg]))
    for one, (up_m, rotation) in held.items():
        poses.shifts_m[one, 2], poses.enu_from_panorama[one] = up_m, rotation
    if not pairs:
        return poses
    free = ~np.isin(np.arange(len(ecef_m)), list(held))
    if held:  # the others start level with the nearest of them
        poses.shifts_m[:, 2] = poses.shifts_m[~free, 2][KDTree(ecef_m[~free]).query(ecef_m)[1]]
    start_m = poses.shifts_m.copy()
    chunks = list(_sightings(pairs, rays_of))
    depths = [_first_depths(poses, chunk) for chunk in chunks]
    linked = np.setdiff1d([(pair.a, pair.b) for pair in pairs], list(held)).astype(int)
    claimed_m = np.maximum(np.broadcast_to(recorded_sigmas_m, len(ecef_m)), LEAST_GNSS_SIGMA_M)
    sigmas_m = np.fmax(claimed_m, _FIRST_GNSS_SIGMA_M)  # until it is seen whether they are as good as claimed
    for tolerance_deg in track(_TOLERANCES_DEG, "Refining poses", len(_TOLERANCES_DEG)):
        weights, errors = _priors(poses, start_m, sigmas_m, headings_deg, free)
        normal, gradient, backs = sparse.diags(weights), weights * errors, list[Callable[[Array], Array]]()
        for chunk, inverse in zip(chunks, depths, strict=True):
            part, pull, back = _reduced(poses, chunk, inverse, np.radians(tolerance_deg))
            normal, gradient, backs = normal + part, gradient + pull, [*backs, back]
        step = -spsolve(normal.tocsc(), gradient, permc_spec="MMD_AT_PLUS_A")
        depths = [inverse + back(step) for inverse, back in zip(depths, backs, strict=True)]
        moves_m, turns_rad = step.reshape(-1, 2, 3).swapaxes(0, 1)
        poses.shifts_m += moves_m
        poses.enu_from_panorama = rotations_about(turns_rad) @ poses.enu_from_panorama
        if tolerance_deg <= 2:
            moved_m = np.linalg.norm(poses.shifts_m[linked, :2], axis=1)
            poses.gnss_sigma_m = max(float(np.median(moved_m)), LEAST_GNSS_SIGMA_M)
            sigmas_m[linked] = _prior_sigmas_m(moved_m, claimed_m[linked])
    return poses


def _prior_sigmas_m(moved_m: Array, claimed_m: Array) -> Array:
    """Recorded accuracies, widened if the positions move more than they claim. The others get their fit."""
    sigmas_m, known = claimed_m.copy(), np.isfinite(claimed_m)
    if known.any():
        sigmas_m[known] *= max(np.median(moved_m[known] / claimed_m[known]), 1)
    if not known.all():
        sigmas_m[~known] = max(np.median(moved_m[~known]), LEAST_GNSS_SIGMA_M)
    return sigmas_m


def _agreed_headings(ecef_m: Array, recorded_deg: Array, pairs: list[Pair]) -> Array:
    """A start from the pairs' turns alone, which also mends a heading that is far off."""
    a, b = np.array([(pair.a, pair.b) for pair in pairs]).T
    turns_deg, azimuths_deg, counts = np.array(
        [(p.turn_deg, p.azimuth_deg, len(p.inliers.ours)) for p in pairs]
    ).T
    east_m, north_m, _ = offsets_enu_m(ecef_m[a], ecef_m[b]).T
    facing_deg = np.degrees(np.arctan2(east_m, north_m)) - azimuths_deg  # a's heading, if the positions hold
    trust = np.minimum(counts / 60, 1) ** 2
    given, recorded_deg = np.isfinite(recorded_deg), np.nan_to_num(recorded_deg)
    votes = 0.9 * given * np.exp(1j * np.radians(recorded_deg))
    np.add.at(votes, a, trust * np.exp(1j * np.radians(facing_deg)))
    np.add.at(votes, b, trust * np.exp(1j * np.radians(facing_deg + turns_deg)))
    headings_deg, every = np.degrees(np.angle(votes)), sparse.identity(len(ecef_m), format="csr")
    rows = sparse.vstack([every[b] - every[a], every[a], every]).tocsr()
    wanted_deg = np.concatenate([turns_deg, facing_deg, recorded_deg])
    strength = np.concatenate([trust / 2**2, trust / 30**2, given * _HEADING_SIGMA_DEG**-2])
    for scale_deg in (60, 30, 15, 10):
        errors = wrap_deg(rows @ headings_deg - wanted_deg)
        weighted = rows.T @ sparse.diags(strength / (1 + (errors / scale_deg) ** 2))
        headings_deg = headings_deg - spsolve((weighted @ rows).tocsc(), weighted @ errors)
    return np.asarray(headings_deg)


def _sightings(pairs: list[Pair], rays_of: Callable[[int], Array]) -> Iterator[_Sightings]:
    """Each panorama's keypoints that the most neighbours see, in chunks that bound the memory."""
    seen: dict[int, list[tuple[int, Array, Array]]] = {}
    for pair in pairs:
        seen.setdefault(pair.a, []).append((pair.b, pair.inliers.ours, pair.inliers.theirs))
        seen.setdefault(pair.b, []).append((pair.a, pair.inliers.theirs, pair.inliers.ours))
    parts: list[tuple[Array, ...]] = []
    for anchor, views in sorted(seen.items()):
        counts = np.bincount(np.concatenate([ours for _, ours, _ in views]))
        merit, rays = counts + np.random.default_rng(anchor).random(len(counts)), rays_of(anchor)
        best = np.concatenate([ours[np.argsort(-merit[ours])[: _POINTS // 4]] for _, ours, _ in views])
        chosen = np.union1d(best, np.argsort(-merit)[:_POINTS])
        for other, ours, theirs in views:
            kept = np.isin(ours, chosen)
            same = np.ones(kept.sum(), int)
            parts.append(
                (
                    anchor * 2**16 + ours[kept].astype(int),
                    anchor * same,
                    other * same,
                    rays[ours[kept]],
                    rays_of(other)[theirs[kept]],
                )
            )
        if sum(len(part[0]) for part in parts) > _CHUNK or anchor == max(seen):
            points, *rest = map(np.concatenate, zip(*parts, strict=True))
            yield _Sightings(np.unique(points, return_inverse=True)[1], *rest)
            parts = []


def _world_rays(poses: Poses, seen: _Sightings) -> tuple[Array, Array, Array]:
    turn = poses.enu_from_panorama
    here, there = turned(turn[seen.anchors], seen.here), turned(turn[seen.others], seen.there)
    return here, there, poses.baselines_m(seen.anchors, seen.others)


def _first_depths(poses: Poses, seen: _Sightings) -> Array:
    inverse, slope, _ = triangulate(*_world_rays(poses, seen))
    weights = slope**-2
    return np.asarray(
        np.bincount(seen.points, weights * inverse.clip(0.005, 0.3)) / np.bincount(seen.points, weights)
    )


def _priors(
    poses: Poses, start_m: Array, sigmas_m: Array, recorded_deg: Array, free: Array
) -> tuple[Array, Array]:
    """The weight and the error of each unknown. A recorded value that is far off loses its pull."""
    down = poses.enu_from_panorama[:, :, 1]
    yaw_rad = -np.radians(wrap_deg(attitudes_deg(poses.enu_from_panorama)[0] - recorded_deg))
    errors = np.column_stack([poses.shifts_m - start_m, down[:, 1], -down[:, 0], yaw_rad])
    others = _HEIGHT_SIGMA_M, _TILT_SIGMA_RAD, _TILT_SIGMA_RAD, np.radians(_HEADING_SIGMA_DEG)
    sigmas = np.column_stack([sigmas_m, sigmas_m, np.tile(others, (len(sigmas_m), 1))])
    squares = (errors / sigmas) ** 2
    squares[:, :2], squares[:, 2] = squares[:, :2].sum(axis=1, keepdims=True), 0
    weights = np.where(free[:, None], np.nan_to_num(1 / (sigmas**2 * (1 + squares / 9)), nan=1e-3), _HELD)
    return weights.ravel(), (np.nan_to_num(errors) * free[:, None]).ravel()


def _reduced(
    poses: Poses, seen: _Sightings, inverse: Array, tolerance_rad: float
) -> tuple[sparse.spmatrix, Array, Callable[[Array], Array]]:
    """Gauss-Newton's equations with the depths eliminated, and the depths' step for a step of the poses."""
    here, there, baselines_m = _world_rays(poses, seen)
    nearness = inverse[seen.points, None]
    towards = here - nearness * baselines_m
    length = np.linalg.norm(towards, axis=1, keepdims=True) + 1e-6
    towards /= length
    errors, across = towards - there, (np.eye(3) - towards[:, :, None] * towards[:, None]) / length[..., None]
    weights = 1 / (max(_RAY_SIGMA_RAD, tolerance_rad) * np.sqrt(1 + dot(errors, errors) / tolerance_rad**2))
    move = across * nearness[..., None]
    blocks = np.concatenate([move, -across @ cross_matrices(here), -move, cross_matrices(there)], axis=2)
    columns = (6 * np.column_stack([seen.anchors, seen.others])[..., None] + np.arange(6)).reshape(-1, 12)
    rows = np.arange(errors.size + 1)
    by_pose = sparse.csr_matrix(
        ((blocks * weights[:, None, None]).ravel(), columns.repeat(3, axis=0).ravel(), 12 * rows),
        (errors.size, 6 * len(poses.ecef_m)),
    )
    by_depth = sparse.csr_matrix(
        ((-turned(across, baselines_m) * weights[:, None]).ravel(), seen.points.repeat(3), rows)
    )
    errors = (errors * weights[:, None]).ravel()
    # A point cannot be behind its panorama, or within arm's reach.
    excess = inverse - inverse.clip(0, 0.7)
    stiffness = np.where(excess, 1e4, 10.0)
    slack = 1 / (np.asarray(by_depth.power(2).sum(axis=0)).ravel() + stiffness)
    pull, coupling = by_depth.T @ errors + stiffness * excess, (by_pose.T @ by_depth).tocsr()
    normal = by_pose.T @ by_pose - coupling @ sparse.diags(slack) @ coupling.T
    return (
        normal,
        by_pose.T @ errors - coupling @ (slack * pull),
        lambda step: -slack * (pull + coupling.T @ step),
    )
