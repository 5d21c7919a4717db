"""The watches of a set-up, on poses and measurements that are made up."""

import cmath
import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis.strategies import floats, integers, sampled_from

from panoloc_core import Moment, Placement
from panoloc_core.arrays import unit
from panoloc_core.estimation.hypotheses import Hypothesis
from panoloc_core.estimation.lens import LensError, LensMeasurement
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.geometry.rotations import heading_deg, wrap_deg
from panoloc_core.town.dataset import DATUM
from panoloc_core.tracking.health.cameras import Health
from panoloc_core.tracking.health.lens import LensWatch
from panoloc_core.tracking.health.odometry import OdometryWatch
from panoloc_core.tracking.health.pictures import FreezeWatch, MirrorWatch

PICTURES = unit(np.random.default_rng(0).normal(size=(3, 4, 5, 64)))


def pose(position_m, yaw_rad=0.0):
    """`position_m` is east plus i times north."""
    ecef_m = to_ecef(*DATUM.to_geodetic(position_m.real, position_m.imag))
    return Hypothesis(ecef_m, heading_deg(yaw_rad), 1, 1, 0, 0.05, 30, 60)


def watched(seed=0, scale=1.0, yaw_deg=0.0, stated_deg=0.0, turn_sign=1, speed_mps=5.0, poses=30):
    """A drive with a corner after 60 m. One of the camera's poses in five is a house or two off."""
    random, watch = np.random.default_rng(seed), OdometryWatch()
    stated, position_m = Placement(forward_m=1.5, yaw_deg=stated_deg), 0j
    for second in range(poses):
        yaw_rad = np.clip(second - 12, 0, 3) * math.pi / 6
        position_m += speed_mps * cmath.exp(1j * yaw_rad)
        error_m = complex(*random.normal(0, 0.4, 2)) + (second % 5 == 3) * random.choice([-12, -6, 6, 12])
        camera = pose(position_m + 1.5 * cmath.exp(1j * yaw_rad) + error_m, yaw_rad + math.radians(yaw_deg))
        odometry = scale * position_m.real, turn_sign * scale * position_m.imag, turn_sign * yaw_rad
        watch.restate(stated)
        watch.add(camera, 0.95, Moment(second, odometry))
        yield watch


@given(integers(0, 1000), floats(0.96, 1.04), floats(-180, 180), sampled_from([5.0, 12.0, -5.0]))
def test_a_right_set_up_raises_no_alarm(seed, scale, yaw_deg, speed_mps):
    for watch in watched(seed, scale, yaw_deg, yaw_deg + 2, speed_mps=speed_mps):
        assert (watch.scale, watch.yaw_deg, watch.turns_wrong_way, watch.is_stuck) == (1, None, False, False)


@pytest.mark.parametrize("scale", [-1, 0.3, 0.7, 1.5, 3.6, 100])
def test_the_odometrys_scale_is_found_within_35_m(scale):
    """In about one drive of 250, wrong poses hide a scale of 0.7 or 1.5 for longer. No other is adopted."""
    watches = [[*watched(seed, scale, poses=8)][-1] for seed in range(100, 200)]
    found = [(watch.scale, watch.yaw_deg) for watch in watches if (watch.scale, watch.yaw_deg) != (1, None)]
    assert len(found) >= 99
    assert found == len(found) * [(pytest.approx(1 / scale, rel=0.1), None)]


@example(450, 0.0, 30)  # its fourth pose is 6 m ahead, which fits a scale of 1.46
@given(integers(0, 1000), floats(-180, 180), sampled_from([30, 90, -90, 180]))
def test_a_wrong_mounting_is_found_and_not_taken_for_reversed_odometry(seed, yaw_deg, error_deg):
    *_, watch = watched(seed, 1, yaw_deg, yaw_deg + error_deg, poses=8)
    assert watch.scale == 1
    assert abs(wrap_deg(watch.yaw_deg - yaw_deg)) < 5


def test_odometry_that_is_stuck_or_turns_the_wrong_way():
    assert [watch.is_stuck for watch in watched(scale=0, poses=3)] == [False, False, True]
    assert any(watch.turns_wrong_way for watch in watched(turn_sign=-1))


def test_odometry_is_not_used_while_its_first_steps_disagree():
    assert [watch.doubted_until_s > 0 for watch in watched(scale=-1, speed_mps=10, poses=3)] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("step_m", "noise", "speed_mps", "is_frozen"),
    [
        (2, 0.01, 0, True),  # encoded anew, while the odometry drives on
        (0, 0, 0, False),
        (0, 0, 20, False),  # the odometry knows better than the track
        (None, 0, 20, True),
        (None, 0, 4, True),
        (None, 0, 1, False),
        (None, 0.01, 20, False),  # a live sensor
    ],
)
def test_a_picture_that_stays_the_same(step_m, noise, speed_mps, is_frozen):
    random, watch = np.random.default_rng(0), FreezeWatch()
    for number in range(5):
        now = Moment(number / 5, None if step_m is None else (number * step_m, 0, 0))
        found = watch.is_frozen(
            unit(PICTURES[0] + random.normal(0, noise, PICTURES[0].shape)), now, speed_mps
        )
    assert found == is_frozen
    assert not watch.is_frozen(PICTURES[1], now, speed_mps)


