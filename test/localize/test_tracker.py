"""The tracker's promises, on sightings that are made up."""

import math

import numpy as np
import pytest

from panoloc_core import Moment
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.localize.belief import Belief
from panoloc_core.localize.tracker import Sighting, Tracker
from panoloc_core.town.dataset import DATUM


def seen(east_m, confidence=0.99, match=None, heading_deg=90, north_m=0):
    pose = Belief.round(to_ecef(*DATUM.to_geodetic(east_m, north_m)), heading_deg, 1, 2)
    return Sighting(pose, confidence, match or confidence, math.log(confidence))


class Drive:
    """Eastward."""

    def __init__(self, odometry=True):
        self.tracker, self.time_s, self.driven_m, self.odometry = Tracker(40, 0.9), 0.0, 0.0, odometry

    def step(self, metres, *sightings, camera="", seconds=0.2):
        """How sure the best track is. `answer` is then the frame's chosen sighting and its confidence."""
        self.time_s, self.driven_m = self.time_s + seconds, self.driven_m + metres
        pose = (self.driven_m * math.cos(1), self.driven_m * math.sin(1), 1) if self.odometry else None
        self.tracker.predict(now := Moment(self.time_s, pose, camera=camera))
        self.tracker.update(now, list(sightings))
        self.answer = self.tracker.choose(list(sightings))
        return self.tracker.probability() if self.tracker.tracks else 0

    @property
    def east_m(self):
        return DATUM.to_enu(self.tracker.tracks[0].pose.ecef_m)[0]


@pytest.fixture(params=[True, False], ids=["odometry", "speed bound"])
def drive(request):
    return Drive(request.param)


def test_the_first_frame_is_as_sure_as_on_its_own_and_more_frames_add_up(drive):
    sure = [drive.step(5, seen(5 * step, 0.7)) for step in range(4)]
    assert sure[0] == pytest.approx(0.7)
    assert sure == sorted(sure)
    assert sure[-1] > 0.95


@pytest.mark.parametrize("frames", [1, 2, 10])
def test_one_look_alike_never_takes_the_lead(drive, frames):
    for step in range(frames):
        drive.step(5, seen(5 * step, 0.92))
    drive.step(5, seen(500, 0.9999))
    assert drive.east_m < 100
    assert drive.answer[1] < 0.9
    assert drive.step(5, seen(5 * frames + 5)) > 0.9
    assert drive.east_m == pytest.approx(5 * frames + 5, abs=1)


def test_the_track_picks_the_second_best_answer_on_a_repeating_front(drive):
    for step in range(5):
        drive.step(5, seen(5 * step))
    for step in range(5, 15):
        assert drive.step(5, seen(5 * step + 60, 0.8, 0.99), seen(5 * step, 0.15, 0.95)) > 0.9
        assert drive.tracker.tracks[0].sighting == 1


@pytest.mark.parametrize("metres", [0, 5])
def test_a_carried_vehicle_recovers_within_four_frames(drive, metres):
    for step in range(30):
        drive.step(5, seen(5 * step))
    sure = [drive.step(metres, seen(900 + metres * step)) for step in range(4)]
    assert sure[-1] > 0.9
    assert drive.east_m > 890


def test_a_parked_vehicle_grows_no_surer(drive):
    random = np.random.default_rng(0)
    sure = [drive.step(0, seen(random.normal(0, 0.4), 0.6), seen(200, 0.2)) for _ in range(200)]
    assert max(sure) <= 0.61
    assert drive.tracker.tracks[0].pose.sigma_m > 0.99


def test_parked_off_the_map_two_look_alikes_in_turn_make_no_fix(drive):
    for step in range(100):
        drive.step(0, seen(9 * (step % 2), 0.6), seen(200, 0.1))
        assert drive.answer[1] < 0.9 or not drive.odometry  # without it, this looks like driving to and fro


def test_a_sure_track_makes_no_fix_of_a_frame_that_matches_nothing(drive):
    for step in range(10):
        drive.step(5, seen(5 * step))
    drive.step(5, seen(50, 0.01))
    assert drive.answer[1] < 0.5


def test_two_answers_at_one_place_are_no_rivals(drive):
    for step in range(5):
        drive.step(5, seen(5 * step, 0.97), seen(5 * step + 12, 0.96))
        assert drive.answer[0] == 0
        assert drive.answer[1] > 0.96


@pytest.mark.parametrize("hertz", [0.5, 2, 10, 30])
def test_sure_frames_stay_fixes_at_any_rate(drive, hertz):
    for step in range(20):
        drive.step(10 / hertz, seen(10 * step / hertz, 0.95), seconds=1 / hertz)
        assert drive.answer[1] > 0.94


def test_a_blind_camera_does_not_wear_down_what_another_sees(drive):
    for step in range(20):
        drive.step(4, seen(4 * step), camera="front", seconds=0.1)
        assert drive.answer[1] > 0.98
        drive.step(0, seen(900 - 70 * step, 0.05), camera="rear", seconds=0.05)
        assert drive.answer[1] < 0.1


def test_a_frame_sent_twice_is_no_new_evidence(drive):
    assert [drive.step(0, seen(0, 0.7), seconds=0) for _ in range(5)] == pytest.approx([0.7] * 5)


def test_off_the_map_the_track_fades(drive):
    for step in range(10):
        drive.step(5, seen(5 * step))
    sure = [drive.step(5, seen(3000 + 97 * step, 0.02)) for step in range(30)]
    assert sure[-1] < 0.1


def test_odometry_carries_the_track_round_a_left_turn():
    pose = seen(0).pose.driven(10, 0, 90).driven(10, 2, 0)
    assert DATUM.to_enu(pose.ecef_m) == pytest.approx((8, 10), abs=1e-3)
    assert pose.heading_deg == pytest.approx(0)
    assert pose.sigma_m > 1


def test_time_running_backwards_resets_but_a_late_camera_does_not(drive):
    for step in range(5):
        drive.step(5, seen(5 * step))
    drive.time_s -= 0.3
    assert drive.step(0, seen(20, 0.5), camera="rear") > 0.99
    drive.time_s -= 0.3
    assert drive.step(0, seen(700, 0.5)) == pytest.approx(0.5)
    assert drive.east_m == pytest.approx(700)


def test_odometry_that_restarts_is_not_followed():
    drive = Drive()
    for step in range(30):
        drive.step(5, seen(5 * step))
    assert drive.step(-drive.driven_m, seen(150, 0.6)) > 0.99


def test_a_hint_decides_between_twins_but_makes_no_fix_of_a_stranger():
    for sightings, right in (((seen(300, 0.5, 0.99), seen(2, 0.45, 0.99)), True), ((seen(3, 0.05),), False)):
        drive = Drive()
        drive.tracker.reset(Belief.round(seen(0).pose.ecef_m, 90, 5, 15))
        sure = [drive.step(0, *sightings) for _ in range(2)]
        assert (sure[0] > 0.85) == right
        assert drive.east_m < 5
