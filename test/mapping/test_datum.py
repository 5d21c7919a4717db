import json
from pathlib import Path

import numpy as np
import pytest
from pyproj import Transformer

from panoloc_core import BuildConfig, PanolocError, add_panoramas, build_map
from panoloc_core.geometry.geodesy import Datum, to_ecef
from panoloc_core.geometry.sphere import Extent
from panoloc_core.inputs.panoramas import Panorama
from panoloc_core.mapping.datum import Origin
from panoloc_core.maps.map import Map

from support import command, read_csv, write_csv

SITE = Datum(47.05, 7.9)  # 9 km from the town


def in_metres(rows):
    """The rows with x and y from the site's datum in place of their degrees."""
    points_m = [SITE.to_enu(to_ecef(float(row["latitude"]), float(row["longitude"]))) for row in rows]
    rest = [{name: row[name] for name in ("image", "heading", "hfov") if name in row} for row in rows]
    return [row | {"x": x, "y": y} for row, (x, y) in zip(rest, points_m, strict=True)]


def test_a_map_from_eastings_keeps_its_datum_and_takes_tables_in_either_frame(
    street, demo, tmp_path, few_views
):
    rows, out = read_csv(street / "positions.csv"), tmp_path / "map"
    to_grid = Transformer.from_crs(4326, 21781)  # Switzerland's old grid, whose shift is good to 1.5 m
    eastings = [
        dict(zip(("x", "y"), to_grid.transform(row["latitude"], row["longitude"]), strict=True))
        | {"image": row["image"], "heading": row["heading"]}
        for row in rows
    ]
    write_csv(street / "positions.csv", eastings)
    printed = command("map", "build", street, "--out", out, "--datum", "47.05,7.9", "--crs", "EPSG:21781")
    assert "Datum: 47.05000000, 7.90000000" in printed
    poses = Map.open(out).database.poses
    degrees = [[float(row["latitude"]), float(row["longitude"])] for row in rows]
    assert poses["recorded"][:, :2] == pytest.approx(np.array(degrees), abs=1e-7)
    assert poses["stated_sigma_m"] == pytest.approx(np.hypot(2, 1.5 / np.sqrt(2)))

    assert add_panoramas(out, street).unchanged == 8
    with pytest.raises(PanolocError, match="only a build changes"):
        add_panoramas(out, street, config=BuildConfig(datum=(47, 8)))
    assert Origin.proposed(out, BuildConfig()) == Origin((47.05, 7.9), given=True)

    frames = [row | {"image": demo / "town" / row["image"]} for row in read_csv(demo / "town/drive.csv")[:2]]
    errors_m = []
    for truth in (frames, in_metres(frames)):
        command("eval", out, write_csv(tmp_path / "truth.csv", truth), "--out", tmp_path, "--no-track")
        errors_m.append(json.loads((tmp_path / "metrics.json").read_text())["error_m"])
    assert errors_m[1] == pytest.approx(errors_m[0], abs=0.01)


def test_metres_are_not_taken_from_a_datum_that_the_user_never_chose(demo, street, tmp_path):
    write_csv(street / "positions.csv", in_metres(read_csv(street / "positions.csv")))
    with pytest.raises(PanolocError, match=r"'x' and 'y'.*--datum"):
        build_map(street, tmp_path / "map")
    (copy := tmp_path / "copy").mkdir()
    for part in (demo / "map").glob("data-*"):
        (copy / part.name).symlink_to(part)
    (copy / "map.json").write_bytes((demo / "map/map.json").read_bytes())
    for refused in (lambda: build_map(street, copy), lambda: add_panoramas(copy, street)):
        with pytest.raises(PanolocError, match=r"'x' and 'y'.*--crs map"):
            refused()


def test_a_far_datum_is_refused_if_it_is_given_and_dropped_if_it_is_an_old_maps():
    london = [Panorama(Path(), "a.jpg", (51.5, -0.17), None, 0, 0, 0, Extent(), "")]
    for datum, advice in (
        ((-0.17, 51.5), "latitude comes first"),
        ((51.5, 0.17), "24 km.*west are negative"),
    ):
        with pytest.raises(PanolocError, match=advice):
            Origin(datum, True).checked(london, BuildConfig(datum=datum))
        assert Origin(datum, True).checked(london, BuildConfig()) == Origin(None, False)
    assert Origin((51.4, -0.1), True).checked(london, BuildConfig()) == Origin((51.4, -0.1), True)


def test_how_a_datum_may_be_written():
    for written in ("-33.9,151.2", "-33.9, 151.2", "[-33.9 151.2]", (-33.9, 151.2), np.array([-33.9, 151.2])):
        assert BuildConfig(datum=written).datum == (-33.9, 151.2)
    for written in ("151.2,-33.9", "47,5,8,2", "47,8,400", "nan,8", "", 47):
        with pytest.raises(PanolocError, match="datum"):
            BuildConfig(datum=written)
