"""Finding how far a recording's positions lag behind its pictures.

On a straight street a lag only moves all panoramas along, which nothing shows. But at a turn, the positions
bend at another panorama than the pictures do, and on a return pass the two passes slide against each other.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from panoloc_core.arrays import Array
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.mapping.pairs import Pair, bearings_deg, ends_of


@dataclass(frozen=True)
class LagParams:
    pause_s: float = 600.0  # longer than any stop in traffic, so another recording begins
    least_panoramas: int = 8  # to go round a corner
    distinct_share: float = 0.9  # of a recording's times, which a clock of whole seconds may not give
    longest_s: float = 4.0  # a video's start is a second or two off; a receiver's latency is less
    step_s: float = 0.05  # half a metre at town speeds
    longest_step_m: float = 40.0  # between panoramas; a longer one is an outage, and begins a new stretch
    smoothing_steps: float = 0.6  # the least that leaves the same noise at a panorama and between two
    least_noise_deg: float = 2.0  # of a bearing, however good the positions: interpolation cuts corners
    rival_s: float = 1.0  # lags that differ by less are one answer
    least_gain: float = 5.0  # in log likelihood. One corner gains 6 to 20, and 2 m of noise up to 4
    least_m: float = 1.5  # a lag that moves the panoramas less is left to the adjustment
    turn_share: float = 0.4  # of a move; two that are 23° apart differ by this much
    least_pairs: int = 3  # across such a turn


PARAMS = LagParams()


def without_lags(pairs: list[Pair], ecef_m: Array, times_s: Array) -> tuple[Array, Array]:
    """The (P, 3) positions, mended; and (P,) how much later than its picture each was recorded.

    `pairs` have inliers. `times_s` (P,) are NaN for the panoramas that have none, or must not move.
    """
    mended_m, lags_s = ecef_m.copy(), np.zeros(len(ecef_m))
    for members in _recordings(times_s):
        # Another recording may have a lag of its own, so its pairs say nothing of this one's.
        usable = members | np.isnan(times_s)
        own = [one for one in pairs if usable[one.a] and usable[one.b] and (members[one.a] or members[one.b])]
        own_times_s = np.where(members, times_s, np.nan)
        if own and (lag_s := _clear_lag_s(own, ecef_m, own_times_s)):
            mended_m[members], lags_s[members] = _later_m(ecef_m, own_times_s, lag_s)[members], lag_s
    return mended_m, lags_s


def _recordings(times_s: Array) -> Iterator[Array]:
    """(P,) flags for each run of panoramas whose times are fine enough to put them in order."""
    order = np.argsort(times_s)[: np.isfinite(times_s).sum()]
    for run in np.split(order, np.flatnonzero(np.diff(times_s[order]) > PARAMS.pause_s) + 1):
        if len(np.unique(times_s[run])) >= max(PARAMS.least_panoramas, PARAMS.distinct_share * len(run)):
            yield np.isin(np.arange(len(times_s)), run)


def _clear_lag_s(pairs: list[Pair], ecef_m: Array, times_s: Array) -> float:
    """Of one recording, outside which `times_s` are NaN; 0 unless the pairs show it clearly."""
    lags_s, tracks_m = _lagged_tracks(ecef_m, times_s)
    misfits_deg = np.array([_misfits_deg(pairs, track_m) for track_m in tracks_m])
    noise_deg = max(1.5 * np.median(misfits_deg, axis=1).min(), PARAMS.least_noise_deg)
    # Cauchy's negative log likelihood. A panorama's pairs share its error, so together they count as one.
    ends = np.concatenate(ends_of(pairs))
    costs = np.log1p((misfits_deg / noise_deg) ** 2) @ (1 / np.bincount(ends)[ends])
    lag_s = float(lags_s[costs.argmin()])
    # On a straight street any lag gains a little, as it evens out the noise. A true one beats all the others.
    rivals = (np.abs(lags_s - lag_s) >= PARAMS.rival_s) | (np.abs(lags_s) < PARAMS.step_s / 2)
    gain = costs[rivals].min() - costs.min()
    moves_m = tracks_m[costs.argmin()] - tracks_m[len(lags_s) // 2]
    return lag_s if gain >= PARAMS.least_gain and _would_show(moves_m, pairs) else 0.0


def _would_show(moves_m: Array, pairs: list[Pair]) -> bool:
    """Whether these (P, 3) moves matter, and change some pairs, as only a turn or a second pass does."""
    (a, b), lengths_m = ends_of(pairs), np.linalg.norm(moves_m, axis=1)
    if not lengths_m.any() or (usual_m := np.median(lengths_m[lengths_m > 0])) < PARAMS.least_m:
        return False
    return bool(
        (distance_m(moves_m[a], moves_m[b]) > PARAMS.turn_share * usual_m).sum() >= PARAMS.least_pairs
    )


def _later_m(ecef_m: Array, times_s: Array, lag_s: float) -> Array:
    """(P, 3) where the track was `lag_s` after each panorama's time. It goes straight on at its ends."""
    moved_m = ecef_m.copy()
    for stretch in _stretches(ecef_m, times_s):
        track_s, track_m = times_s[stretch], ecef_m[stretch]
        before = (np.searchsorted(track_s, track_s + lag_s) - 1).clip(0, len(stretch) - 2)
        share = (track_s + lag_s - track_s[before]) / (track_s[before + 1] - track_s[before])
        moved_m[stretch] = track_m[before] + share[:, None] * (track_m[before + 1] - track_m[before])
    return moved_m


