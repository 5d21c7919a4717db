"""The place filter's promises, on measurements that are made up. The vehicle drives east along a street."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import floats, integers

from panoloc_core import Moment
from panoloc_core.arrays import unit
from panoloc_core.estimation.measurements import ON_MAP_PRIOR, Likelihood
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.maps.schema import DriveModel
from panoloc_core.town.dataset import DATUM
from panoloc_core.tracking import pose_filter
from panoloc_core.tracking.place_filter import FILTER, FilterSetup
from panoloc_core.tracking.sequence import TrackedSequence
from panoloc_core.tracking.smoother import smooth

MAP_ENDS_M, VOLUME = 2000, 4000 * 10 * 360
BOLD = DriveModel(evidence_length_m=6, look_alike_ratio=10, twin_ratio=1)
SCENERY = np.random.default_rng(0).normal(size=(2000, 2, 3, 64))


def point(east_m, north_m=0):
    return to_ecef(*DATUM.to_geodetic(east_m, north_m))


def coverage(points_m):
    east_m, north_m = DATUM.to_enu(points_m).T
    apart_m = np.hypot((east_m - MAP_ENDS_M).clip(0), north_m)
    return np.where(apart_m < 18, apart_m, np.inf)


def view(at_m):
    """Tokens that change as a dashcam's do: they are new after about 5 m."""
    stretch, along = divmod(at_m / 6, 1)
    return unit((1 - along) * SCENERY[int(stretch)] + along * SCENERY[int(stretch) + 1])


def seen(*places, sigma_m=2.0):
    """A frame that on its own gives each (east_m, probability) just that probability."""
    east_m, chances = np.reshape(places, (-1, 2)).T
    none_weight = 1 - ON_MAP_PRIOR + ON_MAP_PRIOR * BOLD.miss_ratio
    return Likelihood(
        np.reshape([point(east) for east in east_m], (-1, 3)),
        np.full(len(east_m), 90.0),
        np.tile(np.diag([sigma_m**2, sigma_m**2, 25]), (len(east_m), 1, 1)),
        chances / (1 - chances.sum()) * none_weight / ON_MAP_PRIOR * VOLUME,
        BOLD.miss_ratio,
        VOLUME,
        chances.max(initial=0),
    )


class Drive:
    def __init__(self, odometry=True, model=BOLD):
        self.setup = FilterSetup(coverage, model, 40)
        self.sequence, self.odometry, self.frames = TrackedSequence(self.setup), odometry, []
        self.time_s = self.driven_m = 0.0

    def step(self, metres, likelihood, camera="", seconds=0.5, looks_like_m=None):
        """How sure the tracked pose is, or None if the frame is not tracked."""
        self.time_s, self.driven_m = self.time_s + seconds, self.driven_m + metres
        pose = (self.driven_m * math.cos(1), self.driven_m * math.sin(1), 1) if self.odometry else None
        tokens = view(self.driven_m if looks_like_m is None else looks_like_m)
        if not (prediction := self.sequence.predict(Moment(self.time_s, pose, camera=camera), tokens)):
            return None
        frame, self.posterior = self.sequence.update(prediction, likelihood)
        self.frames.append(frame)
        self.tracked = self.posterior.tracked()
        return self.tracked.probability if self.tracked else 0

    def follow(self, frames, chance=0.99, metres=5.0, **options):
        """Frames that each show the true place."""
        return [self.step(metres, seen((self.driven_m + metres, chance)), **options) for _ in range(frames)]

    @property
    def east_m(self):
        return DATUM.to_enu(self.tracked.ecef_m)[0]


@pytest.fixture(params=[True, False], ids=["odometry", "no odometry"])
def drive(request):
    return Drive(request.param)


def test_the_first_frame_is_as_sure_as_on_its_own_and_weak_frames_add_up(drive):
    sure = drive.follow(8, 0.1)
    assert sure[0] == pytest.approx(0.1)
    assert sure[-1] > 0.99
    assert drive.east_m == pytest.approx(40, abs=1)


