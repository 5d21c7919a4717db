"""Headings that are missing or stuck, worked out from the pictures.

Seen from two neighbouring panoramas, the scene flows away from the direction of travel. That shows where each
image points against the line between them, and their positions give the line's compass bearing. Nothing is
assumed about how the camera was mounted.
"""

import logging
from collections import Counter
from collections.abc import Callable
from itertools import groupby
from pathlib import PurePosixPath

import numpy as np
from scipy.spatial import KDTree

from panoloc_core.arrays import Array
from panoloc_core.geometry import grid
from panoloc_core.geometry.geodesy import bearing_deg, to_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.geometry.sphere import rays
from panoloc_core.inputs.panoramas import Panorama
from panoloc_core.progress import track_parallel

log = logging.getLogger(__name__)

BASELINE_M = (4.0, 25.0)  # nearer, position noise decides the bearing; farther, too little matches
_STUCK_RUN = 5
_NEIGHBOURS = 3
_ROUNDS = 3
_TOLERANCE_RAD = np.radians(4)
_MAX_PARALLAX_RAD = 1.0
_MIN_LEAD = 15.0  # in good matches, over the best heading that is more than 30° away
_CONFIRMED_WITHIN_DEG = 7.5
_STEPS_DEG = np.arange(grid.COLUMNS) * grid.TOKEN_DEG


def doubtful_headings(panoramas: list[Panorama], trusted: bool = False) -> Array:
    """Flags for headings that are absent, 0, repeated in a row, or shared by much of a camera's folder."""
    if trusted:
        return np.array([p.heading_deg is None for p in panoramas])
    groups = [(PurePosixPath(p.name).parent, p.camera_model) for p in panoramas]
    headings = [p.heading_deg for p in panoramas]
    doubtful = np.array([not heading for heading in headings])
    for keys in (groups, [None] * len(panoramas)):
        sizes, repeats = Counter(keys), Counter(zip(keys, headings, strict=True))
        for index, (key, heading) in enumerate(zip(keys, headings, strict=True)):
            same = repeats[key, heading]
            doubtful[index] |= same > max(1, sizes[key] / 2) or same > max(10, sizes[key] / 5)
    runs = [len(list(run)) for _, run in groupby(headings)]
    return np.asarray(doubtful | (np.repeat(runs, runs) >= _STUCK_RUN))


def resolve_headings(
    poses: Array, doubtful: Array, tokens_of: Callable[[int], Array], threads: int
) -> tuple[Array, Array]:
    """Each heading (NaN where it stays unknown), and flags for those that the pictures supplied."""
    headings = poses["heading_deg"].astype(float)
    pairs = neighbour_pairs(to_ecef(poses["latitude"], poses["longitude"]), doubtful)

    def compare(pair: tuple[int, int]) -> Array:
        bearing = bearing_deg(*((poses["latitude"][one], poses["longitude"][one]) for one in pair))
        return _pair_support(tokens_of(pair[0]), tokens_of(pair[1]), bearing)

    tables = dict(zip(pairs, track_parallel(compare, pairs, "Deriving headings", threads), strict=True))
    tables |= {(b, a): table.T for (a, b), table in tables.items()}
    prior = np.zeros((len(poses), grid.COLUMNS))
    prior[~doubtful] = -((wrap_deg(_STEPS_DEG - headings[~doubtful, None]) / 2) ** 2)

    derived = np.zeros(len(poses), bool)
    for index, belief in zip(np.flatnonzero(doubtful), _beliefs(prior, tables)[doubtful], strict=True):
        seen_deg = _clear_peak_deg(belief)
        if not abs(wrap_deg(seen_deg - headings[index])) <= _CONFIRMED_WITHIN_DEG:
            headings[index], derived[index] = seen_deg, np.isfinite(seen_deg)
    if derived.any():
        log.info("Derived %d missing or stuck headings from neighbouring panoramas", derived.sum())
    return headings, derived


def neighbour_pairs(ecef_m: Array, wanted: Array) -> list[tuple[int, int]]:
    tree, pairs = KDTree(ecef_m), set()
    for index in np.flatnonzero(wanted).tolist():
        distances_m, others = tree.query(ecef_m[index], k=256, distance_upper_bound=BASELINE_M[1])
        for other in others[(distances_m >= BASELINE_M[0]) & np.isfinite(distances_m)][:_NEIGHBOURS].tolist():
            pairs.add((min(index, other), max(index, other)))
    return sorted(pairs)


def _pair_support(a: Array, b: Array, bearing: float) -> Array:
    """(72, 72): how many token matches fit the epipolar geometry, for each pair of headings."""
    similarity = a.reshape(-1, a.shape[-1]) @ b.reshape(-1, b.shape[-1]).T
    nearest = similarity.argmax(axis=1)
    in_a = np.flatnonzero(similarity.argmax(axis=0)[nearest] == np.arange(len(nearest)))
    in_b = nearest[in_a]

    def against_travel(tokens: Array) -> tuple[Array, Array]:
        """For each heading and token: the angle from the direction of travel, and the part across it."""
        rows, columns = np.divmod(tokens, grid.COLUMNS)
        azimuth_deg = (columns + 0.5) * grid.TOKEN_DEG - 180 + _STEPS_DEG[:, None] - bearing
        x, y, z = np.moveaxis(rays(azimuth_deg, grid.TOP_DEG - (rows + 0.5) * grid.TOKEN_DEG), -1, 0)
        return np.arccos(z).astype(np.float32), np.stack([x, y]).astype(np.float32)

    (angle_a, across_a), (angle_b, across_b) = against_travel(in_a), against_travel(in_b)
    parallax = angle_b[None] - angle_a[:, None]
    lengths = np.hypot(*across_a)[:, None] * np.hypot(*across_b)[None]
    off_plane = 2 * (lengths - across_a[0][:, None] * across_b[0] - across_a[1][:, None] * across_b[1])
    error = off_plane + (parallax - parallax.clip(0, _MAX_PARALLAX_RAD)) ** 2
    fits = np.exp(np.maximum(error * float(-0.5 / _TOLERANCE_RAD**2), -20))
    return np.asarray(fits @ np.maximum(similarity[in_a, in_b], 0) ** 2)


def _beliefs(prior: Array, tables: dict[tuple[int, int], Array]) -> Array:
    """Max-sum belief propagation. A few rounds reach far enough, and count little twice round loops."""
    messages, beliefs = {pair: np.zeros(grid.COLUMNS) for pair in tables}, prior
    for _ in range(_ROUNDS):
        messages = {
            (a, b): (table + (beliefs[a] - messages[b, a])[:, None]).max(axis=0)
            for (a, b), table in tables.items()
        }
        beliefs = prior.copy()
        for (_, b), message in messages.items():
            beliefs[b] += message
    return beliefs


def _clear_peak_deg(belief: Array) -> float:
    peak = int(belief.argmax())
    if belief[peak] - belief[np.abs(wrap_deg(_STEPS_DEG - _STEPS_DEG[peak])) > 30].max() < _MIN_LEAD:
        return float("nan")
    left, right = belief[peak] - belief.take([peak - 1, peak + 1], mode="wrap")
    return float((peak + 0.5 * (left - right) / (left + right + 1e-9)) * grid.TOKEN_DEG % 360)
