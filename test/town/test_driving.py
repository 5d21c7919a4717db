"""Drives through the hard town: their path, speed and odometry."""

from __future__ import annotations

from itertools import groupby

import numpy as np
import pytest

from panoloc_core.arrays import Array
from panoloc_core.geometry.rotations import yaw_rad
from panoloc_core.town.hard import DriveSample, HardTown

HARD = HardTown.generate(0)
SEEDS = range(3)


def path_m(samples: list[DriveSample]) -> Array:
    return np.array([complex(sample.station.east_m, sample.station.north_m) for sample in samples])


def yaws_rad(samples: list[DriveSample]) -> Array:
    return np.unwrap([yaw_rad(sample.station.heading_deg) for sample in samples])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drive_leaves_the_map_and_comes_back(seed: int) -> None:
    samples = HARD.drive(seed, seconds=600, rate_hz=1)
    coverage = [HARD.on_map(sample.station) for sample in samples]
    visits = [kind for kind, _ in groupby(kind for kind in coverage if kind != "edge")]
    assert visits[:5] == ["on", "off", "on", "off", "on"]
    steps_m = np.abs(np.diff(path_m(samples)))
    assert 0.62 < steps_m[np.array(coverage[1:]) == "on"].sum() / steps_m.sum() < 0.8
    panoramas_m = np.array([complex(at.east_m, at.north_m) for at in HARD.panorama_stations])
    assert np.abs(path_m(samples)[:, None] - panoramas_m).min(axis=1).max() > 90


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drive_stops_turns_and_moves_like_a_car(seed: int) -> None:
    samples = HARD.drive(seed, seconds=300, rate_hz=30)
    velocity, yaws = np.diff(path_m(samples)) * 30, yaws_rad(samples)
    speed, yaw_rate = np.abs(velocity), np.diff(yaws) * 30
    assert max(len(list(run)) for parked, run in groupby(speed == 0) if parked) > 4 * 30
    assert 11 < speed.max() <= 14
    assert np.abs(np.diff(speed)).max() * 30 < 2.2
    assert np.abs(yaw_rate).sum() / 30 > 2 * np.pi
    assert np.abs(speed * yaw_rate).max() < 3.5
    sideslip_rad = np.angle(velocity * np.exp(-1j * yaws[1:]))
    assert np.abs(sideslip_rad[speed > 0.1]).max() < 0.05


def test_only_the_seed_decides_the_drive() -> None:
    slow = HARD.drive(seed=1, seconds=100, rate_hz=2)
    assert len(slow) == 200
    assert HARD.drive(seed=1, seconds=250, rate_hz=30)[: 100 * 30 : 15] == slow
    assert np.abs(path_m(HARD.drive(seed=2, seconds=100, rate_hz=2)) - path_m(slow)).max() > 50


@pytest.mark.parametrize("seed", SEEDS)
def test_odometry_drifts_but_follows(seed: int) -> None:
    samples = HARD.drive(seed, seconds=200, rate_hz=5)
    x_m, y_m, reckoned_rad = np.array([sample.odometry for sample in samples]).T
    assert samples[0].odometry == (0, 0, 0)
    true_steps_m = np.diff(path_m(samples)) * np.exp(-1j * yaws_rad(samples)[:-1])
    reckoned_steps_m = np.diff(x_m + 1j * y_m) * np.exp(-1j * reckoned_rad[:-1])
    assert (np.abs(reckoned_steps_m - true_steps_m) <= 0.031 * np.abs(true_steps_m) + 0.002).all()
    driven_m = np.abs(true_steps_m).sum()
    assert abs(np.abs(reckoned_steps_m).sum() / driven_m - 1) > 0.001
    drift_rad = reckoned_rad[-1] - (yaws_rad(samples)[-1] - yaws_rad(samples)[0])
    assert 0.005 <= abs(np.degrees(drift_rad)) / driven_m <= 0.0201


def test_bad_input_is_refused() -> None:
    with pytest.raises(ValueError, match="seed"):
        HardTown.generate(-1)
    with pytest.raises(ValueError, match="seed"):
        HARD.drive(-1, 10, 2)
    for seconds, rate_hz in ((0, 2), (10, 0), (np.inf, 2), (10, np.nan)):
        with pytest.raises(ValueError, match="positive and finite"):
            HARD.drive(0, seconds, rate_hz)
