"""Cars, vans, lorries and buses."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from panoloc_core.town.canvas import Canvas, Colour, hsv, shade, vivid
from panoloc_core.town.shops import shop_name
from panoloc_core.town.varied.paints import drab, stains
from panoloc_core.town.varied.solids import Shell, rounded_hull

_RUBBER: Colour = (16, 16, 18)
_PX_PER_M = 56


class _Build(NamedTuple):
    length_m: float
    width_m: float
    roof_m: float
    waist_m: float  # where the windows begin
    # Shares of the length: the rear screen's foot and top, then the windscreen's top and foot.
    cabin: tuple[float, float, float, float]
    wheel_m: float = 0.32  # radius
    glazed_from: float = 0.0  # share of the length, behind which the sides have no windows


_ODDS_AND_BUILDS = (
    (0.32, _Build(3.9, 1.7, 1.47, 0.95, (0.02, 0.14, 0.56, 0.76))),  # hatchback
    (0.18, _Build(4.6, 1.78, 1.42, 0.94, (0.13, 0.3, 0.56, 0.73))),  # saloon
    (0.1, _Build(4.6, 1.76, 1.47, 0.95, (0.01, 0.09, 0.57, 0.73))),  # estate
    (0.15, _Build(4.5, 1.85, 1.72, 1.1, (0.01, 0.08, 0.58, 0.74), 0.37)),  # off-roader
    (0.12, _Build(5.2, 1.95, 2.2, 1.25, (0, 0.01, 0.72, 0.86), 0.35, 0.6)),  # van
    (0.04, _Build(7.5, 2.4, 3.2, 1.6, (0, 0, 0.95, 0.99), 0.48, 0.8)),  # lorry
    (0.05, _Build(11, 2.5, 3.0, 1.3, (0, 0.005, 0.98, 0.995), 0.48)),  # bus
    (0.04, _Build(10.5, 2.5, 4.3, 1.3, (0, 0.005, 0.98, 0.995), 0.48)),  # double-decker
)


def design_vehicle(rng: np.random.Generator) -> Shell:
    odds, builds = zip(*_ODDS_AND_BUILDS, strict=True)
    build = builds[rng.choice(len(builds), p=odds)]
    build = _Build(*np.multiply(build[:4], rng.uniform(0.94, 1.06, 4)).tolist(), *build[4:])
    paint = drab(rng, 0.7 if build.length_m > 9 else 0.3)
    if build.glazed_from and rng.random() < 0.6:
        paint = hsv(0, 0, rng.uniform(0.75, 0.95))
    glass = hsv(rng.uniform(0.4, 0.6), rng.uniform(0, 0.3), rng.uniform(0.04, 0.25))
    axles_m = (build.length_m * rng.uniform(0.16, 0.2), build.length_m * rng.uniform(0.79, 0.83))
    side = _side(rng, build, paint, glass, axles_m)
    front, rear = (_end(rng, build, paint, glass, is_front) for is_front in (True, False))
    for canvas in (side, front, rear):
        is_glass = (canvas.rgb == np.rint(glass)).all(axis=-1)
        gain = np.exp(stains(rng, canvas) * np.where(is_glass, 0.5, 0.06))
        canvas.rgb[:] = (canvas.rgb * gain[..., None]).clip(0, 255)
    return Shell(_parts(rng, build, axles_m), side, front, rear, clearance_m=1.3 * build.wheel_m)


def _parts(rng: np.random.Generator, build: _Build, axles_m: tuple[float, float]) -> list[np.ndarray]:
    """The body, the cabin, and each axle's wheels as one roller."""
    radius_m = rng.uniform(0.07, 0.15)
    end_m, half_m = build.length_m / 2 - radius_m, build.width_m / 2 - radius_m
    sill_m, waist_m, roof_m = (
        0.6 * build.wheel_m + radius_m,
        build.waist_m - radius_m,
        build.roof_m - radius_m,
    )
    cabin_m = (2 * np.array(build.cabin) - 1) * end_m
    is_car = build.roof_m < 1.9
    nose_m, corner_m = waist_m - rng.uniform(0.12, 0.25), rng.uniform(0.1, 0.3) * is_car
    body = [(cabin_m[0], half_m - 0.04, waist_m), (cabin_m[3], half_m - 0.04, waist_m)]
    for x_m, top_m in ((-end_m, waist_m - 0.1), (end_m, nose_m)):
        for z_m in (sill_m, top_m):
            body += [(x_m, half_m - 1.3 * corner_m, z_m), (x_m - np.sign(x_m) * corner_m, half_m, z_m)]
    lean_m = rng.uniform(0.16, 0.26) if is_car else 0.08
    cabin = [(cabin_m[n], half_m - 0.04, waist_m) for n in (0, 3)]
    cabin += [(cabin_m[n], half_m - lean_m, roof_m - 0.04) for n in (1, 2)]
    cabin.append((cabin_m[1:3].mean(), 0.5 * half_m, roof_m))
    parts = [rounded_hull(body, radius_m), rounded_hull(cabin, radius_m)]
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    rim = np.column_stack([np.cos(angles), 0 * angles, 1 + np.sin(angles)]) * build.wheel_m
    return parts + [
        rounded_hull(rim + np.array([x_m - build.length_m / 2, build.width_m / 2 + 0.01, 0]), 0)
        for x_m in axles_m
    ]


