"""First guesses of a nearly level camera's pose, from samples of three matches.

The azimuths of three points fix a position and a heading, as in a surveyor's resection, and their elevations
then give the height and the pitch. That is linear, so all samples are solved and scored at once.
"""

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.vectors import cross, dot

Pose = tuple[Array, Array]  # position, and enu_from_level

_SAMPLES = 200  # 19 times in 20, one of them is all right where a quarter of the matches are
_SCORED = 120  # the best matches are enough to tell which sample is right
_LEAST_INLIERS = 4  # one more than any sample has
_STEEPEST_RAD, _FARTHEST_M = np.radians(25), 60.0  # past these, a sample is wrong
# A car's camera is often 1.5 m below a survey's. Points at one distance cannot tell that from a pitch.
_RISE_RIDGE = (np.radians(0.5) / 1.5) ** 2


def ransac_pose(bearings: Array, points_m: Array, height_m: float, tolerance_rad: float) -> Pose | None:
    """The pose near that height from which most (N, 3) points lie along their (N, 3) bearings, best first."""
    image = bearings[:, :2] / bearings[:, 2:]
    homogeneous = np.column_stack([points_m - (0, 0, height_m), np.ones(len(image))])
    pools = np.linspace(min(20, len(image)), len(image), _SAMPLES).astype(int)  # the best matches most often
    chosen = np.random.default_rng(0).integers(pools[:, None], size=(_SAMPLES, 3))
    with np.errstate(all="ignore"):  # a sample may hold one match twice
        projections = _resections(image[chosen, 0], points_m[chosen, :2])
        _, down_m, ahead_m = (projections @ homogeneous[chosen].swapaxes(1, 2)).swapaxes(0, 1)
        projections[:, 1, 3], pitches_rad = _rises_and_pitches(image[chosen, 1], down_m, ahead_m)
        is_near = np.linalg.norm(projections[:, :, 3], axis=1) < _FARTHEST_M
        likely = (ahead_m > 0).all(axis=1) & (np.abs(pitches_rad) < _STEEPEST_RAD) & is_near
    if not likely.any():
        return None
    projections = _pitched(projections[likely], pitches_rad[likely])
    seen = projections @ homogeneous[:_SCORED].T
    errors = seen[:, :2] / seen[:, 2:].clip(1e-3) - image[:_SCORED].T
    fits = 1 - (errors[:, 0] ** 2 + errors[:, 1] ** 2) / tolerance_rad**2
    best = fits.clip(0).sum(axis=1).argmax()
    if (fits[best] > 0).sum() < _LEAST_INLIERS:
        return None
    enu_from_level = projections[best, :, :3].T
    return np.array([0, 0, height_m]) - enu_from_level @ projections[best, :, 3], enu_from_level


def _resections(tangents: Array, points_m: Array) -> Array:
    """(S, 3, 4) [R | t] of level cameras that see (S, 3, 2) points at azimuths with these (S, 3) tangents.

    With c and s the heading's cosine and sine, a point lies at x = c east - s north + tx to the right, and at
    z = s east + c north + tz ahead. Each gives the equation x = tangent z.
    """
    east_m, north_m = points_m[..., 0], points_m[..., 1]
    by_cos, by_sin = east_m - tangents * north_m, -north_m - tangents * east_m
    without_t = cross(np.ones_like(tangents), tangents)  # the sum of the equations in which t cancels
    headings_rad = np.arctan2(-dot(without_t, by_cos), dot(without_t, by_sin))
    cos, sin = np.cos(headings_rad)[:, None], np.sin(headings_rad)[:, None]
    rest_m = cos * by_cos + sin * by_sin  # is tangent tz - tx
    centred = tangents - tangents.mean(axis=1, keepdims=True)
    tz_m = (dot(centred, rest_m) / dot(centred, centred))[:, None]
    tx_m = (tangents * tz_m - rest_m).mean(axis=1, keepdims=True)
    # The opposite heading solves the equations too, with the points behind the camera.
    sense = np.sign((sin * east_m + cos * north_m + tz_m).sum(axis=1, keepdims=True))
    projections = np.zeros((len(tangents), 3, 4))
    projections[:, 0, [0, 1, 3]] = sense * np.hstack([cos, -sin, tx_m])
    projections[:, 1, 2] = -1
    projections[:, 2, [0, 1, 3]] = sense * np.hstack([sin, cos, tz_m])
    return projections


def _rises_and_pitches(tangents: Array, down_m: Array, ahead_m: Array) -> tuple[Array, Array]:
    """(S,) by which each level camera must be raised and lifted to see its (S, 3) points that far down.

    Least squares on: angle missed = pitch + rise / distance ahead.
    """
    missed_rad, by_rise = (
        np.arctan(tangents) - np.arctan(down_m / ahead_m),
        ahead_m / (ahead_m**2 + down_m**2),
    )
    centred = by_rise - by_rise.mean(axis=1, keepdims=True)
    rises_m = dot(centred, missed_rad) / (dot(centred, centred) + _RISE_RIDGE)
    return rises_m, np.mean(missed_rad - rises_m[:, None] * by_rise, axis=1)


def _pitched(projections: Array, pitches_rad: Array) -> Array:
    """(S, 3, 4) of the same cameras, each lifted by its pitch."""
    right, down, ahead = projections.swapaxes(0, 1)
    cos, sin = np.cos(pitches_rad)[:, None], np.sin(pitches_rad)[:, None]
    return np.stack([right, cos * down + sin * ahead, cos * ahead - sin * down], axis=1)