def frozen_along(poses):
    watch = FreezeWatch()
    return [watch.is_frozen(PICTURES[0], Moment(second, pose), 0) for second, pose in enumerate(poses)]


def test_a_freeze_is_noticed_though_its_first_frame_had_no_odometry():
    assert frozen_along([None, *((2 * second, 0, 0) for second in range(5))])[-2:] == [True, True]


def test_neither_drift_nor_a_restart_of_the_odometry_freezes_a_vehicle_that_stands():
    assert not any(frozen_along([(0.02 * second, 0, 0.002 * second) for second in range(600)]))
    assert not any(frozen_along([(25, 0, 0)] * 3 + [(0, 0, 0)] * 3)[4:])


def test_a_camera_that_pans_is_no_wrong_mounting():
    watch = OdometryWatch()
    for second in range(20):
        watch.restate(Placement(yaw_deg=(yaw_deg := 90 * (second >= 10))))
        watch.add(pose(5 * second, math.radians(yaw_deg)), 0.95, Moment(second, (5 * second, 0, 0)))
        assert watch.yaw_deg is None


def test_reversing_does_not_turn_a_wrong_mounting_into_reversed_odometry():
    watch = OdometryWatch()
    for second, east_m in enumerate([*range(0, 100, 5), *range(90, 40, -5)]):
        watch.add(pose(east_m, math.pi), 0.95, Moment(second, (east_m, 0, 0)))
    assert (watch.scale, abs(watch.yaw_deg)) == (1, pytest.approx(180, abs=1))


def test_one_cameras_doubt_does_not_take_the_odometry_from_a_rig():
    health = Health()
    for name, poses_m in (("side", (0, 19)), ("front", (0, 10, 20, 30))):
        for second, east_m in enumerate(poses_m):
            now = Moment(second, (10 * second, 0, 0), camera=name)
            health.monitor(now).odometry.add(pose(east_m), 0.95, now)
        assert health.odometry_scale(now) == (name == "front")


def withheld_along(leads):
    """Each frame shows another place."""
    watch = MirrorWatch()
    return [
        watch.add(
            SimpleNamespace(
                own=1, agreements=np.ones(1), panoramas=[place], mirrored_agreement=math.exp(lead)
            )
        )
        for place, lead in enumerate(leads)
    ]


def test_mirrored_frames_are_withheld_at_once_and_a_stray_vote_costs_nothing():
    assert withheld_along([-0.8] * 12 + [0.6, 0.7, 0.1, -0.4, 0.3]) == [False] * 12 + [True] * 5
    assert not any(withheld_along([-0.8, -0.6, 0.3, -0.7, 0.0]))
    assert withheld_along([0.7, -0.8]) == [True, False]


def lens_after(log_focal, step_m=5.0, seed=0):
    """Each measurement gets only part of the way from the lens in use to the true one. Some are wild."""
    random, watch = np.random.default_rng(seed), LensWatch()
    for number in range(25):
        used = watch.error.log_focal
        found = (
            used + np.clip(log_focal - used, -0.25, 0.25) + random.normal(0, 0.03) + 0.3 * (number % 7 == 2)
        )
        watch.add(LensMeasurement(LensError(found), (0.03, 0.03), 0, np.eye(3), 60), pose(number * step_m))
    return watch


@given(integers(0, 1000), sampled_from([-0.57, -0.2, 0, 0.14, 0.3]))
def test_a_lens_settles_on_its_true_focal_length(seed, log_focal):
    watch = lens_after(log_focal, seed=seed)
    assert (watch.is_settled, watch.is_wrong) == (True, log_focal != 0)
    assert watch.error.log_focal == pytest.approx(log_focal, abs=0.05)


def test_one_frame_that_another_lens_fits_far_better_unsettles_a_lens():
    watch = lens_after(0.3)
    assert watch.wants(pose(900), 0.9)
    watch.add(LensMeasurement(LensError(0), (0.03, 0.03), 5, np.eye(3), 120), pose(900))
    assert not watch.is_settled


def test_a_vehicle_that_stands_settles_no_lens():
    watch = lens_after(0.2, step_m=0)
    assert (watch.is_settled, watch.is_wrong) == (False, False)
