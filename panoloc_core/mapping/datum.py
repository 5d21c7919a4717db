"""Choosing the origin of a new map's frame."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import BuildConfig
from panoloc_core.errors import PanolocError
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.geometry.projection import Position
from panoloc_core.inputs.eastings import MAP_FRAME, Georeference
from panoloc_core.inputs.panoramas import Panorama
from panoloc_core.maps import schema
from panoloc_core.maps.map import read_manifest

log = logging.getLogger(__name__)

_SAME_AREA_M = 20_000  # a datum that is farther from every panorama is of another site, or mistyped


@dataclass(frozen=True)
class Origin:
    position: Position | None  # None until the panoramas have chosen one
    given: bool  # by the user, now or for the map that is replaced

    @classmethod
    def proposed(cls, out: Path, config: BuildConfig) -> "Origin":
        """That of --datum, or else that of the map at `out`."""
        if config.datum:
            return cls(config.datum, True)
        with suppress(PanolocError, OSError, ValueError):
            old = schema.Meta.model_validate_json((out / read_manifest(out).data / schema.META).read_bytes())
            return cls(old.datum, old.datum_given)
        return cls(None, False)

    def georeference(self, config: BuildConfig) -> Georeference:
        """Metres count only from a datum that the user chose. An old map's does not bind a CRS."""
        counts = config.datum or config.crs == MAP_FRAME or (self.given and not config.crs)
        return Georeference.given(config.crs, self.position if counts else None)

    def checked(self, panoramas: list[Panorama], config: BuildConfig) -> "Origin":
        """A --datum that is far from the panoramas is refused, and an old map's is dropped."""
        if not self.position:
            return self
        ecef_m = to_ecef(*np.transpose([one.position for one in panoramas]))

        def away_m(latitude: float, longitude: float) -> float:
            return float(distance_m(ecef_m, to_ecef(latitude, longitude)).min())

        if away_m(*self.position) < _SAME_AREA_M:
            return self
        latitude, longitude = self.position
        away_km = away_m(latitude, longitude) / 1000
        far = f"{latitude}, {longitude} is {away_km:.0f} km from the nearest panorama"
        if config.datum:
            is_swapped = abs(longitude) <= 90 and away_m(longitude, latitude) < _SAME_AREA_M
            raise PanolocError(
                f"the datum {far}, and may be at most {_SAME_AREA_M // 1000} km from it; "
                + ("the latitude comes first" if is_swapped else "south and west are negative")
            )
        if self.given:
            log.warning("The old map's datum %s, so the new map gets another", far)
        return Origin(None, False)

    def or_central(self, poses: Array, ecef_m: Array) -> Position:
        """Without one, the position of the most central of the map's panoramas."""
        central = poses[distance_m(ecef_m, np.median(ecef_m, axis=0)).argmin()]
        return self.position or (float(central["latitude"]), float(central["longitude"]))
