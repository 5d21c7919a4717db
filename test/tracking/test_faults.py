"""Wrong set-ups on the demo's drive: no pose misleads after 30 m, and the cause is named."""

import logging
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from panoloc_core import Camera, Localizer, Moment, PanolocError, Placement
from panoloc_core.evaluate.metrics import misleads
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.frame import Frame, Frames, Truth, failed_frame
from panoloc_core.inputs.images import read_rgb
from panoloc_core.outputs.table import write_fixes
from panoloc_core.town.dataset import DATUM, drifting_odometry, drive_stations
from panoloc_core.tracking.health import lens

from support import errors, read_csv

FRAMES, AFTER_30_M = 16, 6


@pytest.fixture(scope="module")
def drive(demo, town, localizer):
    stations = drive_stations(town)[:FRAMES]

    @cache
    def retrieve(number, hfov_deg, mirrored):
        rgb = read_rgb(demo / f"town/drive/{number:04}.jpg")
        return localizer.retriever.retrieve(
            np.ascontiguousarray(rgb[:, :: -1 if mirrored else 1]), Camera.from_hfov(hfov_deg)
        )

    def run(hfov_deg=90, mirrored=False, yaw_deg=0, scale=1, last_picture=FRAMES, last_move=FRAMES):
        """The fixes, with their stations, from 30 m on. The vehicle stands from `last_move` on."""
        tracking, odometry, found = Localizer(localizer.map, retrieves=False), drifting_odometry(stations), []
        for number in range(FRAMES):
            at = min(number, last_move)
            retrieval = retrieve(min(at, last_picture), hfov_deg, mirrored)
            camera = replace(retrieval.camera, placement=Placement(yaw_deg=yaw_deg))
            moment = Moment(number / 2, tuple(np.multiply(odometry[at], (scale, scale, 1))))
            found.append((tracking.verify(replace(retrieval, camera=camera), moment=moment), stations[at]))
        for fix, station in found:
            if fix.problem.startswith("wrong mounting"):  # from the very frame that shows it
                assert (
                    fix.status != "fix" or abs(wrap_deg(fix.vehicle_heading_deg - station.heading_deg)) < 10
                )
                assert not fix.tracked or abs(wrap_deg(fix.tracked.heading_deg - station.heading_deg)) < 10
        for fix, station in found[AFTER_30_M:]:
            truth = Truth(*DATUM.to_geodetic(station.east_m, station.north_m))
            assert not (fix.status == "fix" and misleads(fix, truth))
            assert not (fix.tracked and misleads(fix.tracked, truth))
        return found[AFTER_30_M:]

    return run


@pytest.mark.parametrize("last_move", [FRAMES, 3], ids=["driving", "standing"])
def test_a_right_set_up_keeps_its_fixes(drive, last_move):
    assert {(fix.status, fix.problem) for fix, _ in drive(last_move=last_move)} == {("fix", "")}


@pytest.mark.parametrize(
    ("fault", "cause"), [({"last_picture": 3}, "frozen"), ({"mirrored": True}, "mirrored")]
)
def test_a_picture_of_elsewhere_gives_no_fix(drive, caplog, fault, cause):
    found = drive(**fault)
    assert {fix.status for fix, _ in found} == {"no_fix"}
    assert found[-1][0].problem.startswith(f"{cause} camera:")
    assert caplog.text.count(f"{cause} camera:") == 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"scale": -1}, "odometry reversed"),
        ({"scale": 0}, "odometry stuck"),
        ({"scale": 2}, "odometry at the wrong scale"),
        ({"yaw_deg": 90}, "wrong mounting"),
        ({"yaw_deg": 180}, "wrong mounting"),
        ({"hfov_deg": 98}, "wrong field of view"),
        ({"hfov_deg": 74}, "wrong field of view"),
    ],
)
def test_what_can_be_measured_is_corrected(drive, fault, cause):
    for fix, station in drive(**fault)[-3:]:
        assert (fix.status, fix.problem.partition(":")[0]) == ("fix", cause)
        assert max(errors(fix, station)[0], errors(fix.tracked, station)[0]) < 1.2
        assert abs(wrap_deg(fix.vehicle_heading_deg - station.heading_deg)) < 3


def test_sigma_allows_for_a_lens_that_is_not_settled(demo, localizer, monkeypatch):
    retrieval = localizer.retriever.retrieve(read_rgb(demo / "town/drive/0003.jpg"), Camera.from_hfov(84))
    allowing = Localizer(localizer.map, retrieves=False).verify(retrieval)
    monkeypatch.setattr(lens, "PARAMS", replace(lens.PARAMS, unsettled_sigmas=np.inf))
    believing = Localizer(localizer.map, retrieves=False).verify(retrieval)
    assert allowing.status == "fix"
    assert allowing.sigma_m**2 - believing.sigma_m**2 > 0.4**2  # the wrong lens moves it by over a metre


def test_the_tracked_pose_outlasts_a_frozen_camera_and_a_stop(drive):
    assert all(fix.tracked for fix, _ in drive(last_picture=5, last_move=8))


def test_the_table_names_the_cause(demo, localizer, tmp_path):
    load = partial(read_rgb, demo / "town/drive/0002.jpg")
    frames = [
        Frame("", load, Camera.from_hfov(90), moment=Moment(time_s, (5 * time_s, 0, 0))) for time_s in (0, 1)
    ]
    results = Localizer(localizer.map).localize_all(Frames(frames, 2))
    counts = write_fixes(tmp_path / "fixes.csv", results, DATUM)
    rows = read_csv(tmp_path / "fixes.csv")
    assert [(row["status"], row["problem"][:13]) for row in rows] == [
        ("fix", ""),
        ("no_fix", "frozen camera"),
    ]
    assert not counts["unusable"]


def test_the_log_stays_short_however_many_causes_there_are(localizer, caplog):
    frames = [failed_frame(f"{number}.jpg", f"cause {number % 20}") for number in range(200)]
    with pytest.raises(PanolocError, match="no frame could be used"):
        list(localizer.localize_all(Frames(frames, len(frames))))
    assert sum(record.levelno == logging.WARNING for record in caplog.records) == 30
