"""Positions over time, from a GPX file or from a bag's `NavSatFix` topic."""

from collections.abc import Iterable

import numpy as np

from panoloc_core.geometry.geodesy import distance_m, from_ecef, to_ecef

_NEAR_NS = 5 * 10**7
_FASTEST_MPS, _JITTER_M = 60.0, 5.0


class Route:
    def __init__(self, fixes: Iterable[tuple[int, float, float, float]], longest_gap_ns: int) -> None:
        """Each fix has its stamp, latitude, longitude and altitude, which may be NaN."""
        stamps_ns, latitudes, longitudes, altitudes_m = zip(*sorted(fixes), strict=True)
        self.stamps_ns, self._longest_gap_ns = np.array(stamps_ns), longest_gap_ns
        self._points = np.column_stack([to_ecef(latitudes, longitudes), altitudes_m])

    def at(self, time_ns: int) -> tuple[float, float, float] | None:
        """Latitude, longitude and altitude. Interpolated, but never across an outage or a jump."""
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
        return *from_ecef(point[:3]), float(point[3])
