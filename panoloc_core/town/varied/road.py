"""The ground of a varied street: worn asphalt, markings of many kinds, kerbs and pavements."""

from __future__ import annotations

import numpy as np

from panoloc_core.labels import Category
from panoloc_core.town.atlas import Textures
from panoloc_core.town.canvas import Canvas, Colour, hsv, shade
from panoloc_core.town.surfaces import Quad

_SIZE_M = (160.0, 40.0)  # beyond this, the edge's colours go on


def build_road(rng: np.random.Generator, textures: Textures, half_width_m: float, junction_m: float) -> Quad:
    """A road along the x axis, and another as wide that crosses it at x = `junction_m`."""
    (length_m, width_m), kerb_m = _SIZE_M, half_width_m
    asphalt = hsv(rng.choice([0.08, 0.62]), rng.uniform(0, 0.12), rng.uniform(0.22, 0.6))
    paving = hsv(rng.uniform(0.02, 0.14), rng.uniform(0, 0.25), rng.uniform(0.3, 0.68))
    canvas = Canvas(_SIZE_M, 20, paving)
    canvas.masonry(
        rng, (rng.uniform(0.2, 1), rng.uniform(0.2, 0.8)), rng.uniform(0, 0.1), rng.uniform(0.75, 1)
    )

    def patch(x_m: float, y_m: float, along_m: float, across_m: float, colour: Colour) -> None:
        """By its middle."""
        canvas.rect(x_m + (length_m - along_m) / 2, y_m + (width_m - across_m) / 2, along_m, across_m, colour)

    white = hsv(0.12, 0.05, rng.uniform(0.65, 0.95))
    edge_line = (asphalt, white, (200, 175, 80))[rng.integers(3)]
    stone, gutter = shade(paving, rng.uniform(0.9, 1.4)), shade(asphalt, 0.5)
    for colour, inset_m in ((stone, -0.25), (gutter, 0), (asphalt, 0.15), (edge_line, 0.35), (asphalt, 0.48)):
        patch(0, 0, length_m, 2 * (kerb_m - inset_m), colour)
        patch(junction_m, 0, 2 * (kerb_m - inset_m), width_m, colour)
    for _ in range(rng.integers(40)):  # repairs and covers
        size_m = rng.uniform(0.4, 9), rng.uniform(0.2, 2)
        patch(
            rng.uniform(-70, 70), rng.uniform(-kerb_m, kerb_m), *size_m, shade(asphalt, rng.uniform(0.7, 1.2))
        )
    lanes = max(2, round(kerb_m / 1.7))
    for y_m in np.linspace(-kerb_m, kerb_m, lanes + 1)[1:-1].tolist() if rng.random() < 0.85 else ():
        period_m, share = rng.uniform(2, 9), rng.choice([0.3, 0.6, 1])
        for x_m in np.arange(-75, 75, period_m).tolist():
            patch(x_m, y_m, share * period_m, 0.13, white)
    for x_m, y_m in rng.uniform((-70, 1.5 - kerb_m), (70, kerb_m - 1.5), (rng.integers(9), 2)).tolist():
        x_px_m, y_px_m, kind = x_m + length_m / 2, y_m + width_m / 2, rng.integers(5)
        if kind == 0:  # a crossing
            for stripe_m in np.arange(0.8 - kerb_m, kerb_m - 0.5).tolist():
                patch(x_m, stripe_m, 3, 0.5, white)
        elif kind == 1:  # an arrow
            patch(x_m - 1.5, y_m, 3, 0.16, white)
            canvas.polygon([(x_px_m, y_px_m - 0.4), (x_px_m + 2, y_px_m), (x_px_m, y_px_m + 0.4)], white)
        elif kind == 2:  # hatching
            for x0 in x_px_m + np.arange(0, 12, 1.5):
                corners = [(x0, -1), (x0 + 0.3, -1), (x0 + 2.3, 1), (x0 + 2, 1)]
                canvas.polygon([(x, y_px_m + y) for x, y in corners], white)
        elif kind == 3:  # a coloured lane
            patch(x_m, y_m, 20, 1.5, hsv(rng.choice([0.01, 0.35, 0.58]), 0.3, 0.45))
        else:  # a stop line
            patch(x_m, np.sign(y_m) * kerb_m / 2, 0.3, kerb_m - 0.5, white)
    canvas.weather(rng, rng.uniform(0.01, 0.1), 0.03)
    corner_m = (-length_m / 2, -width_m / 2, 0)
    return Quad(corner_m, (length_m, 0, 0), (0, width_m, 0), textures.add(canvas), Category.FLAT)
