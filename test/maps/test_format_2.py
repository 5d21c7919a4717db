"""A map that the release of format 2 really builds, from this repository's history."""

import io
import json
import os
import subprocess
import sys
import tarfile

import numpy as np
import pytest

from panoloc_core import Camera, Localizer, Moment, add_panoramas
from panoloc_core.maps.map import Map
from panoloc_core.town.dataset import drive_stations

from support import QUICK_BUILD, ROOT, command, copy_street, errors, read_csv, write_csv

RELEASE = "41821be"
PANORAMAS = 26  # two streets, one of them on the demo's drive


@pytest.fixture
def released(tmp_path):
    """Runs that release's code."""
    archive = subprocess.run(
        ["git", "archive", RELEASE, "panoloc_core", "models"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this checkout lacks commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder := tmp_path / "release", filter="data")

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(folder)}
        done = subprocess.run(
            [*map(str, arguments)], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    return run


def test_it_opens_whole_answers_as_well_tracks_and_grows(demo, town, tmp_path, released):
    streets, path = copy_street(demo, tmp_path / "streets", PANORAMAS), tmp_path / "map"
    released(
        *[part.replace("= 16", "= 52") for part in QUICK_BUILD], streets, "--out", path, "--keypoints", "sift"
    )
    assert json.loads((path / "map.json").read_text())["version"] == 2
    stations = drive_stations(town)
    on_map = [n for n, at in enumerate(stations) if at.east_m < town.grid_x_m[0] and abs(at.north_m) < 42]
    rows = [row | {"image": demo / "town" / row["image"]} for row in read_csv(demo / "town/drive.csv")]
    truth = write_csv(tmp_path / "truth.csv", [rows[number] for number in on_map])

    released(sys.executable, "-m", "panoloc_core", "eval", path, truth, "--out", tmp_path / "then")
    command("eval", path, truth, "--out", tmp_path / "now")
    then, now = (json.loads((tmp_path / name / "metrics.json").read_text()) for name in ("then", "now"))
    assert now["fixes"] >= then["fixes"] > len(on_map) / 2
    assert now["within_m"]["2"] >= then["within_m"]["2"]
    assert now["wrong_fixes"] == 0
    assert "Every checksum holds" in command("map", "check", path)

    localizer, camera = Localizer.open(path), Camera.from_hfov(90)
    for number in on_map[:6]:
        fix = localizer.localize(rows[number]["image"], camera, moment=Moment(number / 2))
    assert errors(fix.tracked, stations[number])[0] < 2
    assert fix.place != "none"

    tokens = np.array(localizer.map.database.wide.stored_tokens)
    assert add_panoramas(path, copy_street(demo, tmp_path / "more", PANORAMAS + 2)).added == 2
    assert np.array_equal(Map.open(path, thorough=True).database.wide.stored_tokens[:PANORAMAS], tokens)
    assert Localizer.open(path).localize(rows[number]["image"], camera).status == "fix"
