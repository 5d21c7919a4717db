"""The hard town: what repeats, what changes between survey and drive, and what is written."""

from __future__ import annotations

import csv
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from panoloc_core.arrays import Array
from panoloc_core.geometry.rotations import enu_from_camera
from panoloc_core.town import bag
from panoloc_core.town.dataset import DATUM, Odometry, Station
from panoloc_core.town.hard import DriveSample, HardTown, write_hard_dataset
from panoloc_core.town.layout import Town
from panoloc_core.town.render import Category, render
from panoloc_core.town.seasons import DULL, fell_trees
from panoloc_core.town.surfaces import Quad, Quads


@pytest.fixture(scope="module")
def hard() -> HardTown:
    return HardTown.generate(0)


def frame_at(hard: HardTown, station: Station) -> Array:
    return hard.render(DriveSample(0.0, station, Odometry(0, 0, 0))).astype(np.float32)


def walls(town: Town) -> list[Quad]:
    """What is built and stands on the ground: all but awnings, cornices, gables and roofs."""
    return [quad for quad in town.quads if quad.category == Category.CONSTRUCTION and quad.corner_m[2] == 0]


def house_fronts(town: Town) -> list[Quad]:
    uses = Counter(quad.texture for quad in walls(town))
    return [quad for quad in walls(town) if uses[quad.texture] > 10 and np.linalg.norm(quad.right_m) < 7]


def texels(town: Town, quad: Quad) -> Array:
    left, top, width, height = town.atlas.boxes_px[quad.texture].astype(int)
    return town.atlas.rgba[top : top + height, left : left + width, :3]


def test_the_survey_is_small_and_on_map_goes_by_distance(hard: HardTown) -> None:
    assert all(110 <= len(HardTown.generate(seed).panorama_stations) <= 150 for seed in range(5))
    east_m, north_m = hard.grid.xs_m[3], hard.grid.ys_m[1]
    coverage = [hard.on_map(Station(east_m + beyond_m, north_m, 90)) for beyond_m in (0, 5, 7, 29, 31)]
    assert coverage == ["on", "on", "edge", "edge", "off"]


def test_frames_a_house_apart_look_the_same(hard: HardTown) -> None:
    street_m = hard.grid.ys_m[1]
    on_street = [quad for quad in house_fronts(hard.later) if abs(quad.corner_m[1] - street_m) < 8]
    house = min(on_street, key=lambda quad: abs(quad.corner_m[0] - hard.grid.xs_m[2] - 35))
    period_m = abs(house.right_m[0])
    first, half_on, one_on, two_on = (
        cv2.blur(frame_at(hard, Station(house.corner_m[0] + houses * period_m, street_m - 1.5, 90)), (3, 3))
        for houses in (0, 0.5, 1, 2)
    )
    near_houses = np.s_[:110, np.r_[:120, 280:400]]
    out_of_step = np.median(np.abs(half_on - first)[near_houses])
    for in_step in (one_on, two_on):
        assert np.median(np.abs(in_step - first)[near_houses]) < out_of_step / 4


def test_terraces_line_most_streets_and_recur_off_the_map(hard: HardTown) -> None:
    houses = house_fronts(hard.survey)
    frontage_m = sum(kerb.length_m for kerb in hard.survey.kerbs)
    assert 0.6 < sum(np.linalg.norm(house.right_m) for house in houses) / frontage_m < 0.9
    surveyed = [house for house in houses if hard.grid.xs_m[1] < house.corner_m[0] < hard.grid.xs_m[3]]
    unsurveyed = [house for house in houses if hard.on_map(Station(*house.corner_m[:2], 0)) == "off"]
    for design in {house.texture for house in surveyed}:
        corners_m = np.array([house.corner_m[:2] for house in surveyed if house.texture == design])
        assert np.ptp(corners_m, axis=0).min() > 50
        assert design in {house.texture for house in unsurveyed}


def test_buildings_stay_while_many_shops_change(hard: HardTown) -> None:
    assert [quad[:3] for quad in walls(hard.survey)] == [quad[:3] for quad in walls(hard.later)]
    uses = Counter(quad.texture for quad in walls(hard.survey))
    changed = []
    for before, after in zip(walls(hard.survey), walls(hard.later), strict=True):
        if uses[before.texture] == 1:
            differs = (texels(hard.survey, before) != texels(hard.later, after)).any(axis=(1, 2))
            heights_m = np.linspace(before.up_m[2], 0, len(differs))
            assert not differs[heights_m > 4.1].any()
            changed.append(differs.any())
    assert 0.4 < np.mean(changed) < 0.8


