"""People who stand, walk or cycle, and parked bicycles."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.labels import Category
from panoloc_core.town.canvas import Colour, hsv, shade
from panoloc_core.town.varied.paints import drab
from panoloc_core.town.varied.solids import Figure, Rod

_DARK: Colour = (18, 18, 20)


def design_walker(rng: np.random.Generator) -> Figure:
    stride_rad = rng.uniform(-0.45, 0.45)
    legs = [(side * stride_rad + 0.08, side * stride_rad - rng.uniform(0, 0.45)) for side in (-1, 1)]
    arms = [(-side * stride_rad, -side * stride_rad + rng.exponential(0.5)) for side in (-1, 1)]
    rods, scale = (
        _body(rng, np.array([0, 0, 0.9]), rng.normal(0.04, 0.05), legs, arms),
        rng.uniform(0.85, 1.08),
    )
    scaled = [
        rod._replace(start_m=np.multiply(rod.start_m, scale), end_m=np.multiply(rod.end_m, scale))
        for rod in rods
    ]
    return Figure(scaled, Category.PERSON)


def design_cyclist(rng: np.random.Generator) -> Figure:
    pedal_rad = rng.uniform(-0.35, 0.35)
    legs = [(0.85 + side * pedal_rad, -0.2) for side in (-1, 1)]
    rider = _body(rng, np.array([-0.22, 0, 1.0]), rng.uniform(0.15, 0.6), legs, [(0.6, 0.9)] * 2)
    return Figure(rider + _bicycle(rng), Category.PERSON)


def design_bicycle(rng: np.random.Generator) -> Figure:
    return Figure(_bicycle(rng), Category.VEHICLE)


def _swung(length_m: float, forward_rad: float) -> Array:
    """A limb that hangs down, and is swung ahead."""
    return np.array([length_m * np.sin(forward_rad), 0, -length_m * np.cos(forward_rad)])


def _body(
    rng: np.random.Generator,
    hips_m: Array,
    lean_rad: float,
    legs_rad: list[tuple[float, float]],
    arms_rad: list[tuple[float, float]],
) -> list[Rod]:
    """Each leg and arm has the swing of its upper and of its lower half."""
    coat = shade(drab(rng, 0.35), rng.uniform(0.5, 1))
    trousers = (
        hsv(0.6, rng.uniform(0.2, 0.5), rng.uniform(0.15, 0.5))
        if rng.random() < 0.4
        else shade(drab(rng, 0.05), 0.5)
    )
    skin, hair = shade((225, 175, 150), rng.uniform(0.35, 1)), hsv(0.08, 0.45, 0.05 + 0.6 * rng.random() ** 3)
    forearm, girth = skin if rng.random() < 0.2 else coat, rng.uniform(0.9, 1.25)
    hem_m = rng.choice([0.0, 0.08, 0.3])
    chest_m = hips_m - _swung(0.47, -lean_rad)
    head_m = chest_m + np.array([0.03, 0, 0.26])
    rods = [
        Rod(chest_m, head_m, 0.055, 0.045, skin),
        Rod(head_m - (0, 0, 0.04), head_m + np.array([0, 0, 0.02]), 0.075, 0.088, skin),
        Rod(
            head_m + np.array([-0.02, 0, 0.035]),
            head_m - (0.05, 0, rng.choice([0, 0, 0.16])),
            0.095,
            0.08,
            hair,
        ),
    ]
    for side, leg_rad, arm_rad in zip((-1, 1), legs_rad, arms_rad, strict=True):
        out = np.array([0, side, 0])
        knee_m = hips_m + 0.1 * out + _swung(0.43, leg_rad[0])
        ankle_m = knee_m + _swung(0.42, leg_rad[1])
        elbow_m = chest_m + 0.23 * girth * out + _swung(0.27, arm_rad[0])
        wrist_m = elbow_m + _swung(0.25, arm_rad[1])
        rods += [
            Rod(
                hips_m + 0.06 * out - (0, 0, hem_m), chest_m + 0.07 * out, 0.125 * girth, 0.115 * girth, coat
            ),
            Rod(hips_m + 0.08 * out, knee_m, 0.092 * girth, 0.066, trousers),
            Rod(knee_m, ankle_m, 0.066, 0.05, trousers),
            Rod(ankle_m, ankle_m + np.array([0.15, 0, -0.02]), 0.048, 0.038, _DARK),
            Rod(
                chest_m + 0.17 * girth * out + np.array([0, 0, 0.02]),
                elbow_m,
                0.062,
                0.052,
                shade(coat, 0.85),
            ),
            Rod(elbow_m, wrist_m, 0.05, 0.04, forearm),
            Rod(wrist_m, wrist_m + _swung(0.08, arm_rad[1]), 0.035, 0.03, skin),
        ]
    if rng.random() < 0.5:  # a rucksack, or a bag in one hand
        bag_m = chest_m - (0.17, 0, 0.08) if rng.random() < 0.5 else wrist_m - (0, 0, 0.18)
        rods.append(Rod(bag_m, bag_m - (0, 0, 0.18), 0.11, 0.13, drab(rng, 0.4)))
    return rods


def _bicycle(rng: np.random.Generator) -> list[Rod]:
    paint, rods = drab(rng, 0.4), []
    for hub_m in (-0.52, 0.52):
        rim = [(hub_m + 0.33 * np.cos(a), 0, 0.35 + 0.33 * np.sin(a)) for a in np.linspace(0, 2 * np.pi, 11)]
        rods += [Rod(start, end, 0.025, 0.025, _DARK) for start, end in pairwise(rim)]
    seat, crank, stem = (-0.22, 0, 0.88), (-0.08, 0, 0.3), (0.36, 0, 0.95)
    tubes = [seat, (-0.52, 0, 0.35), crank, seat, stem, crank]
    rods += [Rod(start, end, 0.02, 0.02, paint) for start, end in [*pairwise(tubes), (stem, (0.52, 0, 0.35))]]
    return [
        *rods,
        Rod((0.36, -0.28, 1), (0.36, 0.28, 1), 0.02, 0.02, _DARK),
        Rod(seat, (-0.32, 0, 0.9), 0.03, 0.06, _DARK),
    ]
