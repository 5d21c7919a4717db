"""Columns that look like a position or a heading are read rightly, or refused by name."""

import logging
import math

import pytest
from hypothesis import given
from hypothesis.strategies import booleans, integers, sampled_from
from PIL import Image

from panoloc_core import PanolocError
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.panoramas import Skipped, read_panoramas
from panoloc_core.inputs.tables import read_table

from support import gps_exif

IN_EXIF = (47.0, -122.0, 99.0)
POSE = (47.62, -122.35, 90.0)
FRAMES = FrameReader(CameraOptions(hfov_deg=90))


def panoramas(folder, text, names=("a.jpg",)):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (64, 32)).save(folder / name, exif=gps_exif(*IN_EXIF))
    (folder / "positions.csv").write_text(text, encoding="utf-8")
    return read_panoramas(folder, None, Skipped())


def pose(folder, titles, cells):
    (found,) = panoramas(folder, f"image;{titles}\na.jpg;{cells}\n")
    return *found.position, found.heading_deg


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        ("Latitude (°N);Longitude (°W);heading", "47.62;122.35;90"),
        ("lat_n;lon_west;Heading (°T)", "47.62;122.35;90"),
        ("lat;Longitude (west positive, east negative);hdg", "47.62;122.35;90"),
        ("Latitude (N/S);Longitude (E/W);heading", "47.62;-122.35;90"),
        ("Latitude (d m s);Longitude (west negative);heading", "47 37 12;-122.35;90"),
        ("lat;Longitude (E+ W-);heading", "47.62;-122.35;90"),
        ("lat;lon;Heading (degrees east of north)", "47.62;-122.35;90"),
        ("lat;lon;Heading (north=0, east=90)", "47.62;-122.35;90"),
        ("lat;lon;Heading (relative to true north)", "47.62;-122.35;90"),
        ("lat_wgs84;lon_wgs84;true_heading", "47.62;-122.35;90"),
        ("decimalLatitude;decimalLongitude;cameraHeading", "47.62;-122.35;90"),
        ("lattitude;longtitude;heading", "47.62;-122.35;90"),
        ("gpslat;gpslon;compass_heading", "47.62;-122.35;90"),
        ("EXIF:GPSLatitude;Composite:GPSLongitude;XMP-GPano:PoseHeadingDegrees", "47.62;-122.35;90"),
        ("lat;lat_dir;lon;lon_dir;heading", "47.62;N;122.35;W;90"),
        ("lat_rad;Longitude (radians);heading", f"{math.radians(47.62)};{math.radians(-122.35)};90"),
        ("lat;lon;heading (rad);heading (deg)", "47.62;-122.35;1.57;90"),
        ("lat;lon;Heading (magnetic);true_heading", "47.62;-122.35;75;90"),
        ("lat;lon;heading;x;y;yaw;course", "47.62;-122.35;90;1;2;3;4"),
        ("GPSPosition;GPSImgDirection", "47.62 -122.35;90"),
        ("GPSPosition;GPSImgDirection", "47 deg 37' 12.00\" N, 122 deg 21' 0.00\" W;90"),
        ("lat;lon;heading", "47,37.2N;122,21,0W;90 deg"),
    ],
)
def test_a_clear_title_is_read(tmp_path, titles, cells):
    assert pose(tmp_path, titles, cells) == pytest.approx(POSE)


@pytest.mark.parametrize(
    ("titles", "cells"),
    [
        ("Heading (magnetic)", "350"),
        ("mag_heading", "350"),
        ("Heading (°M)", "350"),
        ("GPSImgDirection;GPSImgDirectionRef", "350;Magnetic North"),
    ],
)
def test_a_magnetic_heading_is_turned_to_true_north(tmp_path, titles, cells):
    def heading(year):
        return pose(tmp_path, f"lat;lon;time;{titles}", f"47.62;-122.35;{year}-06-01 12:00:00;{cells}")[2]

    assert heading(2025) == pytest.approx(5, abs=0.3)  # Seattle's declination is 15° east
    assert heading(2010) > heading(2025) + 1  # and shrinks


