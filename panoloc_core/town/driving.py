"""Drives a route: speeds, stops at traffic lights, and what the odometry makes of it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.rotations import heading_deg
from panoloc_core.town.dataset import Odometry, Station
from panoloc_core.town.hard_layout import StreetGrid
from panoloc_core.town.routes import Route, plan_route

_CRUISE_M_PER_S = (5.0, 14.0)  # from slow traffic to 50 km/h
_TURN_M_PER_S = (3.0, 4.5)  # at most a third of g sideways
_ACCELERATION_M_PER_S2 = 2.0  # brisk enough to reach the top speed within a block
_RED_LIGHT_ODDS = 0.3  # a stop about every 300 m
_WAIT_S = (4.0, 15.0)  # short for a traffic light, to spend few frames parked
_STOP_LINE_M = 3.0  # before the junction's entry, behind the zebra crossing
_MAX_SCALE_ERROR = 0.03  # worn or soft tyres
_GYRO_DRIFT_DEG_PER_M = (0.005, 0.02)  # up to the ordinary town's
_STEP_M = 0.1  # of the grid that speed and odometry are integrated on, whatever the frame rate
_SPARE_ROUTE_M = 300.0  # so that the route's end never shapes the speed of a sampled part


@dataclass(frozen=True)
class DriveSample:
    time_s: float
    station: Station
    """The truth."""
    odometry: Odometry
    noise_seed: tuple[int, int] = (0, 0)
    """Of the frame's sensor noise: the drive's seed, and the time in microseconds."""


def simulate_drive(grid: StreetGrid, seed: int, seconds: float, rate_hz: float) -> list[DriveSample]:
    """Samples at 0, 1 / `rate_hz`, ... before `seconds`. The drive itself depends on the seed alone."""
    if seed < 0:
        raise ValueError(f"seed must not be negative, got {seed}")
    if not (0 < seconds < math.inf and 0 < rate_hz < math.inf):
        raise ValueError(f"seconds and rate_hz must be positive and finite, got {seconds} and {rate_hz}")
    route_rng, speed_rng, odometry_rng = (np.random.default_rng((seed, stream)) for stream in range(3))
    route = plan_route(route_rng, grid, seconds * _CRUISE_M_PER_S[1] + _SPARE_ROUTE_M)
    steps_m = np.arange(0, route.along_m[-1], _STEP_M)
    times_s = np.arange(math.ceil(seconds * rate_hz - 1e-9)) / rate_hz
    along_m = _distance_driven_m(*_speed_profile(speed_rng, route, steps_m), times_s)

    position_m, yaw_rad = route.at(along_m)
    odometry_m, odometry_rad = (
        np.interp(along_m, steps_m, values) for values in _dead_reckon(odometry_rng, route, steps_m)
    )
    columns = (values.tolist() for values in (times_s, position_m, yaw_rad, odometry_m, odometry_rad))
    return [
        DriveSample(
            time_s=time_s,
            station=Station(true_m.real, true_m.imag, heading_deg(true_rad)),
            odometry=Odometry(reckoned_m.real, reckoned_m.imag, reckoned_rad),
            noise_seed=(seed, round(time_s * 1e6)),
        )
        for time_s, true_m, true_rad, reckoned_m, reckoned_rad in zip(*columns, strict=True)
    ]


def _speed_profile(rng: np.random.Generator, route: Route, steps_m: Array) -> tuple[Array, Array]:
    """At each of the (N,) steps: the speed in m/s, and the seconds spent waiting there."""
    limit_m_per_s, wait_s = np.zeros(len(steps_m)), np.zeros(len(steps_m))
    street_start = 0
    for crossing in route.crossings:
        entry, leave = int(crossing.entry_m / _STEP_M), int(crossing.exit_m / _STEP_M) + 1
        limit_m_per_s[street_start:leave] = rng.uniform(*_CRUISE_M_PER_S)
        if crossing.turns:
            limit_m_per_s[entry:leave] = rng.uniform(*_TURN_M_PER_S)
        if rng.random() < _RED_LIGHT_ODDS:
            stop_line = entry - round(_STOP_LINE_M / _STEP_M)
            limit_m_per_s[stop_line], wait_s[stop_line] = 0.0, rng.uniform(*_WAIT_S)
        street_start = leave

    # v² changes by at most 2 a s, so each limit bounds the speed both after and before it.
    gain = 2 * _ACCELERATION_M_PER_S2 * steps_m
    accelerating = np.minimum.accumulate(limit_m_per_s**2 - gain) + gain
    braking = np.minimum.accumulate((limit_m_per_s**2 + gain)[::-1])[::-1] - gain
    return np.sqrt(np.minimum(accelerating, braking).clip(min=0)), wait_s


def _distance_driven_m(speed_m_per_s: Array, wait_s: Array, times_s: Array) -> Array:
    """At each time, with constant acceleration from one step to the next."""
    step_s = 2 * _STEP_M / (speed_m_per_s[:-1] + speed_m_per_s[1:])
    arrival_s = np.append(0, np.cumsum(wait_s[:-1] + step_s))
    step = np.searchsorted(arrival_s, times_s, side="right") - 1
    moving_s = (times_s - arrival_s[step] - wait_s[step]).clip(min=0)
    acceleration = np.diff(speed_m_per_s)[step] / step_s[step]
    return np.asarray(step * _STEP_M + speed_m_per_s[step] * moving_s + acceleration * moving_s**2 / 2)


def _dead_reckon(rng: np.random.Generator, route: Route, steps_m: Array) -> tuple[Array, Array]:
    """The odometry's (N,) positions as x + 1j * y, and its (N,) yaws. Both start at zero."""
    scale = 1 + rng.uniform(-_MAX_SCALE_ERROR, _MAX_SCALE_ERROR)
    drift_rad_per_m = np.radians(rng.uniform(*_GYRO_DRIFT_DEG_PER_M)) * rng.choice([-1, 1])
    position_m, yaw_rad = route.at(steps_m)
    yaw_offset_rad = drift_rad_per_m * steps_m - yaw_rad[0]
    moves_m = scale * np.diff(position_m, prepend=position_m[0]) * np.exp(1j * yaw_offset_rad)
    return np.cumsum(moves_m), yaw_rad + yaw_offset_rad
