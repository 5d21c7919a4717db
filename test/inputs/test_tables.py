import csv

import pytest
from hypothesis import given
from hypothesis.strategies import floats, from_regex, sampled_from

from panoloc_core import PanolocError
from panoloc_core.inputs.tables import read_table

HEADER = "image,latitude,longitude,heading\n"


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(row.image, row.position(), row.number("heading")) for row in read_table(path, ("latitude",))]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "é 1.jpg,51.5,-0.25,90",
        "\ufeffImage;Latitude;Longitude;Heading\r\né 1.jpg;51,5;-0,25;90\r\n;;;\r\n",
        "Image survey, May\n\nfile_name\tLAT\tlng\tAzimuth (deg)\n\né 1.jpg\t51.5\t\N{MINUS SIGN}0.25\t90°\n",
        'notes, heading_deg, lon, lat, filename\n"a, b", 9e1, "-0,25", 51.5, "é 1.jpg",\n',
        "image,GPSLatitude,GPSLatitudeRef,GPSLongitude,GPSLongitudeRef,heading\né 1.jpg,51.5,N,0.25,W,90",
        "sep=;\rimage;lat;lon;heading\ré 1.jpg;51.5;-0.25;90\r",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path / "t.csv", text) == [("é 1.jpg", (51.5, -0.25), 90)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        (HEADER, "no rows"),
        ("image,lat,lon,heading (rad)\na.jpg,1,2,3", "in degrees"),
        ("image,x,y\na.jpg,1,2", "no latitude column"),
        (HEADER + "a.jpg,51,5,-0,25,90", "line 2: more cells"),
        ("title\n" + HEADER + "\na.jpg,north,0,0", "line 4: latitude is 'north'"),
        (HEADER + "a.jpg,151.2,-33.8,0", "swapped"),
        (HEADER + "a.jpg,1,2,9000", "compass degrees"),
        (HEADER + '"a.jpg,1,2,3\nb.jpg,1,2,3\nc.jpg,1,2,3', "quote"),
        ((HEADER + "é.jpg,1,2,3").encode("cp1252"), "UTF-8"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(PanolocError, match=rf"t\.csv.*{message}"):
        read(tmp_path / "t.csv", content)


@given(
    from_regex(r'[a-z][a-zé ,;"]{0,9}\.jpg', fullmatch=True),
    floats(-90, 90),
    floats(-180, 180),
    sampled_from(",;\t"),
)
def test_what_a_csv_writer_writes_is_read_back(tmp_path_factory, name, latitude, longitude, delimiter):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [["image", "lat", "lon"], [name, latitude, longitude]]
        )
    assert read(path, path.read_bytes()) == [(name, (latitude, longitude), None)]