@pytest.mark.parametrize(
    ("titles", "cells", "message"),
    [
        ("Y;X;heading", "47.62;-122.35;90", "'Y' and 'X'.*named latitude and longitude"),
        ("Easting;Northing;heading", "548000;5274000;90", "'Easting' and 'Northing'"),
        ("E;N;heading", "548000;5274000;90", "'E' and 'N'"),
        ("xcoord;ycoord;heading", "-122.35;47.62;90", "'xcoord' and 'ycoord'"),
        ("x (km);y (km);heading", "548;5274;90", r"'x \(km\)' and"),
        ("x_ned;y_ned;heading", "1;2;90", "'x_ned' and 'y_ned'"),
        ("pos_x;pos_y;heading", "1;2;90", "'pos_x' and 'pos_y'"),
        ("geometry;heading", "POINT (-122.35 47.62);90", "'geometry'"),
        ("start_lat;start_lon;heading", "47.62;-122.35;90", "'start_lat' and 'start_lon'"),
        ("latitudeE7;longitudeE7;heading", "476200000;-1223500000;90", "'latitudeE7'"),
        ("lat (NMEA);lon (NMEA)", "0037.2;0021.0", r"'lat \(NMEA\)' must be in degrees"),
        ("lat (GCJ-02);lon (GCJ-02)", "39.9;116.4", "not on WGS 84"),
        ("lat_deg;lat_min;lon_deg;lon_min", "47;37.2;-122;21", "'lat_deg' and 'lat_min'"),
        ("lat;Longitude (°W)", "47.62;-122.35", r"line 2.*'Longitude \(°W\)' could be E or W"),
        ("lat;lon;lon_ref", "47.62;122.35;Ouest", "E or W under 'lon_ref'"),
        ("lat;lon;lon_ref", "47.62;122.35 E;W", "needs E under 'lon_ref'"),
        ("lat;lon", "12.35 W;47.62 N", "swapped"),
        ("lat;lon", "47.62;-122.35 W", "hemisphere twice"),
        ("lat;lon", "47 73 12;-122.35", "over 60"),
        ("lat;lon", "47.5 37;-122.35", "fraction"),
        ("lat;lon;yaw", "47.62;-122.35;90", "'yaw'.*as 'heading'"),
        ("lat;lon;qx;qy;qz;qw", "47.62;-122.35;0;0;0;1", "'qz' and 'qw'"),
        ("lat;lon;course", "47.62;-122.35;90", "'course' is the direction of travel"),
        ("lat;lon;gps_heading", "47.62;-122.35;90", "'gps_heading'"),
        ("lat;lon;orientation", "47.62;-122.35;90", "'orientation'"),
        ("lat;lon;heading_rad", "47.62;-122.35;1.57", "'heading_rad'.*in degrees"),
        ("lat;lon;Heading (CCW from east)", "47.62;-122.35;0", "clockwise from true north"),
        ("lat;lon;Heading (0 = east)", "47.62;-122.35;0", "clockwise from true north"),
        ("lat;lon;Heading (relative to the car)", "47.62;-122.35;0", "clockwise from true north"),
        ("Heading (magnetic)", "90", "magnetic, and the row has no position"),
    ],
)
def test_an_unclear_column_is_refused_by_name(tmp_path, titles, cells, message):
    with pytest.raises(PanolocError, match=rf"positions\.csv.*{message}"):
        pose(tmp_path, titles, cells)


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("yaw", ""),
        ("camera_direction", "front"),
        ("Orientation", "1"),
        ("GPSTrack", "12.5"),
        ("heading_error", "2"),
        ("yaw_rate", "0.1"),
    ],
)
def test_a_column_that_only_sounds_like_a_heading_leaves_it_to_the_file(tmp_path, title, cell):
    assert pose(tmp_path, f"lat;lon;{title}", f"47.62;-122.35;{cell}") == (47.62, -122.35, 99)


@pytest.mark.parametrize(
    ("title", "cell"), [("location", "12 High Street"), ("XResolution", "72"), ("n", "7")]
)
def test_a_column_that_only_sounds_like_a_position_leaves_it_to_the_file(tmp_path, title, cell):
    assert pose(tmp_path, f"heading;{title}", f"90;{cell}") == (47, -122, 90)


