"""Candidates from where the vehicle is expected, beside those from the whole map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.retrieval import Candidates, Retrieval
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.moment import Prior
from panoloc_core.maps.database import PanoramaDatabase

_MOST_SEARCHED = 300  # panoramas of one area, nearest first
_ADDED_PER_AREA = 3  # the panoramas before, beside and after a vehicle
_SIGMAS = 2.0
_MARGIN_M, _MARGIN_DEG = 12.0, 20.0  # to hold the panoramas before and after a vehicle whose pose is sure
_PRIOR_SIGMAS, _PRIOR_MARGIN_M = 4.0, 50.0  # a poor receiver in a street canyon understates its error


@dataclass(frozen=True)
class SearchArea:
    ecef_m: Array
    radius_m: float
    heading_deg: float = 0.0
    within_deg: float = 180.0

    @classmethod
    def round(cls, ecef_m: Array, heading_deg: float, sigma_m: float, sigma_deg: float) -> "SearchArea":
        """Where a vehicle with this pose and these sigmas may see a panorama."""
        return cls(ecef_m, _SIGMAS * sigma_m + _MARGIN_M, heading_deg, _SIGMAS * sigma_deg + _MARGIN_DEG)

    @classmethod
    def allowed_by(cls, prior: Prior) -> "SearchArea":
        radius_m = _PRIOR_SIGMAS * prior.sigma_m + _PRIOR_MARGIN_M
        return cls(to_ecef(prior.latitude, prior.longitude), radius_m)

    def for_camera(self, placement: Placement | None) -> "SearchArea":
        """With the camera's heading in place of the vehicle's."""
        return replace(self, heading_deg=self.heading_deg - (placement.yaw_deg if placement else 0))

    def holds(self, ecef_m: Array, heading_deg: Array | None = None) -> Array:
        """Flags for (..., 3) positions, and their headings if those are given."""
        facing = heading_deg is None or np.abs(wrap_deg(heading_deg - self.heading_deg)) <= self.within_deg
        return np.asarray((distance_m(ecef_m, self.ecef_m) <= self.radius_m) & facing)


def area_candidates(
    database: PanoramaDatabase, retrieval: Retrieval, own: Candidates, areas: Sequence[SearchArea]
) -> Candidates:
    """The best panoramas of each area, unless they are among the frame's `own`, facing that way."""
    layer = database.layers[retrieval.grid]
    own_windows = dict(zip(own.panoramas.tolist(), own.windows.tolist(), strict=True))
    found: dict[int, tuple[int, float]] = {}
    for area in areas:
        inside = database.nearness.within(area.ecef_m, area.radius_m)[:_MOST_SEARCHED]
        if not len(inside):
            continue
        facing_deg = database.poses["heading_deg"][inside, None] + layer.grid.window_azimuths_deg(
            layer.windows
        )
        ahead = np.abs(wrap_deg(facing_deg - area.heading_deg)) <= area.within_deg + 180 / layer.windows
        similarities = np.where(ahead, layer.similarities(retrieval.descriptor, inside), -1)
        for row in np.argsort(-similarities.max(axis=1), kind="stable")[:_ADDED_PER_AREA]:
            panorama = int(inside[row])
            if not (panorama in own_windows and ahead[row, own_windows[panorama]]):
                found.setdefault(panorama, (int(similarities[row].argmax()), float(similarities[row].max())))
    windows, similarities = np.reshape([*found.values()], (-1, 2)).T
    return Candidates(np.array([*found], int), windows.astype(int), similarities.astype(np.float32))
