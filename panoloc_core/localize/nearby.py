"""Candidates from where the vehicle is expected, beside those from the whole map."""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry import grid
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.localize.retrieve import Candidates, Retrieval
from panoloc_core.maps.places import Places

_MOST_SEARCHED = 300  # panoramas
_ADDED = 3


@dataclass(frozen=True)
class Area:
    ecef_m: Array
    radius_m: float
    heading_deg: float = 0.0  # of the camera
    within_deg: float = 180.0

    def holds(self, point_m: Array) -> bool:
        return bool(distance_m(point_m, self.ecef_m) <= self.radius_m)


def with_expected(places: Places, retrieval: Retrieval, areas: list[Area]) -> tuple[Candidates, Array]:
    """The candidates with the best of each area, and flags for those."""
    known = retrieval.candidates
    found = dict(
        zip(known.panoramas.tolist(), zip(known.windows, known.similarities, strict=True), strict=True)
    )
    expected = []
    for area in areas:
        inside = places.nearness.within(area.ecef_m, area.radius_m)[:_MOST_SEARCHED]
        if not len(inside):
            continue
        facing_deg = (
            places.poses["heading_deg"][inside, None]
            + grid.window_centres(places.windows) * grid.TOKEN_DEG
            - 180
        )
        ahead = np.abs(wrap_deg(facing_deg - area.heading_deg)) <= area.within_deg + 180 / places.windows
        similarities = np.where(ahead, places.similarities(retrieval.descriptor, inside), -1)
        for best in np.argsort(-similarities.max(axis=1))[:_ADDED]:
            found.setdefault(int(inside[best]), (similarities[best].argmax(), similarities[best].max()))
            expected.append(inside[best])
    panoramas = np.array(list(found))
    return Candidates(panoramas, *map(np.array, zip(*found.values(), strict=True))), np.isin(
        panoramas, expected
    )
