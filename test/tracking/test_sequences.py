"""Tracking with real frames of the town."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from panoloc_core import Camera, Config, Localizer, Moment, PanolocError, Placement, Prior
from panoloc_core.estimation.estimator import weigh
from panoloc_core.evaluate.run import evaluate
from panoloc_core.fix import Tracked
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.images import read_rgb
from panoloc_core.inputs.motion import MotionLog, choose_odometry
from panoloc_core.town import bag
from panoloc_core.town.dataset import DATUM, drifting_odometry, drive_stations

from support import command, errors, read_csv, write_csv

CAMERA = replace(Camera.from_hfov(90), placement=Placement(up_m=1.8))


def test_the_demo_solves_its_drive(demo):
    metrics = json.loads((demo / "metrics.json").read_text())
    assert metrics["error_m"]["p50"] < 0.3
    assert metrics["heading_error_deg"]["p50"] < 0.5
    assert (metrics["wrong_fixes"], metrics["off_map"]["fixes"]) == (0, 0)
    assert (
        sum(band["guesses"] for band in metrics["reliability"])
        == metrics["queries"] + metrics["off_map"]["views"]
    )


def test_a_fix_is_the_frames_own_and_the_tracked_pose_bridges_a_blind_frame(demo, town, localizer):
    stations = drive_stations(town)
    odometry, tracking = drifting_odometry(stations), Localizer(localizer.map)
    frames = [demo / f"town/drive/{number:04}.jpg" for number in range(9)]
    frames[4], frames[6] = np.zeros((360, 640), np.uint8), demo / "town/drive/0040.jpg"
    fixes = [
        tracking.localize(one, CAMERA, moment=Moment(n / 2, odometry[n])) for n, one in enumerate(frames)
    ]
    assert [number for number, fix in enumerate(fixes[1:], 1) if fix.status != "fix"] == [4, 6]
    for number in (4, 6, 8):
        assert errors(fixes[number].tracked, stations[number])[0] < 1.5
    assert errors(fixes[6], stations[40])[0] < 2  # the best guess is still what the frame shows


def test_wrong_odometry_moves_the_tracked_pose_but_not_the_fix(demo, town, localizer):
    found = []
    for scale in (1, 1.15):
        tracking = Localizer(localizer.map)
        for number, (x, y, yaw) in enumerate(drifting_odometry(drive_stations(town))[:3]):
            moment = Moment(number / 2, (scale * x, scale * y, yaw))
            fix = tracking.localize(demo / f"town/drive/{number:04}.jpg", CAMERA, moment=moment)
        found.append(fix)
    assert found[0].tracked.longitude != found[1].tracked.longitude
    assert (found[0].latitude, found[0].longitude) == pytest.approx(
        (found[1].latitude, found[1].longitude), abs=5e-7
    )


def test_a_coarse_prior_rules_out_what_is_far_from_it(demo, town, localizer):
    at, frame = drive_stations(town)[1], demo / "town/drive/0001.jpg"
    for east_m, status in ((20, "fix"), (5000, "no_fix")):
        prior = Prior(*DATUM.to_geodetic(at.east_m + east_m, at.north_m), 10)
        fix = Localizer(localizer.map).localize(frame, CAMERA, moment=Moment(0, prior=prior))
        assert fix.status == status
        assert errors(fix, at)[0] < 1


def test_a_bag_is_tracked_and_its_truth_is_never_a_prior(demo, town, localizer, tmp_path):
    stations, camera = drive_stations(town)[:4], CAMERA.resized(640, 360)
    records = [bag.mounting_record("camera", camera)]
    for number, (at, odometry) in enumerate(zip(stations, drifting_odometry(stations), strict=True)):
        time_ns = bag.START_NS + number * bag.PERIOD_NS
        records += bag.camera_records(
            "camera", time_ns, camera, (demo / f"town/drive/{number:04}.jpg").read_bytes()
        )
        records += [
            bag.odometry_record(time_ns, *odometry),
            bag.truth_record(time_ns, *DATUM.to_geodetic(at.east_m, at.north_m)),
        ]
    bag.write_bag(path := tmp_path / "bag", records)

    def run(**settings):
        config = Config(**settings)
        return evaluate(
            Localizer(localizer.map, config),
            FrameReader(CameraOptions(), config),
            path,
            None,
            tmp_path / "out",
        )

    assert run()["tracked_error_m"]["p50"] < 0.5
    assert float(read_csv(tmp_path / "out/fixes.csv")[-1]["tracked_sigma_m"]) > 2
    assert run(track=False)["tracked_error_m"] is None
    with pytest.raises(PanolocError, match="/gnss/fix is the truth"):
        run(gnss_topic="gnss/fix")
    with pytest.raises(PanolocError, match=r"no nav_msgs/msg/Odometry on /wheels; .*: /odom"):
        run(odometry="wheels")


def test_odometry_is_interpolated_round_the_circle_but_not_across_a_silence():
    log, second = MotionLog(Config()), 10**9
    for time_s, x_m, yaw_rad in ((1, 0.0, 3.0), (2, 4.0, -3.0), (9, 5.0, 0.0)):
        log.add_odometry(bag.odometry_record(time_s * second, x_m, 1.0, yaw_rad)[2])
    filtered = bag.odometry_record(5 * second, 1.0, 1.0, 0.0)[2]
    filtered.header.frame_id = "map"
    log.add_odometry(filtered)
    assert log.moment(3 * second // 2, "", "").odometry == pytest.approx((2, 1, np.pi))
    assert [log.moment(time_s * second, "", "").odometry for time_s in (0, 5, 20)] == [None] * 3


@pytest.mark.parametrize(
    ("topics", "wanted", "chosen"),
    [
        ("/a/odom /odometry/filtered", "", "/a/odom"),
        ("/wheels", "", "/wheels"),
        ("/wheels /car/panoloc/odometry", "", "/wheels"),
        ("/a /b", "", None),
        ("/odom", "None", None),
    ],
)
def test_which_odometry_is_taken(topics, wanted, chosen):
    assert choose_odometry(dict.fromkeys(topics.split(), "nav_msgs/msg/Odometry"), wanted) == chosen


def dim(demo, number):
    """A frame of which too little is left for a sure fix."""
    rgb = read_rgb(demo / f"town/drive/{number:04}.jpg")
    return cv2.resize(cv2.resize(rgb, (48, 27), interpolation=cv2.INTER_AREA), (640, 360))


def test_what_the_tracker_believes_changes_no_evidence(demo, town, localizer, monkeypatch):
    estimates = []
    monkeypatch.setattr(
        "panoloc_core.localizer.weigh", lambda *given: estimates.append(weigh(*given)) or estimates[-1]
    )
    tracking, odometry = Localizer(localizer.map, retrieves=False), drifting_odometry(drive_stations(town))
    frames = [read_rgb(demo / f"town/drive/{number:04}.jpg") for number in (0, 1, 2, 3, 40)]
    for number, rgb in enumerate(frames):
        retrieval = localizer.retriever.retrieve(rgb, CAMERA)
        fix = tracking.verify(retrieval, moment=Moment(number / 2, odometry[number]))
        tracking.verify(retrieval)
        tracked, alone = estimates[-2:]
        assert (tracked.frame.own, tracked.confidence) == (
            len(alone.log_odds),
            pytest.approx(alone.confidence),
        )
        assert tracked.log_odds[: tracked.frame.own] == pytest.approx(alone.log_odds, abs=1e-4)
    assert fix.tracked.confidence > 0.9
    assert len(tracked.log_odds) > len(alone.log_odds)  # the track's own place was looked at as well


def test_neither_a_hint_nor_a_prior_makes_a_guess_surer(demo, localizer):
    doubtful, verifying = 0, Localizer(localizer.map, retrieves=False)
    for number in range(0, 80, 8):
        retrieval = localizer.retriever.retrieve(dim(demo, number), CAMERA)
        alone = verifying.verify(retrieval)
        verifying.hint(alone.latitude, alone.longitude, alone.heading_deg, 1, 1, sequence=number)
        prior = Prior(alone.latitude, alone.longitude, 0)
        for moment in (Moment(0, sequence=number), Moment(0, prior=prior, sequence=(number, "prior"))):
            assert verifying.verify(retrieval, moment=moment).confidence <= alone.confidence + 0.01
        doubtful += 0.05 < alone.confidence < 0.9
    assert doubtful >= 2


def test_a_hint_has_its_place_looked_at(demo, town, localizer):
    frame, at = demo / "town/drive/0001.jpg", drive_stations(town)[40]
    hinted = Localizer(localizer.map)
    hinted.hint(*DATUM.to_geodetic(at.east_m, at.north_m), at.heading_deg, 5, 10)
    fix = hinted.localize(frame, CAMERA, moment=Moment(0))
    assert len(fix.ranked) > len(localizer.localize(frame, CAMERA).ranked)
    assert (fix.status, errors(fix, drive_stations(town)[1])[0] < 1) == ("fix", True)


def test_a_timed_table_is_tracked_and_smoothed_through_frames_that_fail(demo, town, localizer, tmp_path):
    rows = read_csv(demo / "town/drive.csv")[:8]
    rows = [row | {"image": demo / "town" / row["image"], "time": n / 2} for n, row in enumerate(rows)]
    Image.new("RGB", (640, 360)).save(tmp_path / "black.png")
    rows[0]["image"], rows[4]["image"] = tmp_path / "black.png", tmp_path / "absent.jpg"
    table = write_csv(tmp_path / "drive.csv", rows)
    command("localize", demo / "map", table, "--out", tmp_path / "fixes.csv", "--smooth")

    found = read_csv(tmp_path / "fixes.csv")
    assert [bool(row["tracked_latitude"]) for row in found[:5:4] + found[-1:]] == [False, False, True]
    for row, at in zip(found, drive_stations(town), strict=False):
        pose = [float(row[f"smoothed_{name}"]) for name in ("latitude", "longitude", "heading", "sigma_m")]
        assert errors(Tracked(*pose, 0, 1), at)[0] < 3
    assert len((tmp_path / "fixes.tum").read_text().splitlines()) == 1 + len(rows)
    assert (
        len(json.loads((tmp_path / "fixes.geojson").read_text())["features"][0]["geometry"]["coordinates"])
        == 8
    )

    metrics = evaluate(localizer, FrameReader(CameraOptions()), table, None, tmp_path / "out", smooth=True)
    assert metrics["smoothed_poses"] == {"share": 1, "misleading": 0, "off_map": 0}
    assert metrics["tracked_poses"]["share"] < 1
    assert read_csv(tmp_path / "out/fixes.csv") == found


def test_places_follow_the_drive_through_a_blind_frame(demo, town, localizer):
    stations, tracking = drive_stations(town), Localizer(localizer.map)
    odometry, blind = drifting_odometry(stations), np.zeros((360, 640), np.uint8)
    for number in range(4):
        frame = blind if number == 3 else demo / f"town/drive/{number:04}.jpg"
        fix = tracking.localize(frame, CAMERA, moment=Moment(number / 2, odometry[number]))
    true_m = to_ecef(*DATUM.to_geodetic(stations[3].east_m, stations[3].north_m))
    cells = localizer.map.cells
    true_place = cells.names[cells.of_panorama[localizer.map.database.nearness.within(true_m, 10)[0]]]
    assert fix.place == true_place
    assert sum(fix.places.values()) == pytest.approx(1, abs=1e-3)
    assert localizer.localize(blind, CAMERA).places.get(true_place, 0) < 0.5
