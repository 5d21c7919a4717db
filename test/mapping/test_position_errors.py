import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from panoloc_core import Camera, Localizer, Moment
from panoloc_core.estimation.measurements import CIRCLE_95_SIGMAS
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.mapping.position_errors import stated_sigmas_m
from panoloc_core.maps.map import Map

from made_up_surveys import MadeUpSurvey, notes, route_m

CORNER_M = route_m((0, 0), (0, 90), (90, 90))
STEPS = np.arange(len(CORNER_M))


@pytest.fixture
def survey():
    return MadeUpSurvey(CORNER_M)


def test_the_option_is_a_floor_and_2_m_stands_in_for_an_unknown_accuracy():
    recorded_m = np.array([0.05, 9, np.nan])
    assert stated_sigmas_m(recorded_m, None).tolist() == [0.05, 9, 2]
    assert stated_sigmas_m(recorded_m, 0.5).tolist() == [0.5, 9, 0.5]


def test_a_few_accurate_positions_hold_the_many_that_are_not(survey):
    accurate = STEPS % 4 == 0
    recorded_m = CORNER_M + np.outer(~accurate, (2, 2))
    assert survey.errors_m(survey.refined(recorded_m)).min() > 1.5
    poses = survey.refined(recorded_m, recorded_sigma_m=np.where(accurate, 0.05, 4))
    assert survey.errors_m(poses).max() < 0.3
    assert not poses["suspect"].any()


def test_sigma_follows_the_recorded_accuracy_along_the_street(survey):
    poses = survey.refined(recorded_sigma_m=np.where(STEPS < 8, 0.05, 9))
    assert poses["sigma_m"][0] < 0.3
    assert poses["sigma_m"][-1] == pytest.approx(9, abs=0.1)
    assert "accurate only to 9.0 m" in notes(poses)


def test_drift_widens_sigma_and_is_named_but_noise_is_not(survey):
    drifts_m = gaussian_filter1d(survey.random.normal(size=(4, 200, 2)), 7, axis=1, mode="wrap")
    drifts_m *= 8 / np.sqrt(2) / drifts_m.std()
    tables = [survey.refined(CORNER_M + drift_m[STEPS]) for drift_m in drifts_m]
    needed_m = np.array([survey.errors_m(poses) for poses in tables]) / CIRCLE_95_SIGMAS
    assert (needed_m < 2.5).mean() < 0.65
    assert (needed_m < [poses["sigma_m"] for poses in tables]).mean() > 0.85
    assert sum("drift" in notes(poses) for poses in tables) >= 3

    poses = survey.refined(CORNER_M + survey.random.normal(0, 1.5, CORNER_M.shape))
    assert poses["sigma_m"].max() < 2.6
    assert not notes(poses)


@pytest.mark.parametrize(
    ("corners_m", "lag_steps", "found_s"),
    [
        ([(0, 0), (0, 90), (90, 90)], 1, 1),
        ([(0, 0), (0, 90), (90, 90)], 0, 0),
        ([(0, 0), (0, 90), (4, 90), (4, 0)], -2, -2),
        ([(0, 0), (0, 180)], 1, 0),
    ],
)
def test_a_time_lag_is_taken_out_where_a_turn_or_a_return_pass_shows_it(corners_m, lag_steps, found_s):
    track_m = route_m(*corners_m)
    steps = np.arange(2, len(track_m) - 2)  # of a second
    survey = MadeUpSurvey(track_m[steps])
    recorded_m = track_m[steps - lag_steps] + survey.random.normal(0, 0.5, (len(steps), 2))
    poses = survey.refined(recorded_m, time_s=1.8e9 + steps)
    assert poses["lag_s"] == pytest.approx(found_s, abs=0.11)
    assert ("the pictures by" in notes(poses)) == bool(found_s)
    if found_s:
        assert survey.errors_m(poses).max() < 1.5
        assert not poses["suspect"].any()


def test_one_recording_s_lag_does_not_move_another():
    later_m, steps = route_m((-40, 0), (-40, 80)), STEPS[1:]
    survey = MadeUpSurvey(np.vstack([CORNER_M[steps], later_m]))
    times_s = np.append(steps, 3600 + np.arange(len(later_m)))
    poses = survey.refined(np.vstack([CORNER_M[steps - 1], later_m]), time_s=times_s)
    assert poses["lag_s"] == pytest.approx(1.0 * (times_s < 3600), abs=0.11)


def test_a_fix_and_a_tracked_pose_carry_the_sigma_of_the_panoramas_near_them(demo):
    def localized(sigmas_m):
        map_ = Map.open(demo / "map")
        map_.database.poses["sigma_m"] = sigmas_m
        localizer = Localizer(map_)
        for step in range(3):
            fix = localizer.localize(
                demo / f"town/drive/000{step}.jpg", Camera.from_hfov(90), moment=Moment(step / 2)
            )
        return fix, distance_m(map_.database.ecef_m, to_ecef(fix.latitude, fix.longitude)) < 30

    sharp, near = localized(0.1)
    assert localized(np.where(near, 0.1, 30))[0] == sharp
    vague = localized(np.where(near, 7, 0.1))[0]
    assert max(sharp.sigma_m, sharp.tracked.sigma_m) < 3
    assert min(vague.sigma_m, vague.tracked.sigma_m) > 7
