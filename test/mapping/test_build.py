import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from panoloc_core import BuildConfig, Camera, Localizer, PanolocError, build_map
from panoloc_core.geometry.geodesy import Datum, distance_m, to_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.geometry.sphere import Extent
from panoloc_core.inputs.panoramas import Panorama
from panoloc_core.mapping.headings import doubtful_headings
from panoloc_core.maps.map import Map
from panoloc_core.town.dataset import Station, panorama_stations, render_frame, render_panorama

from support import QUICK_BUILD, crop_tags, gpano, gps_exif, panoloc, read_csv, write_csv


def test_tilted_and_cropped_panoramas_across_the_equator_and_the_antimeridian(town, tmp_path, few_views):
    stations = panorama_stations(town)[:8]
    middle, origin = stations[3], Datum(0.00001, 179.99999)

    def geodetic(at):
        return origin.to_geodetic(at.east_m - middle.east_m, at.north_m - middle.north_m)

    (folder := tmp_path / "in").mkdir()
    for number, at in enumerate(stations):
        image = Image.fromarray(render_panorama(town, at, 1080, pitch_deg=12, roll_deg=-9).rgb).crop(
            (0, 90, 1080, 390)
        )
        tags = crop_tags(1080, 0, 90, 1080, 300) | {"PosePitchDegrees": 12, "PoseRollDegrees": -9}
        image.save(folder / f"{number}.jpg", exif=gps_exif(*geodetic(at), at.heading_deg), xmp=gpano(**tags))
    localizer = Localizer(build_map(folder, tmp_path / "map"))
    for a, b in ((2, 3), (3, 4), (4, 5)):
        at = Station(
            (stations[a].east_m + stations[b].east_m) / 2, (stations[a].north_m + stations[b].north_m) / 2, 3
        )
        fix = localizer.localize(render_frame(town, at).rgb, Camera.from_hfov(90))
        assert distance_m(to_ecef(fix.latitude, fix.longitude), to_ecef(*geodetic(at))) < 1
        assert abs(wrap_deg(fix.heading_deg - 3)) < 1


def test_bad_panoramas_are_named_and_counted_and_stuck_headings_derived(street, tmp_path):
    rows = read_csv(street / "positions.csv")
    stuck = [row | {"heading": "77"} for row in rows]
    stuck[2]["heading"] = ""
    extra = [stuck[0] | {"image": "half.jpg"}, stuck[0] | {"image": "lonely.jpg", "latitude": "48"}]
    write_csv(street / "positions.csv", stuck + extra)
    (street / "text.jpg").write_text("not an image")
    (street / "half.jpg").write_bytes((street / "0000.jpg").read_bytes()[:20_000])
    for name in ("nowhere.jpg", "lonely.jpg"):
        shutil.copy(street / "0000.jpg", street / name)

    run = panoloc(street, "--out", tmp_path / "map", start=QUICK_BUILD)
    assert "8 panoramas, 4 skipped" in run.stdout, run.stderr
    for line in (
        "text.jpg: not an image",
        "half.jpg: cannot read",
        "nowhere.jpg: no position",
        "lonely.jpg: its heading",
    ):
        assert f"Skipped {line}" in run.stderr
    poses = Map.open(tmp_path / "map").database.poses
    assert np.abs(wrap_deg(poses["heading_deg"] - [float(row["heading"]) for row in rows])).max() < 8


def test_a_stuck_heading_that_cannot_be_derived_is_refused_unless_trusted(street, tmp_path, few_views):
    rows = read_csv(street / "positions.csv")
    write_csv(street / "positions.csv", [rows[0] | {"heading": "0"}, rows[7] | {"heading": "0"}])
    with pytest.raises(PanolocError, match="heading column of positions"):
        build_map(street, tmp_path / "map")
    built = build_map(street, tmp_path / "map", config=BuildConfig(trust_headings=True))
    assert built.database.poses["heading_deg"].tolist() == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("headings", "expected"),
    [
        ([10, 20, 20, 30, None, 0], [0, 0, 0, 0, 1, 1]),
        ([45, 45, 45, 50], [1, 1, 1, 0]),
        ([*range(1, 30), *[77] * 12], [0] * 29 + [1] * 12),
        ([*range(1, 50), *[77] * 5], [0] * 49 + [1] * 5),
        ([45], [0]),
    ],
)
def test_which_headings_are_doubted(headings, expected):
    panoramas = [Panorama(Path(), "a.jpg", (1, 2), None, heading, 0, 0, Extent(), "") for heading in headings]
    assert doubtful_headings(panoramas).tolist() == expected


def test_a_killed_build_leaves_the_old_map_and_resumes_to_the_same_result(demo, street, tmp_path, few_views):
    out = Path(shutil.copytree(demo / "map", tmp_path / "map"))
    before = Map.open(out).meta
    with subprocess.Popen([*QUICK_BUILD, street, "--out", out]) as build:
        while len(list(out.glob(".panoloc-build/checkpoints/[!.]*"))) < 3:
            assert build.poll() is None
            time.sleep(0.01)
        build.kill()
    assert Map.open(out).meta == before

    assert re.search("Resuming: [3-8] of 8", panoloc(street, "--out", out, start=QUICK_BUILD).stderr)
    build_map(street, tmp_path / "fresh")
    resumed, fresh = (
        json.loads((path / "map.json").read_text())["sha256"] for path in (out, tmp_path / "fresh")
    )
    assert resumed | {"meta.json": ""} == fresh | {"meta.json": ""}
    assert Map.open(out).meta == Map.open(tmp_path / "fresh").meta.model_copy(update={"datum": before.datum})
    assert len(list(out.iterdir())) == 2


def test_a_table_with_latitude_and_longitude_swapped_throughout_is_refused(street, tmp_path, few_views):
    rows = read_csv(street / "positions.csv")
    write_csv(
        street / "positions.csv", [r | {"latitude": r["longitude"], "longitude": r["latitude"]} for r in rows]
    )
    with pytest.raises(PanolocError, match="latitude and longitude swapped"):
        build_map(street, tmp_path / "map")


def test_a_map_that_loses_its_distant_panoramas_still_refuses_strangers(demo, street, tmp_path, few_views):
    rows = read_csv(street / "positions.csv")
    lost = [row | {"latitude": 47.1 + n / 100, "heading": ""} for n, row in enumerate(rows[2:])]
    write_csv(street / "positions.csv", rows[:2] + lost)
    localizer = Localizer(build_map(street, tmp_path / "map"))
    assert len(localizer.map.database) == 2
    for stranger in sorted((demo / "town/off-map").iterdir())[:8]:
        assert localizer.localize(stranger, Camera.from_hfov(90)).status == "no_fix"
