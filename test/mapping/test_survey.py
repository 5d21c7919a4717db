import numpy as np
import pytest

from panoloc_core import Camera, Localizer, build_map
from panoloc_core.arrays import unit
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.geometry.rotations import attitudes_deg, enu_from_camera, wrap_deg
from panoloc_core.mapping import survey
from panoloc_core.mapping.adjust import adjust
from panoloc_core.mapping.depths import fuse, sight
from panoloc_core.mapping.pairs import choose_pairs, match_pair
from panoloc_core.town.dataset import DATUM, Station, panorama_stations, render_frame

from support import copy_street, read_csv, write_csv


def without_common_offset(found_m, true_m):
    """Noise leaves a few panoramas' shift, turn and scale uncertain, however well they fit each other."""
    found, true = (one[:, 0] + 1j * one[:, 1] for one in (found_m, true_m))
    return np.abs(np.polyval(np.polyfit(found, true, 1), found) - true)


@pytest.mark.parametrize("seed", range(3))
def test_poses_and_depths_from_rays_with_wrong_matches(seed):
    random = np.random.default_rng(seed)
    true_m = np.array([(8.0 * step, random.normal(), 0.3 * step) for step in range(12)])
    points_m = np.column_stack(
        [random.uniform(-20, 110, 240), random.choice([-12, 14], 240), random.uniform(0, 12, 240)]
    )
    headings_deg = random.uniform(0, 360, 12)
    turns = np.array([enu_from_camera(one, *random.normal(0, 2, 2)) for one in headings_deg])
    rays = unit(unit(points_m - true_m[:, None]) @ turns + random.normal(0, 0.001, (12, 240, 3)))
    rays[:, :50] = unit(random.normal(size=(12, 50, 3)))
    recorded_m = true_m[:, :2] + random.normal(0, 2, (12, 2))
    recorded_deg = headings_deg + random.normal(0, 10, 12)
    recorded_deg[3], recorded_deg[7] = np.nan, recorded_deg[7] + 180
    ecef_m = np.array([to_ecef(*DATUM.to_geodetic(*one)) for one in recorded_m])

    pairs = [match_pair(a, b, rays[a], rays[b], np.eye(240, dtype="f4")) for a, b in choose_pairs(ecef_m)]
    poses = adjust(ecef_m, recorded_deg, pairs, rays.__getitem__, {})
    assert without_common_offset(recorded_m + poses.shifts_m[:, :2], true_m).max() < 0.15
    turned_deg = wrap_deg(attitudes_deg(poses.enu_from_panorama)[0] - headings_deg)
    assert np.ptp(turned_deg) < 0.3
    assert abs(turned_deg.mean()) < 3
    assert 1 < poses.gnss_sigma_m < 4

    world = rays @ poses.enu_from_panorama.swapaxes(1, 2)
    found = [
        sight(one, world[one.a], world[one.b], poses.baselines_m(one.a, one.b)) for one in pairs if one.a == 5
    ]
    inverse, _ = fuse(world[5], [both[0] for both in found if both])
    assert np.median(np.abs(inverse * np.linalg.norm(points_m - true_m[5], axis=1) - 1)[50:]) < 0.1


@pytest.mark.parametrize("district", [1000, 6])
def test_a_street_with_noisy_poses_and_one_far_out_of_place(
    town, demo, tmp_path, few_views, monkeypatch, district
):
    folder, random = copy_street(demo, tmp_path / "street", 12), np.random.default_rng(1)
    rows, stations = read_csv(folder / "positions.csv"), panorama_stations(town)[:12]
    true_m = np.array([(at.east_m, at.north_m) for at in stations])
    recorded_m = true_m + random.normal(0, 2, (12, 2))
    recorded_m[9] = true_m[9] + (0, 300)
    for row, at, position_m in zip(rows, stations, recorded_m, strict=True):
        row["latitude"], row["longitude"] = DATUM.to_geodetic(*position_m)
        row["heading"] = (at.heading_deg + random.normal(0, 10)) % 360
    rows[4]["heading"] = ""
    write_csv(folder / "positions.csv", rows)

    left_out, records = {}, survey.Survey.records

    def watched(self, panorama, without=()):
        found = records(self, panorama, without)
        left_out.update({panorama: found} if without else {})
        return found

    monkeypatch.setattr(survey.Survey, "records", watched)
    monkeypatch.setattr(survey, "DISTRICT", district)
    built = build_map(folder, tmp_path / "map")
    assert "no panorama near" in built.meta.suspects["0009.jpg"]

    frames = [
        Station(at.east_m + 2, at.north_m - 1, (-20, 160, 25)[n % 3]) for n, at in enumerate(stations[1:7])
    ]
    localizer = Localizer(built)
    fixes = [localizer.localize(render_frame(town, at).rgb, Camera.from_hfov(90)) for at in frames]
    found_m = DATUM.to_enu(np.array([to_ecef(fix.latitude, fix.longitude) for fix in fixes]))
    assert (
        np.median(without_common_offset(found_m, np.array([(at.east_m, at.north_m) for at in frames]))) < 0.3
    )

    # Calibration asked for landmarks without the panorama that was left out, and they lack its sightings.
    panorama, found = left_out.popitem()
    assert (found["sigma"] != built.database.records(panorama)["sigma"]).any()


def test_districts_are_small_and_hold_each_panorama_once():
    points_m = np.random.default_rng(0).uniform(0, 3000, (20_000, 3)) * (1, 2, 0)
    parts = list(survey.districts(points_m, np.arange(len(points_m))))
    assert np.array_equal(np.sort(np.concatenate(parts)), np.arange(len(points_m)))
    assert max(map(len, parts)) <= survey.DISTRICT
    assert max(np.ptp(points_m[part], axis=0).max() for part in parts) < 1000