def _window_bands_m(build: _Build) -> list[tuple[float, float]]:
    """The bottom and top of each deck's windows."""
    lower = (
        build.waist_m + 0.03,
        min(build.roof_m - 0.12, build.waist_m + (0.7 if build.glazed_from else 1.1)),
    )
    return [lower, (build.roof_m - 1.2, build.roof_m - 0.35)] if build.roof_m > 4 else [lower]


def _side(
    rng: np.random.Generator, build: _Build, paint: Colour, glass: Colour, axles_m: tuple[float, float]
) -> Canvas:
    length_m = build.length_m
    canvas = Canvas((length_m, build.roof_m), _PX_PER_M, paint)
    x0, x1, x2, x3 = (max(share, build.glazed_from) * length_m for share in build.cabin)
    pillar = paint if rng.random() < 0.5 else _RUBBER
    for low_m, high_m in _window_bands_m(build):
        canvas.polygon(
            [(x0 + 0.3, low_m), (x1 + 0.25, high_m), (x2 - 0.12, high_m), (x3 - 0.2, low_m)], glass
        )
        for x_m in np.arange(x2 - rng.uniform(0.5, 0.8), x1 + 0.3, -rng.uniform(0.85, 1.3)).tolist():
            canvas.rect(x_m, low_m, 0.08, high_m - low_m, pillar)
            canvas.darken(x_m, 0.3, 0.02, build.waist_m - 0.3, 0.5)
            canvas.darken(x_m + 0.1, build.waist_m - 0.14, 0.18, 0.04, 0.4)
    if build.roof_m > 1.9 and rng.random() < 0.7:
        height_m = 0.6 * build.roof_m if build.glazed_from else 2.7
        canvas.rect(0, build.waist_m - 0.45, length_m, rng.uniform(0.05, 0.4), vivid(rng))
        canvas.text(shop_name(rng), (0.33 * length_m, height_m), (0.5 * length_m, 0.35), vivid(rng))
    canvas.darken(0, 0, length_m, build.wheel_m, rng.uniform(0.2, 0.8))
    canvas.darken(0, 0.58 * build.waist_m, length_m, 0.05, rng.uniform(0.3, 1))
    canvas.rect(0, build.waist_m - 0.25, 0.25, 0.15, (150, 20, 20))
    canvas.rect(length_m - 0.35, build.waist_m - 0.33, 0.35, 0.11, (215, 215, 210))
    alloy, spokes, radius_m = hsv(0, 0, rng.uniform(0.3, 0.85)), rng.integers(5, 9), build.wheel_m
    for x_m in axles_m:
        for share, colour in ((1.2, (5, 5, 5)), (1, shade(_RUBBER, 1.7)), (0.64, alloy)):
            canvas.ellipse(x_m, radius_m, share * radius_m, share * radius_m, colour)
        for turn in np.exp(2j * np.pi * np.arange(spokes) / spokes) * 0.42 * radius_m:
            canvas.ellipse(x_m + turn.real, radius_m + turn.imag, 0.04, 0.04, _RUBBER)
    return canvas


def _end(rng: np.random.Generator, build: _Build, paint: Colour, glass: Colour, front: bool) -> Canvas:
    width_m, middle_m = build.width_m, build.width_m / 2
    canvas = Canvas((width_m, build.roof_m), _PX_PER_M, paint)

    def centred(z_m: float, across_m: float, height_m: float, colour: Colour) -> None:
        canvas.rect(middle_m - across_m / 2, z_m, across_m, height_m, colour)

    inset_m = 0.34 if build.roof_m < 1.9 else 0.17
    for low_m, high_m in _window_bands_m(build) if front or not build.glazed_from else ():
        low_m += 0.02 if front else 0.08
        canvas.polygon(
            [(0.17, low_m), (inset_m, high_m), (width_m - inset_m, high_m), (width_m - 0.17, low_m)], glass
        )
    if build.glazed_from and not front:
        canvas.darken(middle_m, 0.5, 0.03, build.roof_m - 0.6, 0.4)
        canvas.text(shop_name(rng), (middle_m, 0.7 * build.roof_m), (width_m - 0.4, 0.2), drab(rng, 0.6))
    canvas.darken(0, 0, width_m, rng.uniform(0.35, 0.58), rng.uniform(0.15, 0.9))
    canvas.darken(0, 0.56, width_m, 0.025, 0.4)
    centred(0, width_m, 0.85 * build.wheel_m, (6, 6, 6))
    lamp_m = min(build.waist_m - (0.33 if front else 0.22), 0.9)
    if front:
        centred(lamp_m - 0.08, rng.uniform(0.5, 1), rng.uniform(0.08, 0.2), _RUBBER)
        centred(0.3, rng.uniform(0.8, 1.3), 0.11, _RUBBER)
    lamp = hsv(0.14, 0.1, rng.uniform(0.6, 1)) if front else hsv(0, 0.85, rng.uniform(0.35, 1))
    radii_m = rng.uniform(0.1, 0.22), rng.uniform(0.06, 0.09 if front else 0.15)
    for x_m in (0.24, width_m - 0.24):
        canvas.ellipse(x_m, lamp_m, radii_m[0] + 0.02, radii_m[1] + 0.02, shade(paint, 0.4))
        canvas.ellipse(x_m, lamp_m, *radii_m, lamp)
    plate_m = 0.4 if front else rng.uniform(0.4, 0.75)
    centred(plate_m, 0.52, 0.12, (220, 190, 50) if not front and rng.random() < 0.4 else (225, 225, 220))
    canvas.text(str(rng.integers(10**5, 10**6)), (middle_m, plate_m + 0.06), (0.44, 0.07), _RUBBER)
    return canvas
