"""Positions over time, from a GPX file or from a bag's `NavSatFix` topic."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from statistics import median_high
from typing import NamedTuple

import numpy as np

from panoloc_core.geometry.geodesy import distance_m, from_ecef, to_ecef

_SECOND_NS = 10**9
_NEAR_NS = 5 * 10**7
_FASTEST_MPS, _JITTER_M = 60.0, 5.0


class RoutePoint(NamedTuple):
    latitude: float
    longitude: float
    altitude_m: float = math.nan  # NaN where unknown
    sigma_m: float = math.nan  # along one horizontal axis; NaN where unknown


class Route:
    def __init__(self, fixes: Iterable[tuple[int, RoutePoint]], longest_gap_ns: int) -> None:
        """Each fix has its stamp. Those that share a stamp keep their order."""
        ordered = _without_repeats(sorted(fixes, key=lambda fix: fix[0]))
        self.stamps_ns = np.array(_spread_over_seconds([stamp_ns for stamp_ns, _ in ordered]))
        self._longest_gap_ns = longest_gap_ns
        latitudes, longitudes, altitudes_m, sigmas_m = np.transpose([point for _, point in ordered])
        self._points = np.column_stack([to_ecef(latitudes, longitudes), altitudes_m, sigmas_m])

    def at(self, time_ns: int) -> RoutePoint | None:
        """Interpolated, but never across an outage or a jump."""
        index = int(np.searchsorted(self.stamps_ns, time_ns))
        around = slice(max(index - 1, 0), index + 1)
        offsets_ns, points = self.stamps_ns[around] - time_ns, self._points[around]
        gap_ns, step_m = offsets_ns[-1] - offsets_ns[0], distance_m(points[0, :3], points[-1, :3])
        if 0 < gap_ns <= self._longest_gap_ns and step_m <= _FASTEST_MPS * gap_ns / 1e9 + _JITTER_M:
            point = points[0] - offsets_ns[0] / gap_ns * (points[1] - points[0])
        elif abs(offsets_ns[nearest := np.abs(offsets_ns).argmin()]) <= _NEAR_NS:
            point = points[nearest]
        else:
            return None
        return RoutePoint(*from_ecef(point[:3]), altitude_m=float(point[3]), sigma_m=float(point[4]))


def _without_repeats(fixes: list[tuple[int, RoutePoint]]) -> list[tuple[int, RoutePoint]]:
    """A fix that is written twice, as where two segments of a track meet, was still taken once."""
    runs = groupby(fixes, key=lambda fix: (fix[0], fix[1].latitude, fix[1].longitude))
    return [next(run) for _, run in runs]


def _spread_over_seconds(stamps_ns: list[int]) -> list[int]:
    """Where a logger writes only whole seconds, the fixes of a second divide it evenly.

    In a second during which it started or stopped, they come at its usual rate, at the end or the beginning.
    """
    if any(stamp_ns % _SECOND_NS for stamp_ns in stamps_ns):
        return stamps_ns
    counts = Counter(stamps_ns)
    usual_count = median_high(counts.values())
    spread_ns: list[int] = []
    for second_ns, count in counts.items():
        starts = second_ns - _SECOND_NS not in counts
        stops = second_ns + _SECOND_NS not in counts
        slots = max(count, usual_count) if starts != stops else count
        first_slot = slots - count if starts else 0
        spread_ns += [second_ns + (first_slot + number) * _SECOND_NS // slots for number in range(count)]
    return spread_ns
