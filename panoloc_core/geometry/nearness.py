"""Finding the points near a point, without measuring them all."""

from collections.abc import Iterable

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.geodesy import distance_m


class Nearness:
    """The points, sorted along their longest axis. That is quicker to make than a tree."""

    def __init__(self, points_m: Array) -> None:
        self._points_m, self._axis = points_m, np.ptp(points_m, axis=0).argmax()
        self._order = np.argsort(points_m[:, self._axis])
        self._along_m = points_m[self._order, self._axis]

    def within(self, point_m: Array, radius_m: float) -> Array:
        """Their numbers, nearest first."""
        reach_m = np.array([-1, 1]) * (radius_m + 1)
        slab = np.sort(self._order[slice(*np.searchsorted(self._along_m, point_m[self._axis] + reach_m))])
        apart_m = distance_m(self._points_m[slab], point_m)
        inside = np.flatnonzero(apart_m <= radius_m)
        return np.asarray(slab[inside[np.argsort(apart_m[inside], kind="stable")]])


def cover(points_m: Array, reach_m: float, order: Iterable[int] | None = None, kept: int = 0) -> list[int]:
    """Some of the points, such that each of the others has one within reach. Those early in `order` win.

    The points numbered below `kept` are always among them.
    """
    nearness, free, chosen = Nearness(points_m), np.ones(len(points_m), bool), []
    for index in np.lexsort(points_m.T) if order is None else order:
        if free[index] or index < kept:
            chosen.append(int(index))
            free[nearness.within(points_m[index], reach_m)] = False
    return chosen
