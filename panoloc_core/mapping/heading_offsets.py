"""Finding the angle by which all the headings of a sequence are wrong.

Many files hold the vehicle's course while the camera sat askew. Such headings agree with each other, so no
single one looks wrong. But each pair's matches show where one panorama lies in the other, and their positions
give that line's bearing. The difference should be the heading.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError
from panoloc_core.geometry.geodesy import from_ecef, to_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.mapping.pairs import Pair, adjacency, bearings_deg, ends_of, neighbourhood_mean


@dataclass(frozen=True)
class OffsetParams:
    same_sequence_deg: float = 20.0  # a pair whose recorded turn is this right has one offset at both ends
    smoothing_rounds: int = 4  # from pair to pair: about 60 m, over which the positions' noise averages out
    least_deg: float = 7.0  # the adjustment mends a smaller offset by itself
    drift_m: float = 20.0  # by this much, drifting GNSS may swing one end of a sequence round the other
    agrees_deg: float = 30.0  # 2 m of noise at both ends of an 8 m pair is 20°
    # Of a sequence's pairs. Those that match one house along may point backward, but seldom most of them.
    agreeing_share: float = 0.7
    least_pairs: int = 5
    distinct_deg: float = 12.0  # stretches of one survey of Cambridge differ by up to 10°
    nearest_voters: int = 16  # more than a short run of bad headings has, so that it does not spread
    # Swapped positions are refused if the headings fit them this well, and the given ones this badly.
    swapped_fit_deg: float = 15.0
    given_misfit_deg: float = 30.0
    bends_explained: float = 0.5  # positions that leave less of the street's bends than this are not mirrored


PARAMS = OffsetParams()


def shared_offsets_deg(pairs: list[Pair], ecef_m: Array, headings_deg: Array) -> Array:
    """(P,) what to add to each heading; 0 outside the sequences that are askew.

    `pairs` have inliers. `ecef_m` (P, 3) and `headings_deg` (P,) are as recorded, with NaN for no heading.
    """
    pairs = [pair for pair in pairs if _turns_as_recorded(pair, headings_deg)]
    if not pairs:
        return np.zeros(len(ecef_m))
    a, b = ends_of(pairs)
    votes_deg = bearings_deg(ecef_m[a], ecef_m[b]) - _seen_bearings_deg(pairs, headings_deg)
    local_deg = _smoothed_deg(votes_deg, a, b, len(ecef_m))

    found_deg = [0.0]
    for members in _sequences(local_deg, a, b):
        offset_deg = _clear_offset_deg(votes_deg[members[a] & members[b]], ecef_m[members])
        if offset_deg and all(abs(wrap_deg(offset_deg - one)) > PARAMS.distinct_deg for one in found_deg[1:]):
            found_deg.append(offset_deg)
    # A few panoramas cannot show an offset by themselves, but they can choose among those that were found.
    offsets_deg = np.take(found_deg, np.abs(wrap_deg(local_deg[:, None] - found_deg)).argmin(axis=1))
    return _spread(offsets_deg, np.union1d(a, b), ecef_m) * np.isfinite(headings_deg)


def refuse_swapped(pairs: list[Pair], ecef_m: Array, headings_deg: Array, in_eastings: bool = False) -> None:
    """Swapping a position's two numbers mirrors the streets, which then do not run where the headings say.

    A mirrored straight street is only turned, so without bends that cannot be told from an offset.
    """
    pairs = [pair for pair in pairs if np.isfinite(headings_deg[pair.a])]
    latitudes, longitudes = np.transpose([from_ecef(point_m) for point_m in ecef_m])
    if len(pairs) < PARAMS.least_pairs or (np.abs(longitudes).max() > 90 and not in_eastings):
        return
    (a, b), seen_deg = ends_of(pairs), _seen_bearings_deg(pairs, headings_deg)
    recorded_deg = bearings_deg(ecef_m[a], ecef_m[b])
    if in_eastings:
        numbers, mirrored_deg = "easting and northing", 90 - recorded_deg
    else:
        swapped_m = to_ecef(longitudes, latitudes)
        numbers, mirrored_deg = "latitude and longitude", bearings_deg(swapped_m[a], swapped_m[b])
    given_deg, swapped_deg = wrap_deg(recorded_deg - seen_deg), wrap_deg(mirrored_deg - seen_deg)
    fit_swapped = np.median(np.abs(swapped_deg)) < PARAMS.swapped_fit_deg
    misfit_given = np.median(np.abs(given_deg)) > PARAMS.given_misfit_deg
    bends_deg = _scatter_deg(2 * seen_deg) / 2  # doubled, so that both ways along a street count as one
    follow_bends = _scatter_deg(given_deg) < PARAMS.bends_explained * bends_deg
    if fit_swapped and misfit_given and not follow_bends:
        raise PanolocError(
            f"the pictures and headings fit the positions only with {numbers} swapped; swap "
            f"them back, or if they are right, add {_middle_deg(given_deg):.0f}° to the headings"
        )


def _turns_as_recorded(pair: Pair, headings_deg: Array) -> bool:
    error_deg = wrap_deg(headings_deg[pair.a] + pair.turn_deg - headings_deg[pair.b])
    return bool(abs(error_deg) < PARAMS.same_sequence_deg)


def _seen_bearings_deg(pairs: list[Pair], headings_deg: Array) -> Array:
    """(K,) from each pair's first panorama to its second, by the pictures and the heading."""
    return np.array([headings_deg[pair.a] + pair.azimuth_deg for pair in pairs])


