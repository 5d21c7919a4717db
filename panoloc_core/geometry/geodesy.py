"""WGS 84. Distances and averages are taken in Earth-centred coordinates, which have no zones or seams."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Geod, Transformer

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.geometry.vectors import turned

_ELLIPSOID = Geod(ellps="WGS84")
_CARTESIAN = Transformer.from_pipeline("+proj=cart +ellps=WGS84")
_UTM_BANDS = "CDEFGHJKLMNPQRSTUVWX"


def check_position(latitude: float, longitude: float) -> None:
    if not -90 <= latitude <= 90:
        raise PanolocError(f"latitude {latitude} is not within ±90°; are latitude and longitude swapped?")
    if not -180 <= longitude <= 180:
        raise PanolocError(f"longitude {longitude} is not within ±180°")


def to_ecef(latitude: ArrayLike, longitude: ArrayLike) -> Array:
    """Points on the ellipsoid as (..., 3) metres."""
    latitude, longitude = np.asarray(latitude, float), np.asarray(longitude, float)
    x, y, z = (one if one.size > 1 else one.tolist() for one in (longitude, latitude, 0 * latitude))
    points = _CARTESIAN.transform(x, y, z)
    return np.stack(points, axis=-1)


def from_ecef(point_m: Array) -> tuple[float, float]:
    """Latitude and longitude of the point on the ellipsoid under `point_m`."""
    x, y, z = point_m.tolist()
    longitude, latitude, _ = _CARTESIAN.transform(x, y, z, direction="INVERSE")
    return latitude, longitude


def distance_m(a_ecef: Array, b_ecef: Array) -> Array:
    """Straight-line distance, which is within a millimetre of the geodesic up to 9 km."""
    return np.asarray(np.linalg.norm(a_ecef - b_ecef, axis=-1))


def enu_axes(points_ecef: Array) -> Array:
    """(..., 3, 3): east, north and up at points on the ellipsoid, a row each."""
    x, y, z = points_ecef[..., 0], points_ecef[..., 1], points_ecef[..., 2]
    longitude, latitude = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y) * (1 - _ELLIPSOID.es))
    cos, sin, level, rise = np.cos(longitude), np.sin(longitude), np.cos(latitude), np.sin(latitude)
    axes = np.array([-sin, cos, 0 * x, -rise * cos, -rise * sin, level, level * cos, level * sin, rise])
    return axes.reshape(9, -1).T.reshape(*x.shape, 3, 3)


def offsets_enu_m(start_ecef: Array, end_ecef: Array) -> Array:
    """East, north and up from each start to its end."""
    return turned(enu_axes(start_ecef), end_ecef - start_ecef)


def pose_offsets(start_ecef: Array, start_deg: Array | float, end_ecef: Array, end_deg: Array) -> Array:
    """(..., 3): metres east and north, and degrees clockwise, from each start to its end."""
    offsets = offsets_enu_m(start_ecef, end_ecef)
    # The offset upward is 0 nearby. It keeps the far side of the Earth from passing for here.
    offsets[..., 0] += offsets[..., 2]
    offsets[..., 2] = wrap_deg(end_deg - start_deg)
    return offsets


def shifted(points_ecef: Array, offsets_m: Array) -> Array:
    """Points moved some metres east and north. They stay on the ellipsoid, whatever the offset upward."""
    return np.asarray(
        points_ecef + np.einsum("...i,...ij", offsets_m[..., :2], enu_axes(points_ecef)[..., :2, :])
    )


def bearing_deg(start: tuple[float, float], end: tuple[float, float]) -> float:
    """Compass bearing between two (latitude, longitude) pairs."""
    return float(_ELLIPSOID.inv(start[1], start[0], end[1], end[0])[0] % 360)


def from_utm(east_m: float, north_m: float, zone: int, band: str) -> tuple[float, float]:
    """Latitude and longitude. `band` is the latitude band, so "S" is in the northern hemisphere."""
    if not 1 <= zone <= 60 or band.upper() not in set(_UTM_BANDS):
        raise PanolocError(f"{zone}{band} is not a UTM zone and latitude band")
    south = "+south" if band.upper() < "N" else ""
    projection = Transformer.from_pipeline(f"+proj=utm +zone={zone} {south} +ellps=WGS84")
    longitude, latitude = projection.transform(east_m, north_m, direction="INVERSE")
    if not abs(latitude - (-76 + 8 * _UTM_BANDS.index(band.upper()))) < 9:
        raise PanolocError(f"northing {north_m} is not in latitude band {band} (the letter is no hemisphere)")
    return latitude, longitude


@dataclass(frozen=True)
class Datum:
    """The origin of an east-north-up frame that touches the ellipsoid."""

    latitude: float
    longitude: float

    @cached_property
    def _frame(self) -> tuple[Array, Array]:
        origin = to_ecef(self.latitude, self.longitude)
        return origin, enu_axes(origin)[:2]

    def to_enu(self, points_ecef: Array) -> Array:
        """(..., 2) metres east and north."""
        origin, axes = self._frame
        return np.asarray((points_ecef - origin) @ axes.T)

    def to_geodetic(self, east_m: float, north_m: float) -> tuple[float, float]:
        """The inverse of `to_enu`: within a millimetre up to 100 km."""
        origin, axes = self._frame
        on_plane = origin + np.array([east_m, north_m]) @ axes
        # The ground falls away under the plane, along the datum's vertical rather than its own.
        height_m = distance_m(on_plane, to_ecef(*from_ecef(on_plane)))
        drop_m = height_m * (1 + height_m / np.linalg.norm(origin))
        return from_ecef(on_plane - drop_m * np.cross(*axes))
