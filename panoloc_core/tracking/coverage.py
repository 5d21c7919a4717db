"""How far positions are from a map's panoramas."""

from functools import lru_cache

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.maps.database import PanoramaDatabase

ON_MAP_M = 18.0  # from a panorama: across a wide road, or midway between those of a sparse survey
_CELL_M = 2.0  # answers are remembered for positions rounded to this
_REMEMBERED = 4096


class Coverage:
    def __init__(self, database: PanoramaDatabase) -> None:
        self._database = database
        self._of_cell = lru_cache(_REMEMBERED)(self._measure)

    def __call__(self, points_m: Array) -> Array:
        """(K,) metres from (K, 3) Earth-centred points to the nearest panorama; infinite off the map."""
        return np.array([self._of_cell(*cell) for cell in np.rint(points_m / _CELL_M).tolist()], float)

    def _measure(self, *cell: float) -> float:
        point_m = _CELL_M * np.array(cell)
        nearby = self._database.nearness.within(point_m, ON_MAP_M)
        return float(distance_m(self._database.ecef_m[nearby[0]], point_m)) if len(nearby) else np.inf
