"""Telling when two panoramas of a repeating street have matched the wrong house.

Identical houses match best across the road, or one house along, where they are seen at the same angle. Such
a pair fits a pose very well, and would turn the panoramas round or pull them out of place.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.geometry.geodesy import distance_m, offsets_enu_m
from panoloc_core.geometry.rotations import enu_from_camera, wrap_deg
from panoloc_core.mapping.pairs import Pair
from panoloc_core.maps.landmarks import MISS_RAD


@dataclass(frozen=True)
class AliasParams:
    as_recorded_deg: float = (
        30.0  # a pair that turns and points this near to the recorded poses bears them out
    )
    recorded_slack_m: float = 3.0  # of the recorded positions, which also turns the line between them
    highest_camera_m: float = 3.5  # on a mast on a van
    steepest_fall: float = 0.07  # of the ground, as a slope, with room for a panorama that is not quite level
    sideways_cosine: float = 0.8  # over 37° from the line between the panoramas
    low_slope: float = 0.12  # only a ray that falls this steeply can show a point to be under the ground
    # A wall has two points or more above the horizon, this near in azimuth and in relative depth.
    wall_rad: float = 0.2
    wall_depth: float = 0.25
    least_buried: int = 3  # of a pair's low points; fewer are mere wrong matches
    buried_share: float = 0.5  # of them: an ordinary street has some too, in its paving and its windows
    wary_buried_share: float = 0.25  # on a repeating street, where a true pair is the exception
    repeating_share: float = 0.35  # of the pairs round a panorama; ordinary streets lose about one in ten


PARAMS = AliasParams()


def is_buried(
    rays_enu: Array, way_enu: Array, inverse_depths: Array, slopes: Array, wary: bool = False
) -> bool:
    """Whether walls triangulated along (N, 3) rays stand under the ground. `way_enu` is along the street.

    Matching one house along shortens the parallax, so the street seems several times its size. Kerbs and
    road markings match themselves farther on in any street, so they count only where one must be `wary`.
    """
    falls, slack = -rays_enu[:, 2], MISS_RAD * slopes
    low = falls > PARAMS.low_slope
    if not wary:
        low &= np.abs(rays_enu @ unit(way_enu)) < PARAMS.sideways_cosine
    too_deep = falls - PARAMS.steepest_fall > PARAMS.highest_camera_m * (inverse_depths + slack)
    buried = np.flatnonzero(low & too_deep)
    share = PARAMS.wary_buried_share if wary else PARAMS.buried_share
    if len(buried) < max(PARAMS.least_buried, share * low.sum()):
        return False
    return wary or _under_walls(buried, rays_enu, inverse_depths, slack).sum() >= PARAMS.least_buried


def _under_walls(points: Array, rays_enu: Array, inverse_depths: Array, slack: Array) -> Array:
    """Flags for those of the `points` (B,) that have a wall above them, as far away as they are."""
    ground_ways = unit(rays_enu[:, :2])
    above = (ground_ways[points] @ ground_ways.T > np.cos(PARAMS.wall_rad)) & (rays_enu[:, 2] > 0)
    tolerance = PARAMS.wall_depth * inverse_depths.clip(0) + slack[points, None]
    as_far = np.abs(inverse_depths[points, None] - inverse_depths) < tolerance
    return np.asarray((above & as_far).sum(axis=1) >= 2)


def without_aliases(
    pairs: list[Pair], rays_of: Mapping[int, Array], ecef_m: Array, headings_deg: Array
) -> list[Pair]:
    """With the inliers taken from the pairs that are buried, or that contradict poses which others bear out.

    `ecef_m` (P, 3) and `headings_deg` (P,) are as recorded. A panorama whose recorded pose is wrong is borne
    out by no pair, so it keeps the pairs that mend it.
    """
    agrees = [_is_as_recorded(pair, ecef_m, headings_deg) for pair in pairs]
    borne_out = {end for pair in compress(pairs, agrees) for end in (pair.a, pair.b)}
    kept = []
    for pair, is_as_recorded in zip(pairs, agrees, strict=True):
        contradicts = not is_as_recorded and {pair.a, pair.b} <= borne_out
        kept.append(pair.without_inliers() if contradicts or _pair_is_buried(pair, rays_of, ecef_m) else pair)
    return kept


def unburied(pairs: list[Pair], rays_of: Mapping[int, Array], ecef_m: Array) -> list[Pair]:
    """The pairs that have inliers, less the aliases that can be told without headings."""
    return [pair for pair in pairs if len(pair.inliers.ours) and not _pair_is_buried(pair, rays_of, ecef_m)]


def _is_as_recorded(pair: Pair, ecef_m: Array, headings_deg: Array) -> bool:
    east_m, north_m, _ = offsets_enu_m(ecef_m[pair.a], ecef_m[pair.b])
    bearing_deg = np.degrees(np.arctan2(east_m, north_m))
    slack_deg = np.degrees(np.arctan2(PARAMS.recorded_slack_m, np.hypot(east_m, north_m)))
    bearing_error_deg = wrap_deg(headings_deg[pair.a] + pair.azimuth_deg - bearing_deg)
    turn_error_deg = wrap_deg(headings_deg[pair.a] + pair.turn_deg - headings_deg[pair.b])
    points_right = abs(bearing_error_deg) <= PARAMS.as_recorded_deg + slack_deg
    return bool(len(pair.inliers.ours) and points_right and abs(turn_error_deg) <= PARAMS.as_recorded_deg)


def on_repeating_street(matched: list[Pair], kept: list[Pair], count: int) -> Array:
    """Flags for the panoramas whose neighbours lost many of their pairs to `without_aliases`.

    A single misplaced panorama costs each neighbour only one.
    """
    ends = np.array([(pair.a, pair.b) for pair in matched], int).reshape(-1, 2)

    def round_each(pairs: list[Pair]) -> Array:
        fitted = np.array([len(pair.inliers.ours) > 0 for pair in pairs], bool)
        own = np.bincount(ends[fitted].ravel(), minlength=count)
        return np.bincount(ends.ravel(), own[ends[:, ::-1].ravel()], count)

    return np.asarray(round_each(kept) < (1 - PARAMS.repeating_share) * round_each(matched))


def _pair_is_buried(pair: Pair, rays_of: Mapping[int, Array], ecef_m: Array) -> bool:
    """By its own pose, at the scale of the recorded positions."""
    rays_enu = rays_of[pair.a][pair.inliers.ours] @ enu_from_camera(0).T
    way_enu = enu_from_camera(pair.azimuth_deg)[:, 2]
    baseline_m = distance_m(ecef_m[pair.a], ecef_m[pair.b])
    inverse_depths, slopes = pair.inverse_depths / baseline_m
    return is_buried(rays_enu, way_enu, inverse_depths, slopes)
