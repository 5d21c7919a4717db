"""What stands on the pavement for good: trees, lamps and traffic signs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from panoloc_core.labels import Category
from panoloc_core.town.atlas import Textures
from panoloc_core.town.canvas import BLACK, WHITE, Canvas, hsv, shade
from panoloc_core.town.style import TownStyle
from panoloc_core.town.surfaces import Frame, Kerb, Quad, crossed, upright


def build_furniture(
    rng: np.random.Generator, town: TownStyle, textures: Textures, kerbs: Sequence[Kerb]
) -> list[Quad]:
    leaves = [textures.add(_foliage(rng, town.leaf_hue + rng.normal(0, 0.03))) for _ in range(5)]
    trunk, lamp = textures.add(_trunk(rng)), textures.add(paint_lamp(rng))
    pole = textures.add(Canvas((1, 1), 1, (120, 124, 130)))
    signs = [textures.add(paint_sign(rng, kind % 4)) for kind in range(8)]
    quads = []
    for frame, length_m in kerbs:
        for slot, slot_m in enumerate(np.linspace(5, length_m - 5, 5)):
            spot = frame.at(slot_m + rng.uniform(-1.5, 1.5), 0.65)
            if slot % 2 and rng.random() < 0.7:
                quads += spot.place(crossed((0.8, 5.2), lamp, Category.OBJECT))
            elif rng.random() < town.tree_odds:
                quads += spot.place(_tree(rng, trunk, leaves[rng.integers(len(leaves))]))
        if rng.random() < 0.7:
            plate = upright(
                (-0.05, 0.38), (-0.05, -0.38), (2.2, 2.96), signs[rng.integers(8)], Category.OBJECT
            )
            quads += frame.at(length_m - 1.5, 0.5).place(
                [*crossed((0.08, 2.9), pole, Category.OBJECT), plate]
            )
    return quads


def _tree(rng: np.random.Generator, trunk: int, leaves: int) -> list[Quad]:
    """A trunk under a crown of leaf cards, at most 2.2 m in radius."""
    radius_m = rng.uniform(1.4, 2.2)
    height_m, base_m = radius_m * rng.uniform(1.9, 2.6), rng.uniform(2.3, 3.0)
    quads = crossed((1.6, base_m + 1.5), trunk, Category.NATURE)
    for card in crossed((2 * radius_m, height_m), leaves, Category.NATURE, 3):
        quads.append(card._replace(corner_m=(card.corner_m[0], card.corner_m[1], base_m)))
    side_m = 1.8 * radius_m
    corner_m = (-side_m / 2, -side_m / 2, base_m + height_m * 0.45)
    quads.append(Quad(corner_m, (side_m, 0, 0), (0, side_m, 0), leaves, Category.NATURE))
    angle = rng.uniform(0, 2 * np.pi)
    return Frame((0, 0), (np.cos(angle), np.sin(angle))).place(quads)


def _foliage(rng: np.random.Generator, hue: float) -> Canvas:
    canvas = Canvas((4, 4), 48, hsv(hue, 0.65, 0.4), cutout=True)
    for _ in range(46):
        angle, reach_m = rng.uniform(0, 2 * np.pi), 1.5 * rng.random() ** 0.45
        x_m, y_m = 2 + reach_m * np.cos(angle), 2 + reach_m * np.sin(angle)
        for dx_m, dy_m, jitter in rng.uniform(-0.36, 0.36, (18, 3)).tolist():
            value = 0.32 + 0.07 * y_m + 0.3 * dy_m + 0.2 * jitter
            canvas.ellipse(x_m + dx_m, y_m + dy_m, 0.09, 0.06, hsv(hue - 0.05 * dy_m, 0.65, value))
    return canvas


def _trunk(rng: np.random.Generator) -> Canvas:
    bark = hsv(0.08, rng.uniform(0.2, 0.45), 0.36)
    canvas = Canvas((1.6, 4), 40, bark, cutout=True)
    canvas.polygon([(0.63, 0), (0.75, 4), (0.85, 4), (0.97, 0)], bark)
    canvas.polygon([(0.78, 2.0), (0.1, 3.8), (0.8, 2.4)], bark)
    canvas.polygon([(0.82, 2.3), (1.5, 3.9), (0.8, 2.7)], bark)
    canvas.masonry(rng, (0.08, 0.4), 0.2, 0.9)
    return canvas


def paint_lamp(rng: np.random.Generator) -> Canvas:
    iron = hsv(rng.random(), 0.4, 0.2)
    canvas = Canvas((0.8, 5.2), 40, iron, cutout=True)
    canvas.rect(0.35, 0, 0.1, 4.5, iron)
    canvas.rect(0.3, 0, 0.2, 0.9, iron)
    canvas.polygon([(0.29, 4.45), (0.17, 4.95), (0.63, 4.95), (0.51, 4.45)], (255, 240, 195))
    canvas.polygon([(0.08, 4.93), (0.4, 5.2), (0.72, 4.93)], iron)
    return canvas


def paint_sign(rng: np.random.Generator, kind: int) -> Canvas:
    red, blue = (200, 40, 40), (35, 85, 175)
    canvas = Canvas((1, 1), 64, blue if kind == 1 else red, cutout=True)
    if kind == 0:
        canvas.ellipse(0.5, 0.5, 0.48, 0.48, red)
        canvas.ellipse(0.5, 0.5, 0.36, 0.36, WHITE)
        canvas.text(str(10 * rng.integers(2, 6)), (0.5, 0.5), (0.52, 0.36), BLACK)
    elif kind == 1:
        canvas.rect(0.08, 0.05, 0.84, 0.9, blue)
        canvas.text("P", (0.5, 0.5), (0.6, 0.6), WHITE)
    elif kind == 2:
        canvas.polygon([(0, 0.95), (1, 0.95), (0.5, 0.05)], red)
        canvas.polygon([(0.2, 0.83), (0.8, 0.83), (0.5, 0.29)], WHITE)
    else:
        canvas.ellipse(0.5, 0.5, 0.48, 0.48, shade(red, 0.95))
        canvas.rect(0.15, 0.41, 0.7, 0.18, WHITE)
    return canvas
