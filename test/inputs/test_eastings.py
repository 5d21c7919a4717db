"""Eastings and northings are read rightly, or refused with the cause."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.strategies import floats, sampled_from
from PIL import Image
from pyproj import Proj, Transformer

from panoloc_core import PanolocError
from panoloc_core.geometry.geodesy import Datum, distance_m, to_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.eastings import Georeference
from panoloc_core.inputs.panoramas import Skipped, read_panoramas
from panoloc_core.inputs.tables import read_table

from support import gps_exif

PLACES = {
    "EPSG:2154": (48.85, 2.35),
    "EPSG:32756": (-33.87, 151.21),
    "EPSG:25832": (52.5, 13.4),  # a zone too far east, as Germany has it
    "EPSG:2263": (40.75, -73.98),  # in feet
    "EPSG:6677": (35.68, 139.76),  # the northing first
    "EPSG:3460": (-16.8, -179.9),  # across the antimeridian
    "EPSG:3031": (-77.85, 166.67),  # polar
    "EPSG:5698": (43.3, 5.37),  # with heights
}
SITE = Georeference.given("", (47.0, 8.0))


def table(folder, titles, *rows, delimiter=";"):
    lines = [f"image;{titles}", *(f"{number}.jpg;{row}" for number, row in enumerate(rows))]
    (path := folder / "positions.csv").write_text("\n".join(lines).replace(";", delimiter), encoding="utf-8")
    return path


def poses(path, georeference):
    return [(*row.position(), row.number("heading")) for row in read_table(path, georeference=georeference)]


def apart_m(pose, position):
    return distance_m(to_ecef(*pose[:2]), to_ecef(*position))


def projected(crs, latitude, longitude):
    return Transformer.from_crs(4326, crs, always_xy=True).transform(longitude, latitude)


@settings(max_examples=30)
@given(sampled_from(list(PLACES)), floats(-0.05, 0.05), floats(-0.05, 0.05), floats(0, 360))
def test_positions_and_grid_headings_agree_with_proj(tmp_path_factory, crs, north_deg, east_deg, grid_deg):
    latitude, longitude = np.add(PLACES[crs], (north_deg, east_deg)).tolist()
    easting, northing = projected(crs, latitude, longitude)
    path = table(tmp_path_factory.getbasetemp(), "N;E;grid_heading", f"{northing};{easting};{grid_deg}")
    (pose,) = poses(path, Georeference(crs))
    assert apart_m(pose, (latitude, longitude)) < 0.01
    convergence_deg = Proj(crs).get_factors(longitude, latitude).meridian_convergence
    assert wrap_deg(pose[2] - grid_deg - convergence_deg) == pytest.approx(0, abs=0.01)


def test_the_origin_of_lambert_93(tmp_path):
    path = table(tmp_path, "X_L93;Y_L93;heading", "700000;6600000;12")
    assert poses(path, Georeference("EPSG:2154")) == [pytest.approx((46.5, 3, 12), abs=1e-9)]


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        ("x;y;heading", "1200.5;-30;60"),
        ("n;north_m;east_m;azimuth", "7;-30;1200,5;60"),
        ("X (north);Y (east);heading", "-30;1200.5;60"),
        ("x_ft;y_ft;heading", f"{1200.5 / 0.3048};{-30 / 0.3048};60"),
        ("x;y;yaw_enu_deg", "1,200.50;\N{MINUS SIGN}30;30"),
        ("x;y;Yaw (ENU, rad)", f"1.200,5;-30;{math.pi / 6}"),
        ("x;y;Heading (grid)", "1\N{NARROW NO-BREAK SPACE}200,500;-30;60"),
        ("x;y;heading;yaw_enu_deg", "1'200.5;-30;60;99"),
        ("lat;lon;x;y;heading", ";;1200.5;-30;60"),
    ],
)
def test_metres_from_the_datum(tmp_path, titles, cells):
    (pose,) = poses(table(tmp_path, titles, cells), SITE)
    assert SITE.datum.to_enu(to_ecef(*pose[:2])) == pytest.approx([1200.5, -30], abs=1e-3)
    assert pose[2] == pytest.approx(60, abs=0.02)


def test_a_yaw_counts_from_the_map_frames_axis_and_a_heading_from_true_north(tmp_path):
    turned, true = (
        poses(table(tmp_path, f"x;y;{title}", "15000;0;90"), SITE)[0] for title in ("yaw_enu_deg", "heading")
    )
    assert turned[2] == pytest.approx((turned[1] - 8) * math.sin(math.radians(47)), abs=1e-3)
    assert true[2] == 90


def test_degrees_come_first_unless_a_crs_is_named(tmp_path):
    path = table(tmp_path, "latitude;longitude;x;y", "47.1;8.1;700000;6600000")
    assert poses(path, SITE) == [(47.1, 8.1, None)]
    assert poses(path, Georeference("EPSG:2154")) == [pytest.approx((46.5, 3, None))]


def test_a_geographic_crs_has_the_longitude_as_x(tmp_path):
    path = table(tmp_path, "X;Y", "8.1;47.1")
    assert poses(path, Georeference("EPSG:4326")) == [pytest.approx((47.1, 8.1, None))]


def test_x_may_be_the_northing_where_the_crs_has_that_first(tmp_path):
    easting, northing = projected("EPSG:3006", 59.33, 18.07)
    for cells in (f"{easting};{northing}", f"{northing};{easting}"):
        (pose,) = poses(table(tmp_path, "x;y", cells), Georeference("EPSG:3006"))
        assert apart_m(pose, (59.33, 18.07)) < 0.01


def test_a_map_tells_its_own_frame_from_its_crs_by_where_they_put_the_table(tmp_path):
    london = Georeference("", Datum(51.5, -0.17), ("map", "EPSG:27700"))
    for cells in ("0;0", "{};{}".format(*projected(27700, 51.5, -0.17))):
        assert apart_m(poses(table(tmp_path, "x;y", cells), london)[0], (51.5, -0.17)) < 0.01
    tokyo = Georeference("", Datum(35.68, 139.76), ("map", "EPSG:6677"))
    with pytest.raises(PanolocError, match=r"may be in the map frame.* or in EPSG:6677"):
        poses(table(tmp_path, "easting;northing", "-6000;-35000"), tokyo)


@pytest.mark.parametrize(
    ("crs", "titles", "rows", "message"),
    [
        ("EPSG:99999", "x;y", ["1;2"], "PROJ does not know"),
        ("EPSG:4978", "x;y", ["1;2"], "no eastings and northings"),
        ("EPSG:2053", "x;y", ["1;2"], "counts west or south"),
        ("EPSG:2154", "x;y", ["6862000;652000"], "outside the area.*swapped"),
        ("EPSG:2154", "x;y", ["448000;411000"], "outside the area.*is that the table's CRS"),
        ("EPSG:2154", "x;y", ["652000;6862000", "652005;6862000", "0;0"], "line 4 lies outside"),
        ("EPSG:2154", "x;y", ["652000;6862000", "652005;"], "line 3: it has only one"),
        ("EPSG:2154", "x;y", ["652000;north"], "line 2: 'north' is not a decimal"),
        ("EPSG:2154", "heading", ["3"], "--crs needs columns"),
        ("EPSG:2154", "x;y;easting;northing", ["1;2;3;4"], "several positions"),
        ("EPSG:27700", "x;y", ["-0.17;51.5", "-0.171;51.5"], "look like degrees"),
        ("EPSG:6677", "x;y", ["-6000;-35000"], "x may be north or east"),
        ("EPSG:2263", "x_m;y_m", ["301000;64000"], "'x_m' is not in the unit.*US survey foot"),
        ("EPSG:2263", "x;y;altitude", ["990000;212000;30"], "altitude_m or altitude_ft"),
        ("EPSG:21413", "easting;northing", ["13500000;4430000"], "can only guess"),
        ("EPSG:26718", "x;y", ["585000;4511000"], "only to 10 m; install PROJ's grid"),
        ("EPSG:4277", "lat;lon", ["51.5;-0.17"], "name the longitude x"),
        ("map", "x;y", ["1;2"], "need --datum"),
        ("", "x;y", ["652000;6862000"], "6893 km from it.*--crs"),
        ("", "x;y", ["8.01;47.01", "8.02;47.01"], "look like degrees"),
        ("", "x;y", ["1,200;3.5"], "line 2: the ',' in '1,200' may be decimal"),
        ("", "x;y", ["1.200;3,5"], r"line 2: the '\.' in '1.200' may be decimal"),
        ("", "x;y;yaw", ["1;2;0.3"], "'yaw' may count.*yaw_enu_rad"),
        ("", "x;y;yaw_enu", ["1;2;0.3"], "'yaw_enu' may count"),
        ("", "x;y;yaw_enu_rad", ["1;2;90"], "line 2.*more than a whole turn"),
        ("", "x;y;yaw_enu_rad;pitch", ["1;2;0.3;2"], "pitch may be down"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, crs, titles, rows, message):
    with pytest.raises(PanolocError, match=message):
        poses(table(tmp_path, titles, *rows), Georeference(crs) if crs else SITE)


def test_a_lone_comma_is_decimal_only_between_semicolons(tmp_path):
    (pose,) = poses(table(tmp_path, "x;y", "1,200;3,500"), SITE)
    assert SITE.datum.to_enu(to_ecef(*pose[:2])) == pytest.approx([1.2, 3.5], abs=1e-3)
    with pytest.raises(PanolocError, match="may be decimal, or group thousands"):
        poses(table(tmp_path, "x;y", "1,200;3,500", delimiter="\t"), SITE)


def test_the_wrong_utm_zone_is_noticed_by_the_datum_or_by_the_files(tmp_path):
    positions = [(47.0, 8.0), (47.0001, 8.0)]
    path = table(tmp_path, "x;y", *("{};{}".format(*projected(32632, *one)) for one in positions))
    with pytest.raises(PanolocError, match="456 km from the datum"):
        poses(path, Georeference.given("EPSG:32633", (47, 8)))
    for number, (latitude, longitude) in enumerate(positions):
        Image.new("RGB", (64, 32)).save(tmp_path / f"{number}.jpg", exif=gps_exif(latitude + 2e-4, longitude))
    found = read_panoramas(tmp_path, None, Skipped(), Georeference("EPSG:32632"))
    assert [one.position for one in found] == [pytest.approx(one, abs=1e-8) for one in positions]
    with pytest.raises(PanolocError, match="from those in the files' GPS tags"):
        read_panoramas(tmp_path, None, Skipped(), Georeference("EPSG:32633"))
    path.unlink()
    with pytest.raises(PanolocError, match="--crs is for a table"):
        read_panoramas(tmp_path, None, Skipped(), Georeference("EPSG:32632"))


def test_a_missing_grid_is_named_and_not_fetched(tmp_path, caplog, monkeypatch):
    """PROJ itself stays offline here: only the switch that panoloc turns is watched."""
    turned = []
    monkeypatch.setattr("panoloc_core.geometry.projection.is_network_enabled", lambda: True)
    monkeypatch.setattr("panoloc_core.geometry.projection.set_network_enabled", turned.append)
    (row,) = read_table(table(tmp_path, "x;y", "527000;179000"), georeference=Georeference("EPSG:27700"))
    assert turned == [False, True]
    assert row.columns.projection.accuracy_m == 2
    assert "OSTN15" in caplog.text