def _stretches(ecef_m: Array, times_s: Array) -> list[Array]:
    """The numbers of the panoramas of each unbroken part of the track, in order of time."""
    timed = np.flatnonzero(np.isfinite(times_s))
    order = timed[np.argsort(times_s[timed])]
    steps_m = distance_m(ecef_m[order[1:]], ecef_m[order[:-1]])
    breaks = np.flatnonzero((steps_m > PARAMS.longest_step_m) | (np.diff(times_s[order]) == 0)) + 1
    return [stretch for stretch in np.split(order, breaks) if len(stretch) > 1]


def _lagged_tracks(ecef_m: Array, times_s: Array) -> tuple[Array, Array]:
    """(L,) lags to try, and the (L, P, 3) positions for each.

    They are smoothed over time. Otherwise a lag of half a step would win by averaging the noise of two.
    """
    between_s = np.median(np.diff(np.sort(times_s[np.isfinite(times_s)])))
    width = PARAMS.smoothing_steps * np.clip(between_s, PARAMS.step_s, PARAMS.longest_s) / PARAMS.step_s
    tried, margin = round(PARAMS.longest_s / PARAMS.step_s), math.ceil(4 * width)
    lags_s = PARAMS.step_s * np.arange(-tried - margin, tried + margin + 1)
    moves_m = [_later_m(ecef_m, times_s, lag_s) - ecef_m for lag_s in lags_s]
    return lags_s[margin:-margin], ecef_m + gaussian_filter1d(moves_m, width, axis=0)[margin:-margin]


def _misfits_deg(pairs: list[Pair], ecef_m: Array) -> Array:
    """(2K,) each pair gives a heading for each end. This is how far that is from the end's mean heading.

    So the recorded headings, which a video lacks, play no part.
    """
    a, b = ends_of(pairs)
    of_a_deg = bearings_deg(ecef_m[a], ecef_m[b]) - [pair.azimuth_deg for pair in pairs]
    ends, headings_deg = np.append(a, b), np.append(of_a_deg, of_a_deg + [pair.turn_deg for pair in pairs])
    sums = np.zeros(len(ecef_m), complex)
    np.add.at(sums, ends, np.exp(1j * np.radians(headings_deg)))
    return np.asarray(np.abs(wrap_deg(headings_deg - np.degrees(np.angle(sums))[ends])))