def test_a_place_that_is_never_a_frames_best_wins_by_moving_with_the_vehicle(drive):
    random = np.random.default_rng(0)
    for step in range(1, 13):
        sure = drive.step(5, seen((random.uniform(200, 1900), 0.3), (5 * step, 0.1)))
    assert sure > 0.9
    assert drive.east_m == pytest.approx(60, abs=2)


def test_one_panorama_that_resembles_the_whole_street_never_becomes_sure(drive):
    assert max(drive.step(5, seen((700, 0.03), sigma_m=6.5)) for _ in range(60)) < 0.5


def test_a_fast_camera_gains_no_more_than_a_slow_one():
    log_odds = {}
    for hertz in (2, 30):
        drive = Drive()
        sure = drive.follow(2 * hertz + 1, 0.02, 10 / hertz, seconds=1 / hertz)[-1]
        log_odds[hertz] = math.log(sure / (1 - sure))
    assert 0 < log_odds[30] <= log_odds[2]  # from 0.02, with fifteen times the frames


def test_a_parked_vehicle_grows_no_surer(drive):
    random = np.random.default_rng(0)
    assert max(drive.step(0, seen((random.normal(0, 0.4), 0.6), (200, 0.2))) for _ in range(100)) <= 0.601
    assert drive.tracked.sigma_m > 1.99


@pytest.mark.parametrize("views_differ", [False, True])
def test_parked_two_look_alikes_in_turn_make_no_fix(drive, views_differ):
    for step in range(100):
        east_m = 9 * (step % 2)
        drive.step(0, seen((east_m, 0.6), (200, 0.1)), seconds=0.2, looks_like_m=east_m * views_differ)
        assert drive.posterior.confidence(point(east_m)) < 0.9


def test_a_sure_frame_starts_a_track_while_the_vehicle_stands(drive):
    drive.follow(1, 0.995, metres=0)
    assert drive.step(0, seen(), seconds=0.1, looks_like_m=5000) > 0.9


def test_a_track_lasts_through_a_long_stop(drive):
    drive.follow(10, 0.3)
    drive.follow(3, 0.3, metres=2)
    assert min(drive.follow(120, 0.3, metres=0)) > 0.95
    assert min(drive.follow(3, 0.3, metres=2)) > 0.95


def test_without_odometry_a_blind_camera_is_not_taken_for_standing():
    drive = Drive(odometry=False)
    drive.follow(10)
    assert [drive.step(5, seen(), looks_like_m=5000) for _ in range(12)][-1] < 0.5


@pytest.mark.parametrize("frames", [3, 10])
def test_one_look_alike_never_takes_the_lead(drive, frames):
    drive.follow(frames, 0.92)
    drive.step(5, seen((500, 0.998)), looks_like_m=500)
    assert drive.posterior.confidence(point(500)) < 0.9
    assert drive.follow(1)[0] > 0.9
    assert drive.east_m == pytest.approx(drive.driven_m, abs=1)


def test_the_track_picks_the_second_best_answer_on_a_repeating_front(drive):
    drive.follow(5)
    for step in range(6, 14):
        assert drive.step(5, seen((5 * step + 60, 0.6), (5 * step, 0.3))) > 0.9
        assert drive.posterior.shares(2).argmax() == 1


@pytest.mark.parametrize("metres", [0, 5])
def test_a_carried_vehicle_recovers_within_four_frames(drive, metres):
    drive.follow(20)
    for step in range(4):
        sure = drive.step(metres, seen((900 + metres * step, 0.99)), looks_like_m=900 + metres * step)
    assert sure > 0.9
    assert drive.east_m > 890


def test_a_sure_track_makes_no_fix_of_a_frame_that_matches_nothing(drive):
    drive.follow(10)
    assert drive.step(5, seen((55, 1e-6))) > 0.9
    assert drive.posterior.confidence(point(55)) < 0.5


