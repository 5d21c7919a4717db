import json

import numpy as np
import pytest

from panoloc_core import PanolocError
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.town.dataset import DATUM
from panoloc_core.train.division import divide, read_labels

from support import feature, square

NAMES = [f"day/{number}.jpg" for number in range(100)]
POINTS_M = np.array([to_ecef(*DATUM.to_geodetic(10.0 * number, 0)) for number in range(100)])


def by_file(path):
    return divide(POINTS_M, list(read_labels(NAMES, POINTS_M, path).values()))


def by_polygons(tmp_path, document):
    (path := tmp_path / "places.GeoJSON").write_text(json.dumps(document), encoding="utf-8-sig")
    return by_file(path)


def test_positions_alone_give_places_about_50_m_across_and_more_for_more_street():
    division = divide(POINTS_M)
    assert division.weak
    assert 15 <= len(division.names) <= 22
    assert distance_m(POINTS_M, division.centres_m[division.of]).max() < 36
    assert len(divide(POINTS_M[:50]).names) == pytest.approx(len(division.names) / 2, abs=1)


def test_polygons_with_holes_parts_and_one_inside_another(tmp_path):
    yard = feature("Yard", [square(100, 0, 55), square(100, 0, 5)])
    gates = feature("gate 3", [[square(60, 0, 5)], [square(500, 0, 5)]], "MultiPolygon")
    pin = feature("pin", [8, 47], "Point")
    division = by_polygons(tmp_path, {"type": "FeatureCollection", "features": [gates, yard, pin]})
    found = {name: np.flatnonzero(division.of == n).tolist() for n, name in enumerate(division.names)}
    assert found == {"Yard": [5, 7, 8, 9, 11, 12, 13, 14, 15], "gate 3": [6, 50]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (feature("", [square(0, 0, 50)]), "has no 'name'"),
        (feature("a", [[point[::-1] for point in square(0, 0, 50)]]), "longitude first"),
        (feature("far", [square(0, 900, 50)]), "no image was taken in 'far'"),
        (feature("a", [[[4e5, 5e6], [4e5, 6e6], [5e5, 6e6]]]), "WGS 84"),
        ([1, 2], "not a GeoJSON Feature"),
    ],
)
def test_bad_polygons_are_named(tmp_path, document, message):
    with pytest.raises(PanolocError, match=f"places.GeoJSON: .*{message}"):
        by_polygons(tmp_path, document)


def test_a_table_of_labels_as_people_save_it(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "Our places\n\nFilename;Label\n1.JPG;Depot\nday\\2.jpg;depot \n3.jpg;\n4.jpg;N/A\n"
    )
    division = by_file(path)
    assert (division.names, division.of[:5].tolist()) == (["Depot"], [-1, 0, 0, -1, -1])
    path.write_text("image,place\n1.jpg,a\nnight/2.jpg,b\n")
    with pytest.raises(PanolocError, match=r"line 3: no images are named night/2.jpg"):
        by_file(path)
