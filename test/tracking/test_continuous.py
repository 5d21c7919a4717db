"""The continuous pose, from tracked poses that are made up. The vehicle drives round a circle."""

import cmath
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import floats, tuples

from panoloc_core import ContinuousPose, Fix, Moment
from panoloc_core.estimation.measurements import CIRCLE_95_SIGMAS
from panoloc_core.fix import Tracked
from panoloc_core.geometry.ellipses import mahalanobis, sigma_of
from panoloc_core.geometry.rotations import heading_deg, wrap_rad
from panoloc_core.tracking.continuous import PARAMS, MapPose

SPEED_MPS, RADIUS_M, TICK_S = 10, 60, 0.02
LOST = Fix("no_fix", 0, 0, 0, 1, 1, 0, "", 0, None, 0, ())


def truth(time_s):
    angle_rad = SPEED_MPS * time_s / RADIUS_M
    return 500 + RADIUS_M * cmath.exp(1j * angle_rad), angle_rad + math.pi / 2


def moment(time_s, scale=1.0, epoch=0):
    """The odometry's frame is shifted and turned against the map's."""
    point_m, yaw_rad = truth(time_s)
    point_m = scale * (point_m - 480j) * cmath.exp(2j)
    return Moment(time_s, (point_m.real, point_m.imag, wrap_rad(yaw_rad + 2)), epoch=epoch)


def seen(time_s, off_m=0j, sigma_m=0.5, sure=0.99, **changes):
    point_m, yaw_rad = truth(time_s)
    point_m += off_m
    covariance = (sigma_m**2, 0), (0, sigma_m**2)
    tracked = Tracked(0, 0, heading_deg(yaw_rad), sigma_m, 1, sure, point_m.real, point_m.imag, covariance)
    return replace(LOST, tracked=tracked, **changes)


def drive(result_of, seconds=6, scale=1.0):
    """Each tick's time and pose. Frames are taken at 10 Hz, and their results come 0.3 s late."""
    continuous, poses = ContinuousPose(), []
    for tick in range(round(seconds / TICK_S)):
        time_s = tick * TICK_S
        if tick % 5 == 0 and (fix := result_of(time_s - 0.3)):
            continuous.correct(moment(time_s - 0.3, scale), fix)
        poses.append((time_s, continuous.at(moment(time_s, scale))))
    return poses


def error_m(time_s, pose):
    return complex(pose.x_m, pose.y_m) - truth(time_s)[0]


def is_covered(time_s, pose):
    off_m = error_m(time_s, pose)
    return mahalanobis(np.array([off_m.real, off_m.imag]), pose.covariance[:2, :2]) <= CIRCLE_95_SIGMAS


def largest_jump_m(poses):
    return np.abs(np.diff([error_m(*one) for one in poses if one[1]])).max()


def silences_s(poses):
    gaps_s = np.diff([time_s for time_s, pose in poses if pose])
    return gaps_s[gaps_s > 1.5 * TICK_S].tolist()


def test_latency_costs_nothing():
    for time_s, pose in drive(seen):
        assert abs(error_m(time_s, pose)) < 1e-6
        assert wrap_rad(pose.yaw_rad - truth(time_s)[1]) == pytest.approx(0, abs=1e-9)


def test_frames_that_jitter_make_no_jumps_and_are_evened_out():
    random = np.random.default_rng(0)
    poses = drive(lambda time_s: seen(time_s, complex(*random.normal(size=2)), sigma_m=1), scale=1.03)
    assert largest_jump_m(poses) < 0.04
    assert np.median([abs(error_m(*one)) for one in poses]) < 0.7  # a frame's is 1.18
    assert np.mean([is_covered(*one) for one in poses]) > 0.95


def test_a_correction_is_spread_out_and_the_covariance_covers_what_is_left_of_it():
    poses = drive(lambda time_s: seen(time_s, 4j * (time_s < 0.5)))
    assert (largest_jump_m(poses) < 0.031, silences_s(poses)) == (True, [])
    assert all(is_covered(*one) for one in poses[45:])
    assert abs(error_m(*poses[-1])) < 0.05


def test_another_place_is_taken_up_only_after_a_silence():
    poses = drive(lambda time_s: seen(time_s, 20 * (time_s < 1)))
    assert silences_s(poses) == [pytest.approx(PARAMS.pause_s, abs=2 * TICK_S)]
    assert {round(abs(error_m(*one))) for one in poses if one[1]} == {0, 20}


def test_it_stops_with_the_track_and_goes_on_without_a_jump_after_a_short_loss():
    poses = drive(lambda time_s: LOST if 0.95 < time_s < 1.25 else seen(time_s, 2 * (time_s < 1)))
    assert silences_s(poses) == [pytest.approx(0.3 + TICK_S)]
    assert largest_jump_m(poses) < 0.5


def test_without_frames_the_covariance_grows_with_the_drift_until_it_stops():
    poses = drive(lambda time_s: time_s < 0 and seen(time_s), seconds=12, scale=1.03)
    given_poses = [one for one in poses if one[1]]
    assert given_poses[-1][0] == pytest.approx(PARAMS.frameless_s, abs=0.2)
    assert abs(error_m(*given_poses[-1])) > 2
    assert all(is_covered(*one) for one in given_poses)
    assert (np.diff([sigma_of(pose.covariance[:2, :2]) for _, pose in given_poses[20:]]) > 0).all()


def test_a_vague_pose_stops_sooner():
    poses = drive(lambda time_s: time_s < 0 and seen(time_s, sigma_m=10, sure=0.92), seconds=10)
    assert poses[100][1]
    assert not poses[-50][1]


def test_odometry_that_jumps_or_is_distrusted_stops_it_and_a_wrong_scale_is_corrected():
    continuous = ContinuousPose()
    continuous.correct(moment(0, 2), seen(0, odometry_scale=0.5))
    assert abs(error_m(1, continuous.at(moment(1, 2)))) < 1e-6
    assert not continuous.at(moment(1.1, epoch=1))
    continuous.correct(moment(2, epoch=1), seen(2))
    assert continuous.at(moment(2.2, epoch=1))
    continuous.correct(moment(2.2, epoch=1), seen(2.2, odometry_scale=0))
    assert not continuous.at(moment(2.3, epoch=1))


def test_late_messages_are_passed_over_and_a_clock_that_is_set_back_begins_anew():
    continuous = ContinuousPose()
    continuous.correct(moment(100), seen(100))
    continuous.correct(moment(98), LOST)
    assert [bool(continuous.at(moment(time_s))) for time_s in (100.2, 100.2, 100.1, 100.3)] == [1, 0, 0, 1]
    assert not continuous.at(moment(5))
    continuous.correct(moment(5), seen(5))
    assert abs(error_m(5.1, continuous.at(moment(5.1)))) < 1e-6


POSES = tuples(floats(-1e4, 1e4), floats(-1e4, 1e4), floats(-math.pi, math.pi))


@given(POSES, POSES)
def test_the_transform_puts_the_odometry_on_the_pose(in_map, odometry):
    x_m, y_m, turn_rad = MapPose(*in_map, np.eye(3)).map_from_odom(odometry)
    point_m = complex(x_m, y_m) + complex(*odometry[:2]) * cmath.exp(1j * turn_rad)
    assert point_m == pytest.approx(complex(*in_map[:2]), abs=1e-6)
    assert wrap_rad(odometry[2] + turn_rad - in_map[2]) == pytest.approx(0, abs=1e-9)
