import os
import resource
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from panoloc_core import Camera, Config, Localizer, PanolocError, add_panoramas, build_map
from panoloc_core.mapping.add import Change
from panoloc_core.mapping.check import check_map
from panoloc_core.maps.map import Map
from panoloc_core.town.dataset import DATUM, Station, panorama_stations, render_frame

from support import command, errors, read_csv, write_csv

HOSTILE = "<img src=x onerror=alert(1)>"


def some(demo, folder, numbers, **cells):
    folder.mkdir()
    rows = [read_csv(demo / "town/panoramas/positions.csv")[number] | cells for number in numbers]
    for row in rows:
        shutil.copy(demo / "town/panoramas" / row["image"], folder)
    write_csv(folder / "positions.csv", rows)
    return folder


@pytest.fixture(scope="module")
def first(demo, tmp_path_factory):
    """A street with a gap."""
    folder = tmp_path_factory.mktemp("first")
    with patch("panoloc_core.mapping.views.MIN_VIEWS", 16):
        build_map(
            some(demo, folder / "in", [0, 1, 2, 3, 8, 9, 10], author="A", licence="CC0-1.0"), folder / "map"
        )
    shutil.rmtree(folder / "in")
    return folder / "map"


@pytest.fixture
def copy(first, tmp_path, monkeypatch):
    monkeypatch.setattr("panoloc_core.mapping.views.MAX_VIEWS", 8)  # which makes recalibrating quick
    return Path(shutil.copytree(first, tmp_path / "map"))


def test_a_gap_is_found_and_filled_while_the_map_is_open(demo, town, copy, tmp_path):
    running, at = Localizer.open(copy), panorama_stations(town)[5]
    frame = render_frame(town, at := Station(at.east_m + 3, at.north_m + 1, 10)).rgb, Camera.from_hfov(90)
    before = running.localize(*frame)
    assert check_map(copy, tmp_path / "check.html", Config()).gaps == [(3, 4)]

    rows = read_csv((more := some(demo, tmp_path / "more", range(4, 8), author=HOSTILE)) / "positions.csv")
    for row, true, off_m in zip(rows, panorama_stations(town)[4:], (2, -2, 3, 1), strict=False):
        row["latitude"], row["longitude"] = DATUM.to_geodetic(true.east_m + off_m, true.north_m + 2)
        row["heading"] = ""
    write_csv(more / "positions.csv", rows)
    assert "4 added, 0 replaced" in command("map", "add", copy, more, "--gnss-sigma", 6)

    assert running.localize(*frame) == before
    old, grown = running.map, Map.open(copy, thorough=True)
    assert (grown.meta.names[:7], grown.meta.datum) == (old.meta.names, old.meta.datum)
    assert np.array_equal(grown.database.ecef_m[:7], old.database.ecef_m)
    assert np.array_equal(grown.cells.of_panorama[:7], old.cells.of_panorama)
    assert (grown.cells.of_panorama >= 0).all()
    for name, part in old.database.stored(5).items():
        assert np.array_equal(grown.database.stored(5)[name], part)
    assert grown.database.poses["stated_sigma_m"].tolist() == [2] * 7 + [6] * 4
    assert grown.database.poses["sigma_m"][7:].min() > old.database.poses["sigma_m"].max()
    tried = np.load(grown.folder / "trials.npy")["panorama"]  # the old panoramas' files are gone
    assert tried.min() < 7 <= tried.max()
    assert grown.meta.calibration.weights != old.meta.calibration.weights
    fix = Localizer(grown).localize(*frame)
    assert fix.panorama in ("0005.jpg", "0006.jpg")
    assert max(errors(fix, at)) < 0.7  # the old panoramas have pulled the new ones into place
    assert not check_map(copy, tmp_path / "check.html", Config()).gaps
    assert "7 panoramas by A, under CC0-1.0" in (info := command("map", "info", copy))
    assert f"4 panoramas by {HOSTILE}" in info
    assert add_panoramas(copy, more) == Change(0, 0, 4, 0)


def test_a_name_replaces_only_near_its_panorama_and_only_if_it_can_be_read(demo, copy, tmp_path):
    old, again = Map.open(copy), some(demo, tmp_path / "again", [1, 2])
    Image.open(again / "0001.jpg").convert("L").save(again / "0001.jpg")
    (again / "0002.jpg").write_bytes((again / "0002.jpg").read_bytes()[:20_000])
    assert add_panoramas(copy, again) == Change(0, 1, 0, 1)
    new = Map.open(copy)
    assert new.meta.names == old.meta.names
    assert [np.array_equal(new.thumbnail(n), old.thumbnail(n)) for n in range(3)] == [True, False, True]

    assert add_panoramas(copy, again) == Change(0, 0, 1, 1)

    (row,) = read_csv((swapped := some(demo, tmp_path / "swapped", [11])) / "positions.csv")
    write_csv(swapped / "positions.csv", [row | {"latitude": row["longitude"], "longitude": row["latitude"]}])
    with pytest.raises(PanolocError, match="swapped"):
        add_panoramas(copy, swapped)

    moved = some(demo, tmp_path / "moved", [1], latitude="47.5")
    with pytest.raises(PanolocError, match=r"another 0001\.jpg.*--replace"):
        add_panoramas(copy, moved)
    assert add_panoramas(copy, moved, replace=True).replaced == 1


def test_a_look_alike_is_drawn_and_its_name_stays_text(demo, copy, tmp_path):
    twin = some(demo, tmp_path / "twin", [1])
    (twin / "0001.jpg").rename(twin / (name := f"{HOSTILE}.jpg"))
    (row,) = read_csv(twin / "positions.csv")
    write_csv(twin / "positions.csv", [row | {"image": name, "latitude": float(row["latitude"]) + 0.003}])
    add_panoramas(copy, twin)
    assert set(check_map(copy, page := tmp_path / "check.html", Config()).twins[0].panoramas) == {1, 7}
    assert HOSTILE not in page.read_text()
    assert "&lt;img src=x" in page.read_text()


@pytest.mark.parametrize("most_bytes", [100_000, 5_000_000])
def test_a_full_disk_loses_nothing(demo, copy, tmp_path, most_bytes):
    """A limit on the size of files fails a write as a full disk does: a checkpoint's, or a model's."""
    before, more = Map.open(copy).fingerprint, some(demo, tmp_path / "more", [4])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
    try:
        with pytest.raises(PanolocError, match="Nothing is lost"):
            add_panoramas(copy, more)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Map.open(copy, thorough=True).fingerprint == before
    assert add_panoramas(copy, more).added == 1
    assert len(os.listdir(copy)) == 2
