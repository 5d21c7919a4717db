"""Telling when two panoramas of a repeating street have matched the wrong house.

Identical houses match best across the road, or one house along, where they are seen at the same angle. Such
a pair fits a pose very well, and would turn the panoramas round or pull them out of place.
"""

from collections.abc import Mapping

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.geometry.geodesy import distance_m, offsets_enu_m
from panoloc_core.geometry.rotations import enu_from_camera, wrap_deg
from panoloc_core.mapping.pairs import Pair
from panoloc_core.maps.landmarks import MISS_RAD

_AS_RECORDED_DEG = 30.0  # a pair that turns and points this near to the recorded poses bears them out
_RECORDED_SLACK_M = 3.0  # of the recorded positions, which also turns the line between them
_HIGHEST_CAMERA_M = 3.5
_STEEPEST_FALL = 0.07  # of the ground, as a slope, with room for a panorama that is not quite level
_REPEATING_SHARE = 0.35  # of the pairs round a panorama; ordinary streets lose about one in ten
_SIDEWAYS_COSINE = 0.8  # over 37° from the line between the panoramas
_LOW_SLOPE = 0.12  # only a ray that falls this steeply can show a point to be under the ground
_LEAST_BURIED = 3  # of a pair's low points; fewer are mere wrong matches
_LEAST_BURIED_SHARES = {False: 0.5, True: 0.25}  # of them, by `wary`


def is_buried(
    rays_enu: Array, way_enu: Array, inverse_depths: Array, slopes: Array, wary: bool = False
) -> bool:
    """Whether points triangulated along (N, 3) rays lie under the ground. `way_enu` is along the street.

    Matching one house along shortens the parallax, so the street seems several times its size. Road markings
    repeat on any street, so points ahead and behind count only where there is reason to be `wary`.
    """
    falls = -rays_enu[:, 2]
    counted = wary | (np.abs(rays_enu @ unit(way_enu)) < _SIDEWAYS_COSINE)
    low, nearest = counted & (falls > _LOW_SLOPE), inverse_depths + MISS_RAD * slopes
    buried = low & (falls - _STEEPEST_FALL > _HIGHEST_CAMERA_M * nearest)
    return bool(buried.sum() >= max(_LEAST_BURIED, _LEAST_BURIED_SHARES[wary] * low.sum()))


def without_aliases(
    pairs: list[Pair], rays_of: Mapping[int, Array], ecef_m: Array, headings_deg: Array
) -> list[Pair]:
    """With the inliers taken from the pairs that are buried, or that contradict poses which others bear out.

    A panorama whose recorded pose is wrong is borne out by no pair, so it keeps the pairs that mend it.
    """
    if not pairs:
        return pairs
    a, b, inliers = np.array([(pair.a, pair.b, len(pair.inliers.ours)) for pair in pairs]).T
    turns_deg, azimuths_deg = np.array([(pair.turn_deg, pair.azimuth_deg) for pair in pairs]).T
    east_m, north_m, _ = offsets_enu_m(ecef_m[a], ecef_m[b]).T
    bearings_deg = np.degrees(np.arctan2(east_m, north_m))
    slack_deg = _AS_RECORDED_DEG + np.degrees(np.arctan2(_RECORDED_SLACK_M, np.hypot(east_m, north_m)))
    points = np.abs(wrap_deg(headings_deg[a] + azimuths_deg - bearings_deg)) <= slack_deg
    turns = np.abs(wrap_deg(headings_deg[a] + turns_deg - headings_deg[b])) <= _AS_RECORDED_DEG
    agrees = points & turns & (inliers > 0)
    borne_out = np.isin(np.arange(len(ecef_m)), [a[agrees], b[agrees]])
    contradicts = ~agrees & borne_out[a] & borne_out[b]
    return [
        pair.without_inliers() if doubted or _pair_is_buried(pair, rays_of, ecef_m) else pair
        for pair, doubted in zip(pairs, contradicts, strict=True)
    ]


def on_repeating_street(matched: list[Pair], kept: list[Pair], count: int) -> Array:
    """Flags for the panoramas whose neighbours lost many of their pairs to `without_aliases`.

    A single misplaced panorama costs each neighbour only one.
    """
    ends = np.array([(pair.a, pair.b) for pair in matched], int).reshape(-1, 2)

    def round_each(pairs: list[Pair]) -> Array:
        fitted = np.array([len(pair.inliers.ours) > 0 for pair in pairs], bool)
        own = np.bincount(ends[fitted].ravel(), minlength=count)
        return np.bincount(ends.ravel(), own[ends[:, ::-1].ravel()], count)

    return np.asarray(round_each(kept) < (1 - _REPEATING_SHARE) * round_each(matched))


def _pair_is_buried(pair: Pair, rays_of: Mapping[int, Array], ecef_m: Array) -> bool:
    """By its own pose, at the scale of the recorded positions."""
    rays_enu = rays_of[pair.a][pair.inliers.ours] @ enu_from_camera(0).T
    way_enu = enu_from_camera(pair.azimuth_deg)[:, 2]
    baseline_m = distance_m(ecef_m[pair.a], ecef_m[pair.b])
    inverse_depths, slopes = pair.inverse_depths / baseline_m
    return is_buried(rays_enu, way_enu, inverse_depths, slopes)