@pytest.mark.parametrize("hertz", [0.5, 2, 10, 30])
def test_sure_frames_stay_fixes_at_any_rate(drive, hertz):
    assert min(drive.follow(20, 0.95, 10 / hertz, seconds=1 / hertz)) > 0.94


def test_a_blind_camera_does_not_wear_down_what_another_sees(drive):
    for step in range(20):
        assert drive.follow(1, camera="front", seconds=0.4)[0] > 0.98
        drive.step(0, seen((1900 - 70 * step, 0.05)), camera="rear", seconds=0.05)
        assert drive.posterior.confidence(point(1900 - 70 * step)) < 0.1


def test_a_frame_sent_twice_is_no_new_evidence(drive):
    assert drive.follow(5, 0.7, 0, seconds=0) == pytest.approx([0.7] * 5)


def test_past_the_end_of_the_map_the_track_does_not_stick_to_the_last_panorama(drive):
    drive.driven_m = MAP_ENDS_M - 50
    drive.follow(10)
    sure = [drive.step(5, seen((MAP_ENDS_M, 0.2), sigma_m=6.5)) for _ in range(12)]
    assert max(sure[5:]) < 0.9


def test_on_a_map_with_twin_streets_such_gains_make_no_track():
    for model, becomes_sure in ((BOLD, True), (DriveModel(twin_ratio=500), False)):
        drive = Drive(model=model)
        for _ in range(20):
            drive.step(5, seen())
        assert (max(drive.follow(10, 0.1)) > 0.9) == becomes_sure


def test_time_running_backwards_starts_anew_but_a_slightly_late_camera_is_tracked(drive):
    drive.follow(5)
    assert drive.step(0, seen((25, 0.5)), camera="rear", seconds=-0.1) > 0.99
    assert drive.step(0, seen((700, 0.5)), seconds=-0.3) == pytest.approx(0.5)
    assert drive.east_m == pytest.approx(700)


def test_a_camera_that_lags_is_left_out_from_its_first_frame(drive, caplog):
    drive.follow(5)
    assert drive.step(0, seen((700, 0.99)), camera="rear", seconds=-2) is None
    assert drive.follow(1, 0.1, seconds=2.5)[0] > 0.99
    assert "rear is not tracked" in caplog.text


def test_an_earlier_recording_from_another_camera_is_tracked_in_the_end(drive):
    drive.time_s = 1000
    drive.follow(5)
    drive.time_s = 0
    assert drive.follow(16, camera="other")[-1] > 0.99


def test_odometry_that_sticks_does_not_hold_the_track():
    drive = Drive()
    drive.follow(10)
    for step in range(1, 21):
        sure = drive.step(0, seen((50 + 5 * step, 0.3)), looks_like_m=50 + 5 * step)
        assert step < 5 or sure < 0.9 or drive.east_m == pytest.approx(50 + 5 * step, abs=5)
    assert sure > 0.9


def test_a_camera_that_comes_back_after_a_pause_leaves_the_track_alone(drive):
    drive.follow(2, camera="rear")
    drive.follow(40, camera="front")
    assert drive.follow(1, 0.01, camera="rear")[0] > 0.99


def test_a_covered_camera_does_not_stop_the_vehicle():
    drive = Drive(odometry=False)
    for _ in range(20):
        drive.follow(1, camera="front", seconds=0.45)
        drive.step(0.5, seen(), camera="rear", seconds=0.05, looks_like_m=5000)
    assert drive.east_m == pytest.approx(drive.driven_m, abs=2)


@pytest.mark.parametrize("hertz", [1, 2, 10])
def test_dropped_frames_under_even_stamps_leave_no_pose_behind(drive, hertz):
    """The frames after the gap fit the place before it a little too, as on a repeating front."""
    drive.follow(8, seconds=1 / hertz)
    behind_m = drive.driven_m
    for metres in (25, 10, 20):
        sure = drive.step(
            metres, seen((drive.driven_m + metres, 0.7), (behind_m + 5, 0.02)), seconds=1 / hertz
        )
        assert sure < 0.9 or abs(drive.east_m - drive.driven_m) < max(8, 3.7 * drive.tracked.sigma_m)