def test_the_log_names_the_columns_used_and_passed_over(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    pose(tmp_path, "lat_wgs84;longitude;heading;yaw;notes", "47.62;-122.35;90;1;dry")
    assert "using the columns image, 'lat_wgs84' as latitude, longitude, heading\n" in caplog.text
    assert "not using the columns 'yaw'\n" in caplog.text


def test_numbers_under_unknown_titles_are_named_if_a_part_of_the_pose_is_missing(tmp_path, caplog):
    pose(tmp_path, "lat;lon;heading;speed", "47.62;-122.35;90;3")
    assert not caplog.text
    pose(tmp_path, "Breite;Länge;heading;notes", "47.62;-122.35;90;dry")
    assert "no latitude or longitude column, and these are not understood: 'Breite', 'Länge'\n" in caplog.text
    pose(tmp_path, "lat;lon;cap", "47.62;-122.35;90")
    assert "no heading column, and these are not understood: 'cap'" in caplog.text


@pytest.mark.parametrize(("last", "warns"), [(3.1, True), (31, False)])
def test_headings_that_may_be_radians_are_named(tmp_path, caplog, last, warns):
    rows = "".join(f"{n}.jpg,47.6{n},-122,{heading}\n" for n, heading in enumerate((0.1, 1.5, 1.6, -2, last)))
    (tmp_path / "t.csv").write_text(f"image,lat,lon,heading\n{rows}")
    FRAMES.with_truth(tmp_path / "t.csv")
    assert ("radians" in caplog.text) == warns


def test_only_a_command_that_needs_a_column_refuses_it(tmp_path):
    (table := tmp_path / "t.csv").write_text("image,x,y,yaw\na.jpg,1,2,3")
    assert [frame.name for frame in FRAMES.open([table])] == ["a.jpg"]
    with pytest.raises(PanolocError, match="no latitude or longitude column: columns 'x' and 'y'"):
        FRAMES.with_truth(table)


@pytest.mark.parametrize(
    "cells",
    [
        '"47 deg 37\' 12.00"" N",North,"122 deg 21\' 0.00"" W",West,4.5 m Below Sea Level,Below Sea Level,'
        "90,True North,3 m",
        '"47 deg 37\' 12.00""",North,"122 deg 21\' 0.00""",West,4.5 m,Below Sea Level,90,True North,3 m',
        "47.62,N,-122.35,W,-4.5,1,90,T,3",
        "47.62,N,122.35,W,4.5,1,90,T,3",
    ],
    ids=["composite", "GPS group", "composite with -n", "GPS group with -n"],
)
def test_exiftools_tables(tmp_path, cells):
    header = (
        "SourceFile,FileName,GPSLatitude,GPSLatitudeRef,GPSLongitude,GPSLongitudeRef,GPSAltitude,"
        "GPSAltitudeRef,GPSImgDirection,GPSImgDirectionRef,GPSHPositioningError"
    )
    names = ("day1/a.jpg", "day2/a.jpg")
    rows = f"./{names[0]},a.jpg,{cells}\n./{names[1]},a.jpg,,,,,,,,,\n"
    listed, blank = panoramas(tmp_path, f"{header}\n{rows}", names)
    assert (*listed.position, listed.heading_deg, listed.altitude_m) == pytest.approx((*POSE, -4.5))
    assert listed.sigma_m == pytest.approx(3 / math.sqrt(2))
    assert (*blank.position, blank.heading_deg) == IN_EXIF


def test_an_altitude_in_feet(tmp_path):
    (found,) = panoramas(tmp_path, "image,heading,altitude_ft\na.jpg,90,100")
    assert found.altitude_m == pytest.approx(30.48)


def test_a_table_that_lost_the_sign_of_west_is_noticed(tmp_path):
    assert panoramas(tmp_path, "image,GPSLatitude,GPSLongitude\na.jpg,47.0001,122.0001") == []
    read_panoramas(tmp_path, None, skipped := Skipped())
    assert "minus sign" in skipped["a.jpg"]


SPELLINGS = [
    "{d} deg {m}' {s:.2f}\" {letter}",
    "{d}°{m:02}\N{PRIME}{s:05.2f}\N{DOUBLE PRIME}{letter}",
    "{d}° {m}\N{RIGHT SINGLE QUOTATION MARK} {s:.2f}'' {word}",
    "{letter}{d:03}°{minutes:.8f}'",
    "{letter} {d} {m} {s:.2f}",
    "{sign}{d}:{m:02}:{s:05.2f}",
    "{sign}{d} {m} {s:.2f}",
    "{sign}{d}d{m}m{s:.2f}s",
    "{d} {m} {s:.2f}{lower}",
    "{degrees:.10f}°{letter}",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
@given(
    d=integers(0, 89),
    m=integers(0, 59),
    hundredths=integers(0, 5999),
    south=booleans(),
    west=booleans(),
    point=sampled_from(".,"),
)
def test_degrees_minutes_and_seconds(tmp_path_factory, spelling, d, m, hundredths, south, west, point):
    minutes = m + hundredths / 6000
    degrees = d + minutes / 60

    def cell(word, negative):
        parts = {"d": d, "m": m, "s": hundredths / 100, "minutes": minutes, "degrees": degrees}
        names = {"word": word, "letter": word[0], "lower": word[0].lower(), "sign": "-" * negative}
        return spelling.format(**parts, **names).replace(".", point)

    table = tmp_path_factory.getbasetemp() / "sexagesimal.csv"
    cells = cell("South" if south else "North", south), cell("West" if west else "East", west)
    table.write_text("image;lat;lon\na.jpg;{};{}\n".format(*cells), encoding="utf-8")
    expected = -degrees if south else degrees, -degrees if west else degrees
    assert read_table(table)[0].position() == pytest.approx(expected, abs=1e-9)