def _smoothed_deg(votes_deg: Array, a: Array, b: Array, count: int) -> Array:
    """(P,) the circular mean of the votes of the pairs round each panorama."""
    votes = np.zeros(count, complex)
    for end in (a, b):
        np.add.at(votes, end, np.exp(1j * np.radians(votes_deg)))
    return np.asarray(np.degrees(np.angle(neighbourhood_mean(votes, a, b, PARAMS.smoothing_rounds))))


def _sequences(local_deg: Array, a: Array, b: Array) -> Iterator[Array]:
    """(P,) flags: for each connected stretch that is askew, largest first, and then for all panoramas."""
    askew = np.abs(local_deg) > PARAMS.least_deg
    joined = askew[a] & askew[b] & (np.abs(wrap_deg(local_deg[a] - local_deg[b])) < PARAMS.same_sequence_deg)
    sequence_of = connected_components(adjacency(a[joined], b[joined], len(local_deg)))[1]
    for sequence, _ in Counter(sequence_of[a[joined]].tolist()).most_common():
        yield sequence_of == sequence
    yield np.isin(np.arange(len(local_deg)), (a, b))


def _spread(offsets_deg: Array, voters: Array, ecef_m: Array) -> Array:
    """A panorama that is in no pair takes the offset that most of the nearest `voters` have."""
    nearest = KDTree(ecef_m[voters]).query(ecef_m, range(1, min(PARAMS.nearest_voters, len(voters)) + 1))[1]
    around_deg = offsets_deg[voters[nearest]]
    usual_deg = np.quantile(around_deg, 0.5, axis=1, method="nearest")
    spread_deg = usual_deg * ((around_deg == usual_deg[:, None]).mean(axis=1) >= PARAMS.agreeing_share)
    spread_deg[voters] = offsets_deg[voters]
    return np.asarray(spread_deg)


def _clear_offset_deg(votes_deg: Array, ecef_m: Array) -> float:
    """Of one sequence; 0 unless most of its pairs agree, on more than drift explains."""
    offset_deg = _middle_deg(votes_deg)
    agreeing = np.abs(wrap_deg(votes_deg - offset_deg)) < PARAMS.agrees_deg
    if agreeing.sum() < max(PARAMS.least_pairs, PARAMS.agreeing_share * len(votes_deg)):
        return 0.0
    swing_deg = np.degrees(np.arctan2(PARAMS.drift_m, np.linalg.norm(np.ptp(ecef_m, axis=0))))
    return offset_deg if abs(offset_deg) > max(PARAMS.least_deg, swing_deg) else 0.0


def _middle_deg(angles_deg: Array) -> float:
    """A median on the circle."""
    mean_deg = np.degrees(np.angle(np.exp(1j * np.radians(angles_deg)).sum()))
    return float(wrap_deg(mean_deg + np.median(wrap_deg(angles_deg - mean_deg))))


def _scatter_deg(angles_deg: Array) -> float:
    return float(np.median(np.abs(wrap_deg(angles_deg - _middle_deg(angles_deg)))))
