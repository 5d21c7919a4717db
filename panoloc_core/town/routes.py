"""A random route through the hard town's streets, on and off the map."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.town.dataset import LANE_M
from panoloc_core.town.hard_layout import Junction, StreetGrid

_ON_MAP_SHARE = 0.7
_DETOUR_M = 300.0  # a typical way round an unsurveyed block
_TURN_RADIUS_M = 6.0  # a car's tightest, and clear of the kerb
_TURN_KNOTS = 33  # the chords stay within 2 mm of the arc


@dataclass(frozen=True, eq=False)
class Route:
    """A path in the right lane, as knots to interpolate linearly."""

    along_m: Array
    """(K,) distance from the start."""
    position_m: Array
    """(K,) east + 1j * north."""
    yaw_rad: Array
    """(K,) unwrapped."""
    crossings: tuple[Crossing, ...]

    def at(self, along_m: Array) -> tuple[Array, Array]:
        """(N,) positions and (N,) yaws."""
        position_m = np.interp(along_m, self.along_m, self.position_m)
        return position_m, np.interp(along_m, self.along_m, self.yaw_rad)


@dataclass(frozen=True)
class Crossing:
    """Where along a route it enters and leaves a junction."""

    entry_m: float
    exit_m: float
    turns: bool


def plan_route(rng: np.random.Generator, grid: StreetGrid, length_m: float) -> Route:
    """About `length_m` long, from a surveyed street. A longer route of the same seed begins the same."""
    junctions_m = [complex(*grid.position_m(junction)) for junction in _random_walk(rng, grid, length_m)]
    directions = [(end - start) / abs(end - start) for start, end in pairwise(junctions_m)]
    to_right_lane_m = -1j * LANE_M
    position_m = [junctions_m[0] + directions[0] * (_TURN_RADIUS_M + to_right_lane_m)]
    yaw_rad = [float(np.angle(directions[0]))]
    turns = []
    for junction_m, (before, after) in zip(junctions_m[1:], pairwise(directions), strict=False):
        turn_rad = float(np.angle(after / before))
        turns.append(abs(turn_rad) > 1)
        swept_rad = np.linspace(0, turn_rad, _TURN_KNOTS)
        if turns[-1]:
            lanes_meet_m = junction_m + to_right_lane_m * (before + after)
            centre_m = lanes_meet_m + _TURN_RADIUS_M * (after - before)
            knots_m = centre_m - _TURN_RADIUS_M * after * np.exp(1j * swept_rad)
        else:
            ahead_m = np.linspace(-_TURN_RADIUS_M, _TURN_RADIUS_M, _TURN_KNOTS)
            knots_m = junction_m + before * (ahead_m + to_right_lane_m)
        position_m += knots_m.tolist()
        yaw_rad += (yaw_rad[-1] + swept_rad).tolist()

    along_m = np.append(0, np.cumsum(np.abs(np.diff(position_m))))
    spans_m = along_m[1:].reshape(-1, _TURN_KNOTS).tolist()
    crossings = tuple(Crossing(span[0], span[-1], turn) for span, turn in zip(spans_m, turns, strict=True))
    return Route(along_m, np.array(position_m), np.array(yaw_rad), crossings)


def _random_walk(rng: np.random.Generator, grid: StreetGrid, length_m: float) -> list[Junction]:
    """Junctions without a U-turn. The walk leaves the map whenever it has spent its share on it."""
    starts = [junction for junction in grid.junctions if grid.is_surveyed(junction)]
    walk = [starts[rng.integers(len(starts))]]
    total_m = on_map_m = 0.0
    while total_m < length_m or len(walk) < 3:
        here = walk[-1]
        choices = [junction for junction in grid.neighbours(here) if junction not in walk[-2:]]
        # Counting half of the coming detour makes the share swing about its target, not below it.
        stay_on_map = on_map_m < _ON_MAP_SHARE * (total_m + _DETOUR_M / 2)
        if grid.is_surveyed(here):
            choices = [
                junction for junction in choices if grid.is_surveyed(junction) == stay_on_map
            ] or choices
        walk.append(choices[rng.integers(len(choices))])
        street_m = math.dist(grid.position_m(here), grid.position_m(walk[-1]))
        total_m += street_m
        on_map_m += street_m if grid.is_surveyed(here, walk[-1]) else 0.0
    return walk