def test_autumn_fells_and_browns_trees_and_wets_the_road(hard: HardTown) -> None:
    summer, autumn = (
        [quad for quad in town.quads if quad.category == Category.NATURE]
        for town in (hard.survey, hard.later)
    )
    felled = {quad[:3] for quad in summer} - {quad[:3] for quad in autumn}
    assert 0.1 < len(felled) / len(summer) < 0.4
    crown = autumn[-1]
    summer_crown = next(quad for quad in summer if quad[:3] == crown[:3])
    red, green, _ = texels(hard.later, crown).mean(axis=(0, 1))
    assert red > 1.3 * green
    leaves = (~hard.later.atlas.holes[crown.texture]).mean()
    assert leaves < 0.7 * (~hard.survey.atlas.holes[summer_crown.texture]).mean()
    dry, wet = (texels(town, town.quads[0])[::16, ::16].mean() for town in (hard.survey, hard.later))
    assert wet < 0.8 * dry


def test_no_tree_is_felled_in_part() -> None:
    town = Town.generate(seed=1, blocks=1)
    trees = [quad for quad in town.quads if quad.category == Category.NATURE]
    left = set(fell_trees(np.random.default_rng(0), trees))
    assert {sum(card in left for card in trees[first : first + 6]) for first in range(0, len(trees), 6)} == {
        0,
        6,
    }


def test_a_frame_is_the_pitched_view_plus_noise(hard: HardTown) -> None:
    assert hard.camera.pitch_deg == 0
    assert 1 <= abs(hard.unreported_pitch_deg) <= 2
    for sample in hard.drive(seed=1, seconds=60, rate_hz=0.1):
        at = sample.station
        rays = hard.camera.pinhole_rays() @ enu_from_camera(at.heading_deg, hard.unreported_pitch_deg).T
        origin = (at.east_m, at.north_m, hard.camera.placement.up_m)
        noise = hard.render(sample) - render(hard.later, origin, rays, DULL, traffic_seed=1).rgb.astype(int)
        assert 2 < noise.std() < 3
        assert (np.abs(noise) > 8).mean() < 1e-3


def test_parked_frames_differ_by_noise(hard: HardTown) -> None:
    samples = hard.drive(seed=0, seconds=200, rate_hz=2)
    first, second = next(pair for pair in pairwise(samples) if pair[0].station == pair[1].station)
    assert np.array_equal(hard.render(first), hard.render(first))
    assert 2.5 < (hard.render(first).astype(int) - hard.render(second)).std() < 4.5


def test_a_drive_meets_nothing(hard: HardTown) -> None:
    corners_m = Quads.stack(hard.later.quads[1:]).corners_enu()[..., :2]
    low_m, high_m = corners_m.min(axis=1) - 1, corners_m.max(axis=1) + 1
    for sample in hard.drive(seed=2, seconds=400, rate_hz=2):
        position_m = (sample.station.east_m, sample.station.north_m)
        assert not ((low_m < position_m) & (position_m < high_m)).all(axis=1).any()


def test_the_dataset_gives_a_pose_only_on_the_map(
    hard: HardTown, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    samples = hard.drive(seed=0, seconds=20, rate_hz=0.5)
    small = replace(hard, panorama_stations=[samples[0].station])
    vars(small).update(survey=hard.survey, later=hard.later)  # painting them again takes seconds
    monkeypatch.setattr(HardTown, "generate", lambda seed: small)
    write_hard_dataset(tmp_path, seed=0, seconds=20, rate_hz=0.5)

    assert sorted(path.name for path in (tmp_path / "panoramas").iterdir()) == ["0000.jpg", "positions.csv"]
    rows = list(csv.DictReader((tmp_path / "drive.csv").read_text().splitlines()))
    assert list(rows[0]) == ["image", "time", "latitude", "longitude", "heading", "hfov", "map"]
    assert {row["map"] for row in rows} == {"on", "edge", "off"}
    for row, sample in zip(rows, samples, strict=True):
        assert (tmp_path / row["image"]).is_file()
        assert float(row["time"]) == sample.time_s
        pose, at = [row[name] for name in ("latitude", "longitude", "heading")], sample.station
        truth = [*DATUM.to_geodetic(at.east_m, at.north_m), at.heading_deg]
        assert pose == ([str(value) for value in truth] if row["map"] == "on" else ["", "", ""])
    with AnyReader([tmp_path / "drive-bag"]) as reader:
        assert reader.topics["/gnss/fix"].msgcount == len(samples)
        *_, (connection, time_ns, data) = reader.messages(reader.topics["/odom"].connections)
        assert time_ns - bag.START_NS == 18 * 10**9
        assert reader.deserialize(data, connection.msgtype).pose.pose.position.x == samples[-1].odometry.x_m
