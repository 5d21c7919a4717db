"""Tracking with real frames of the town."""

import json
from dataclasses import replace

import numpy as np
import pytest

from panoloc_core import Camera, Config, Localizer, Moment, PanolocError, Placement, Prior
from panoloc_core.evaluate.run import evaluate
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.motion import MotionLog, choose_odometry
from panoloc_core.town import bag
from panoloc_core.town.dataset import DATUM, drifting_odometry, drive_stations

from support import errors, read_csv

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
        ("/a /b", "", None),
        ("/odom", "None", None),
    ],
)
def test_which_odometry_is_taken(topics, wanted, chosen):
    assert choose_odometry(dict.fromkeys(topics.split(), "nav_msgs/msg/Odometry"), wanted) == chosen
