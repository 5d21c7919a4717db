"""Paints the ground plane: pavements, kerbs, asphalt and road markings."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from panoloc_core.labels import Category
from panoloc_core.town.atlas import Textures
from panoloc_core.town.canvas import Canvas, Colour, hsv, shade
from panoloc_core.town.surfaces import Quad

ROAD_HALF_WIDTH_M = 4.9
_MARGIN_M = 11.0
_PAINT: Colour = (226, 224, 214)


def build_ground(
    rng: np.random.Generator, textures: Textures, grid_x_m: Sequence[float], grid_y_m: Sequence[float]
) -> Quad:
    west_m, south_m = grid_x_m[0] - _MARGIN_M, grid_y_m[0] - _MARGIN_M
    xs_m, ys_m = [x - west_m for x in grid_x_m], [y - south_m for y in grid_y_m]
    size_m = (xs_m[-1] + _MARGIN_M, ys_m[-1] + _MARGIN_M)
    canvas = Canvas(
        size_m, 16, hsv(rng.uniform(0.03, 0.13), rng.uniform(0.05, 0.25), rng.uniform(0.62, 0.74))
    )
    canvas.masonry(rng, (rng.uniform(0.6, 1.2), rng.uniform(0.5, 0.9)), 0.06, 0.85)
    asphalt = hsv(rng.uniform(0.55, 0.7), 0.05, rng.uniform(0.36, 0.46))
    streets = [(_Street(canvas, x, True), ys_m) for x in xs_m] + [
        (_Street(canvas, y, False), xs_m) for y in ys_m
    ]
    for colour, extra_m in (((200, 198, 190), 0.28), (shade(asphalt, 0.65), 0.0), (asphalt, -0.14)):
        half_m = ROAD_HALF_WIDTH_M + extra_m
        for street, junctions_m in streets:
            street.strip(junctions_m[0] - half_m, junctions_m[-1] + half_m, 0, 2 * half_m, colour)
    for street, junctions_m in streets:
        for start_m, end_m in pairwise(junctions_m):
            _mark(street, rng, start_m + ROAD_HALF_WIDTH_M, end_m - ROAD_HALF_WIDTH_M, asphalt)
    canvas.weather(rng, 0.035, 0.04)
    return Quad(
        (west_m, south_m, 0), (size_m[0], 0, 0), (0, size_m[1], 0), textures.add(canvas), Category.FLAT
    )


class _Street:
    """Paints by distance along a street and offset from its centre line."""

    def __init__(self, canvas: Canvas, centre_m: float, northward: bool) -> None:
        self._canvas, self._centre_m, self._northward = canvas, centre_m, northward

    def strip(self, start_m: float, end_m: float, offset_m: float, width_m: float, colour: Colour) -> None:
        edge_m = self._centre_m + offset_m - width_m / 2
        if self._northward:
            self._canvas.rect(edge_m, start_m, width_m, end_m - start_m, colour)
        else:
            self._canvas.rect(start_m, edge_m, end_m - start_m, width_m, colour)

    def disc(self, along_m: float, offset_m: float, radius_m: float, colour: Colour) -> None:
        across_m = self._centre_m + offset_m
        x_m, y_m = (across_m, along_m) if self._northward else (along_m, across_m)
        self._canvas.ellipse(x_m, y_m, radius_m, radius_m, colour)


def _mark(street: _Street, rng: np.random.Generator, start_m: float, end_m: float, asphalt: Colour) -> None:
    """Repairs, manholes, crossings and lines between two junctions."""
    for _ in range(3):
        at_m, patch = rng.uniform(start_m, end_m - 5), shade(asphalt, rng.uniform(0.85, 1.1))
        street.strip(at_m, at_m + rng.uniform(1, 5), rng.uniform(-3, 3), rng.uniform(0.7, 2), patch)
    for _ in range(2):
        at_m, offset_m = rng.uniform(start_m + 5, end_m - 5), rng.uniform(-2, 2)
        street.disc(at_m, offset_m, 0.42, shade(asphalt, 0.6))
        street.disc(at_m, offset_m, 0.3, shade(asphalt, 0.82))
    for crossing_m in (start_m + 0.6, end_m - 3.4):
        if rng.random() < 0.7:
            for stripe in range(-4, 5):
                street.strip(crossing_m, crossing_m + 2.8, stripe, 0.5, _PAINT)
    first_m, last_m, kind = start_m + 5, end_m - 5, rng.integers(3)
    if kind == 0:
        for offset_m in (-0.16, 0.16):
            street.strip(first_m, last_m, offset_m, 0.125, (222, 184, 70))
    else:
        for dash_m in np.arange(first_m, last_m - 2, 3.0 * kind).tolist():
            street.strip(dash_m, dash_m + 1.4 * kind, 0, 0.125, _PAINT)
    for side in (-1, 1):
        street.strip(first_m, last_m, side * 2.75, 0.1, shade(_PAINT, 0.8))
        for bay_m in np.linspace(first_m, last_m, 6):
            street.strip(bay_m, bay_m + 0.1, side * 3.7, 1.9, shade(_PAINT, 0.8))
