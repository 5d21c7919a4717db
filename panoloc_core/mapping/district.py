"""Surveying one district: from its panoramas' keypoints to their poses and their depths."""

from collections import defaultdict
from functools import lru_cache

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.matching import guided
from panoloc_core.geometry.geodesy import distance_m, from_ecef, shifted, to_ecef
from panoloc_core.geometry.rotations import attitudes_deg, enu_from_pose
from panoloc_core.geometry.sphere import rays
from panoloc_core.mapping.adjust import Poses, adjust
from panoloc_core.mapping.aliasing import on_repeating_street, unburied, without_aliases
from panoloc_core.mapping.contents import Contents
from panoloc_core.mapping.depths import Depths, sight
from panoloc_core.mapping.heading_offsets import refuse_swapped, shared_offsets_deg
from panoloc_core.mapping.headings import resolve_headings
from panoloc_core.mapping.pairs import Pair, choose_pairs, match_pair
from panoloc_core.mapping.position_errors import map_sigmas_m, revealed_drift_m
from panoloc_core.mapping.time_lag import without_lags
from panoloc_core.progress import track_parallel

_DRAGGED_M = 5.0  # about the narrowest house
_CACHED = 64  # panoramas


def survey_district(
    contents: Contents, poses: Array, held: Array, doubtful: Array, threads: int, in_eastings: bool = False
) -> tuple[Array, dict[int, list[Depths]]]:
    """The poses, refined except where they are `held`. A heading that cannot be found stays NaN.

    `in_eastings` says how the positions were written, and so what swapping their numbers would have done.
    """
    poses, matcher = poses.copy(), _Matcher(contents, held, threads)
    _take_out_lags(poses, held, matcher)
    ecef_m = to_ecef(poses["latitude"], poses["longitude"])
    pairs, rays_of = matcher.pairs(ecef_m), matcher.rays_of

    believed_deg = np.where(doubtful & ~held, np.nan, poses["heading_deg"])
    refuse_swapped(_with_inliers(pairs), ecef_m, believed_deg, in_eastings)
    offsets_deg = shared_offsets_deg(unburied(pairs, rays_of, ecef_m), ecef_m, believed_deg)
    poses["heading_offset_deg"][~held] = offsets_deg[~held]
    poses["heading_deg"][~held] += offsets_deg[~held]
    headings_deg, derived = resolve_headings(poses, doubtful & ~held, lambda i: contents[i].tokens(), threads)

    linked = _in_a_pair(pairs, len(poses))  # a look-alike next door still shows that the street is the same
    matched, pairs = pairs, without_aliases(pairs, rays_of, ecef_m, headings_deg)
    repeating = on_repeating_street(matched, pairs, len(poses))
    lost = np.isnan(headings_deg) & ~_in_a_pair(pairs, len(poses))
    pairs = [one for one in pairs if not (lost[one.a] or lost[one.b])]

    fixed = {one: (poses["up_m"][one], enu_from_pose(poses[one])) for one in np.flatnonzero(held).tolist()}
    start_deg, accuracies_m = np.where(lost, 0, headings_deg), poses["recorded_sigma_m"]
    refined = adjust(ecef_m, start_deg, pairs, rays_of.__getitem__, fixed, accuracies_m)
    # An alias that slipped through drags its panoramas along by whole houses.
    dragged = repeating & ~np.isnan(headings_deg) & (np.hypot(*refined.shifts_m.T[:2]) > _DRAGGED_M)
    if dragged.any():
        pairs = [pair.without_inliers() if dragged[pair.a] or dragged[pair.b] else pair for pair in pairs]
        refined = adjust(ecef_m, start_deg, pairs, rays_of.__getitem__, fixed, accuracies_m)

    found = poses.copy()
    points_m = shifted(ecef_m, refined.shifts_m)
    found["latitude"], found["longitude"] = np.transpose([from_ecef(point) for point in points_m])
    found["heading_deg"], found["pitch_deg"], found["roll_deg"] = attitudes_deg(refined.enu_from_panorama)
    found["up_m"], found["fit_m"] = refined.shifts_m[:, 2], refined.gnss_sigma_m
    found["heading_derived"], found["heading_deg"][lost] = derived | np.isnan(headings_deg), np.nan
    found["drift_m"] = revealed_drift_m(refined.shifts_m[:, :2], _with_inliers(pairs))
    found["sigma_m"] = map_sigmas_m(found, _with_inliers(pairs))
    poses[~held] = found[~held]
    poses["linked"] |= linked
    return poses, _sightings(pairs, rays_of, refined, repeating, threads)


def _take_out_lags(poses: Array, held: Array, matcher: "_Matcher") -> None:
    """Move the recordings whose positions lag, in place."""
    ecef_m, times_s = to_ecef(poses["latitude"], poses["longitude"]), np.where(held, np.nan, poses["time_s"])
    mended_m, lags_s = without_lags(_with_inliers(matcher.pairs(ecef_m)), ecef_m, times_s)
    for one in np.flatnonzero(lags_s):
        poses["latitude"][one], poses["longitude"][one] = from_ecef(mended_m[one])
        poses["lag_s"][one], poses["lag_m"][one] = lags_s[one], distance_m(mended_m[one], ecef_m[one])


def _with_inliers(pairs: list[Pair]) -> list[Pair]:
    return [pair for pair in pairs if len(pair.inliers.ours)]


def _in_a_pair(pairs: list[Pair], count: int) -> Array:
    return np.isin(np.arange(count), [(pair.a, pair.b) for pair in _with_inliers(pairs)])


class _Matcher:
    """Matches each pair of panoramas once, however often their positions change."""

    def __init__(self, contents: Contents, held: Array, threads: int) -> None:
        self.rays_of: dict[int, Array] = {}
        self._contents, self._held, self._threads = contents, held, threads
        self._matched: dict[tuple[int, int], Pair] = {}

    def pairs(self, ecef_m: Array) -> list[Pair]:
        """Of the neighbours at these (P, 3) positions, unless both are held."""
        described = lru_cache(_CACHED)(self._described)

        def match(ends: tuple[int, int]) -> Pair:
            a, b = map(described, ends)
            return match_pair(*ends, self.rays_of[ends[0]], self.rays_of[ends[1]], a @ b.T)

        wanted = [(a, b) for a, b in choose_pairs(ecef_m) if not (self._held[a] and self._held[b])]
        new = [ends for ends in wanted if ends not in self._matched]
        self._matched |= zip(
            new, track_parallel(match, new, "Matching neighbours", self._threads), strict=True
        )
        return [self._matched[ends] for ends in wanted]

    def _described(self, panorama: int) -> Array:
        found = self._contents[panorama].keypoints()
        self.rays_of[panorama] = rays(*found.angles_deg.T)
        return guided(found.descriptors, found.angles_deg, self._contents[panorama].tokens(), -180)


def _sightings(
    pairs: list[Pair], rays_of: dict[int, Array], poses: Poses, repeating: Array, threads: int
) -> dict[int, list[Depths]]:
    def both(pair: Pair) -> list[Depths]:
        here, there = (rays_of[one] @ poses.enu_from_panorama[one].T for one in (pair.a, pair.b))
        baseline_m = poses.baselines_m(np.array(pair.a), np.array(pair.b))
        return sight(pair, here, there, baseline_m, bool(repeating[pair.a] and repeating[pair.b]))

    sightings = defaultdict(list)
    for pair, found in zip(pairs, track_parallel(both, pairs, "Triangulating", threads), strict=True):
        for panorama, one in zip((pair.a, pair.b), found, strict=False):
            sightings[panorama].append(one)
    return sightings
