"""From eastings and northings to WGS 84: those of a coordinate reference system (CRS), or of a map frame."""

import logging
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError, ProjError
from pyproj.network import is_network_enabled, set_network_enabled  # type: ignore[attr-defined]
from pyproj.transformer import AreaOfInterest, TransformerGroup

from panoloc_core.errors import PanolocError
from panoloc_core.geometry.geodesy import bearing_deg

log = logging.getLogger(__name__)

Position = tuple[float, float]  # latitude and longitude

_WGS84 = CRS.from_epsg(4326)
_WGS84_RADIUS_M = 6_378_137.0
_BEYOND_AREA_DEG = 0.5  # surveys run a little over a system's border
_BEYOND_UTM_ZONE_DEG = 3.0  # and keep one zone far into the next
_EXACT_M = 1.0  # the accuracy that EPSG gives even an exact shift, as WGS 84 itself is no better defined
_COARSEST_M = 5.0  # a shift that is less accurate puts the map on the other side of the street


@dataclass(frozen=True)
class Projection:
    name: str
    to_geodetic: Callable[[float, float], Position]  # of an easting and a northing, in its own unit
    accuracy_m: float = 0.0  # of its datum shift, where PROJ can only approximate that
    in_degrees: bool = False

    def true_heading_deg(self, east: float, north: float, grid_deg: float) -> float:
        """Of a direction at a point, given clockwise from the northing's axis."""
        if self.in_degrees:
            return grid_deg % 360
        ahead = east + math.sin(math.radians(grid_deg)), north + math.cos(math.radians(grid_deg))
        return bearing_deg(self.to_geodetic(east, north), self.to_geodetic(*ahead))


class System:
    """A projected CRS, or a geographic one, whose easting is the longitude."""

    def __init__(self, text: str) -> None:
        try:
            crs = CRS.from_user_input(text.strip())
        except CRSError as error:
            raise PanolocError(
                f"--crs {text}: PROJ does not know it; give a code such as EPSG:2154, a PROJ string or WKT"
            ) from error
        self._crs: CRS = crs.sub_crs_list[0] if crs.is_compound else crs
        self.name = text if len(text) < 20 else "the given CRS"
        self.name += f" ({crs.name})" * (crs.name != "unknown")
        axes = self._crs.axis_info[:2]
        if not (self._crs.is_projected or self._crs.is_geographic) or not self._crs.geodetic_crs:
            raise PanolocError(f"--crs: {self.name} has no eastings and northings that are tied to the Earth")
        # Round a pole, both axes are said to point north, so there the names decide.
        directions, names = {axis.direction for axis in axes}, {axis.name.lower() for axis in axes}
        if directions != {"east", "north"} and names != {"easting", "northing"}:
            raise PanolocError(f"--crs: {self.name} counts west or south; convert the table to another one")
        self.in_degrees = self._crs.is_geographic
        self.unit, self.unit_m = axes[0].unit_name, axes[0].unit_conversion_factor
        self.north_first = not self.in_degrees and axes[0].name.lower() == "northing"
        self._area, self._is_utm = self._crs.area_of_use, bool(self._crs.utm_zone)
        # On its own datum, but in degrees from Greenwich, as areas of use are.
        ellipsoid = self._crs.geodetic_crs.ellipsoid
        assert ellipsoid
        self.is_like_wgs84 = abs(ellipsoid.semi_major_metre - _WGS84_RADIUS_M) < 1
        unshifted = f"+proj=longlat +a={ellipsoid.semi_major_metre} +b={ellipsoid.semi_minor_metre}"
        try:
            self._unshifted = Transformer.from_crs(self._crs, unshifted, always_xy=True)
        except ProjError as error:
            raise PanolocError(f"--crs: PROJ cannot convert {self.name} to degrees") from error

    def roughly(self, east: float, north: float) -> Position:
        """Without the datum shift, which is some hundred metres at most."""
        longitude, latitude = self._unshifted.transform(east, north)
        return latitude, longitude

    def covers(self, east: float, north: float) -> bool:
        """Whether the point is in or near the area that the system is meant for."""
        latitude, longitude = self.roughly(east, north)
        if not (abs(latitude) <= 90 and abs(longitude) <= 180):
            return False
        if not (area := self._area):
            return True
        margin_deg = _BEYOND_UTM_ZONE_DEG if self._is_utm else _BEYOND_AREA_DEG
        width_deg = (area.east - area.west) % 360 or 360  # it may cross the antimeridian
        return (
            area.south - _BEYOND_AREA_DEG <= latitude <= area.north + _BEYOND_AREA_DEG
            and (longitude - area.west + margin_deg) % 360 <= width_deg + 2 * margin_deg
        )

    def projection(self, east: float, north: float) -> Projection:
        """For the surroundings of a point that it covers. One shift serves them all, so there is no seam."""
        latitude, longitude = self.roughly(east, north)
        found = _offline_transformers(self._crs, AreaOfInterest(longitude, latitude, longitude, latitude))
        best = found.transformers[0] if found.transformers else None
        grids = [grid.short_name for one in found.unavailable_operations[:1] for grid in one.grids]
        remedy = f"install PROJ's grid {' and '.join(grids)}, or " * bool(grids)
        remedy += "convert the table to latitude and longitude on WGS 84"
        is_guess = best is None or "ballpark" in best.description.lower()
        if best is None or (is_guess and not self.is_like_wgs84):
            raise PanolocError(
                f"PROJ can only guess how {self.name} lies on WGS 84, to some hundred metres; {remedy}"
            )
        if best.accuracy > _COARSEST_M:
            raise PanolocError(f"PROJ can shift {self.name} to WGS 84 only to {best.accuracy:g} m; {remedy}")
        if (
            is_guess
        ):  # satellite-based datums, such as China's, have its ellipsoid and are within metres of it
            log.warning("PROJ knows no shift from %s to WGS 84, so its datum is taken for WGS 84", self.name)

        def to_geodetic(east: float, north: float) -> Position:
            longitude, latitude = best.transform(east, north)
            return latitude, longitude

        is_shifted = math.dist(to_geodetic(east, north), (latitude, longitude)) > 1e-7  # about a centimetre
        if not is_shifted or best.accuracy <= _EXACT_M:
            return Projection(self.name, to_geodetic, 0.0, self.in_degrees)
        log.warning(
            "The shift from %s to WGS 84 is good to %g m; for better, %s", self.name, best.accuracy, remedy
        )
        return Projection(self.name, to_geodetic, best.accuracy, self.in_degrees)


def _offline_transformers(crs: CRS, area: AreaOfInterest) -> TransformerGroup:
    """Those to WGS 84, the best first. Grids count only if they are on disk, whatever PROJ_NETWORK says."""
    was_online = is_network_enabled()
    set_network_enabled(False)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of missing grids, which the caller names
            return TransformerGroup(crs, _WGS84, always_xy=True, area_of_interest=area)
    finally:
        set_network_enabled(was_online)
