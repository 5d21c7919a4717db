import numpy as np
import pytest
from hypothesis import example, given
from hypothesis.strategies import floats
from pyproj import Geod, Transformer

from panoloc_core.errors import PanolocError
from panoloc_core.geometry.geodesy import Datum, bearing_deg, distance_m, from_ecef, from_utm, to_ecef
from panoloc_core.geometry.rotations import wrap_deg


@given(floats(-85, 85), floats(-180, 180), floats(0, 360), floats(1, 2000))
@example(-16.8, 179.9999, 90, 100)  # over the antimeridian
@example(-0.0001, 32.5, 10, 100)  # over the equator
@example(51.5, -0.0002, 80, 100)  # from UTM zone 30 to 31
def test_distance_bearing_enu_and_midpoint_agree_with_the_geodesic(latitude, longitude, bearing, length_m):
    end, middle = (
        Geod(ellps="WGS84").fwd(longitude, latitude, bearing, m)[1::-1] for m in (length_m, length_m / 2)
    )
    a, b, datum = to_ecef(latitude, longitude), to_ecef(*end), Datum(latitude, longitude)
    enu = length_m * np.array([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))])
    assert distance_m(a, b) == pytest.approx(length_m, abs=1e-3)
    assert wrap_deg(bearing_deg((latitude, longitude), end) - bearing) == pytest.approx(0, abs=1e-3)
    assert datum.to_enu(b) == pytest.approx(enu, abs=1e-3)
    assert distance_m(to_ecef(*datum.to_geodetic(*enu)), b) < 1e-3
    assert distance_m(to_ecef(*from_ecef((a + b) / 2)), to_ecef(*middle)) < 1e-3


@given(floats(-89, 89), floats(-180, 180), floats(-70_000, 70_000), floats(-70_000, 70_000))
def test_the_map_frame_is_inverted_far_from_its_datum(latitude, longitude, east_m, north_m):
    datum = Datum(latitude, longitude)
    back_m = datum.to_enu(to_ecef(*datum.to_geodetic(east_m, north_m)))
    assert back_m == pytest.approx([east_m, north_m], abs=1e-3)


@pytest.mark.parametrize(
    ("position", "zone", "band", "epsg"),
    [((37.77, -122.42), 10, "S", 32610), ((-33.87, 151.21), 56, "H", 32756), ((0.3, 32.6), 36, "n", 32636)],
)
def test_the_utm_letter_is_a_latitude_band(position, zone, band, epsg):
    east_m, north_m = Transformer.from_crs(4326, epsg).transform(*position)
    assert from_utm(east_m, north_m, zone, band) == pytest.approx(position, abs=1e-7)


def test_a_hemisphere_in_place_of_the_band_is_refused():
    with pytest.raises(PanolocError, match="no hemisphere"):
        from_utm(334000, 6251000, 56, "S")