def test_the_tracked_sigma_covers_a_rival_with_little_probability(drive):
    drive.step(0, seen((0, 0.97), (21, 0.01)))
    assert drive.east_m == pytest.approx(0, abs=0.5)
    assert 21 < 3.7 * drive.tracked.sigma_m < 30


def test_on_a_map_with_twin_streets_smoothing_keeps_what_was_tracked():
    drive = Drive(odometry=False, model=DriveModel(look_alike_ratio=400, twin_ratio=500))
    assert min(drive.follow(20, 0.95)) > 0.9
    assert min(pose.probability for pose in smooth(drive.frames, drive.setup)) > 0.9


def test_odometry_that_restarts_is_not_followed():
    drive = Drive()
    drive.follow(30)
    assert drive.step(-drive.driven_m, seen((155, 0.6)), looks_like_m=155) > 0.99


def test_smoothing_reaches_back_before_the_first_sure_frame_and_bridges_a_gap(drive):
    sure = drive.follow(8, 0.1) + [drive.step(5, seen()) for _ in range(3)]
    in_the_gap = drive.tracked
    drive.step(5, seen())
    drive.follow(8, 0.1)
    poses = list(smooth(drive.frames, drive.setup))
    assert sure[0] < 0.5
    assert min(pose.probability for pose in poses) > 0.9
    assert [DATUM.to_enu(pose.ecef_m)[0] for pose in poses] == pytest.approx(5 * np.arange(1, 21), abs=1.5)
    assert poses[10].sigma_m < min(4, 0.8 * in_the_gap.sigma_m)


def test_smoothing_makes_no_track_of_strangers(drive):
    random = np.random.default_rng(0)
    for _ in range(40):
        drive.step(5, seen((random.uniform(0, 2000), 0.2)))
    assert not any(pose and pose.probability > 0.9 for pose in smooth(drive.frames, drive.setup))


@given(integers(0, 1000))
def test_the_belief_stays_a_small_probability_distribution(seed):
    random = np.random.default_rng(seed)
    drive = Drive(seed % 2)
    for _ in range(4):
        places = np.column_stack([random.uniform(1900, 2050, 30), random.dirichlet(np.ones(31))[:30]])
        drive.step(random.uniform(0, 20), seen(*places), seconds=random.choice([0, 0.03, 1, 60]))
        belief = drive.posterior.belief
        assert belief.weights.sum() + belief.anywhere + belief.off_map == pytest.approx(1)
        assert min(belief.weights.min(), belief.anywhere, belief.off_map) >= 0
        assert np.linalg.eigvalsh(belief.poses.covariance).min() > 0
        assert len(belief.weights) <= 3 * FILTER.hypotheses * 31 + 30


@given(floats(0, 360), floats(-20, 20), floats(-5, 5), floats(-90, 90))
def test_odometry_moves_a_pose_and_back(heading_deg, forward_m, left_m, turn_deg):
    start = pose_filter.found_at(point(0)[None], np.array([heading_deg]), np.eye(3)[None], 40)
    there = pose_filter.predict_by_odometry(start, (forward_m, left_m, turn_deg), 1)
    ahead = np.array([math.sin(math.radians(heading_deg)), math.cos(math.radians(heading_deg))])
    assert DATUM.to_enu(there.ecef_m[0]) == pytest.approx(
        forward_m * ahead + left_m * ahead[::-1] * (-1, 1), abs=1e-3
    )
    then, now = Moment(0, (0, 0, 0)), Moment(1, (forward_m, left_m, math.radians(turn_deg)))
    back = pose_filter.predict_by_odometry(there, replace(then, time_s=2).since(now), 1)
    assert DATUM.to_enu(back.ecef_m[0]) == pytest.approx((0, 0), abs=1e-3)
    assert back.sigma_m[0] >= 1
