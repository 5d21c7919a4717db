"""Street lamps, traffic lights, signs and bollards, each at the origin with the road toward -y."""

from __future__ import annotations

import numpy as np

from panoloc_core.labels import Category
from panoloc_core.town.atlas import Textures
from panoloc_core.town.canvas import BLACK, WHITE, Canvas, hsv, vivid
from panoloc_core.town.furniture import paint_lamp, paint_sign
from panoloc_core.town.shops import shop_name
from panoloc_core.town.surfaces import Quad, crossed, upright
from panoloc_core.town.varied.paints import drab


def design_post(rng: np.random.Generator, textures: Textures) -> list[Quad]:
    metal = textures.add(Canvas((1, 1), 1, drab(rng, 0.05)))

    def pole(thickness_m: float, height_m: float) -> list[Quad]:
        return crossed((thickness_m, height_m), metal, Category.OBJECT, 3)

    def plate(texture: int, width_m: float, bottom_m: float, height_m: float, y_m: float = 0) -> list[Quad]:
        """It is seen from both ways along the street."""
        z_m = (bottom_m, bottom_m + height_m)
        ends = (y_m + width_m / 2, y_m - width_m / 2)
        return [upright((x, ends[0]), (x, ends[1]), z_m, texture, Category.OBJECT) for x in (-0.08, 0.08)]

    kind = rng.choice(
        ["lamp", "lantern", "lights", "sign", "board", "bollard"], p=[0.3, 0.06, 0.2, 0.24, 0.1, 0.1]
    )
    if kind == "lamp":
        height_m, arm_m = rng.uniform(5, 11), rng.uniform(0.1, 2)
        head = plate(metal, arm_m, height_m - 0.08, 0.08, -arm_m / 2) + plate(
            metal, 0.7, height_m - 0.15, 0.2, -arm_m
        )
        return pole(rng.uniform(0.11, 0.24), height_m) + pole(0.26, 1.2) + head
    if kind == "lantern":
        return crossed((0.9, rng.uniform(4, 6)), textures.add(paint_lamp(rng)), Category.OBJECT)
    if kind == "lights":
        head_m, lights = rng.uniform(2.2, 3), textures.add(_paint_lights(rng))
        case = upright(
            (-0.2, 0),
            (0.2, 0),
            (head_m, head_m + 1.1),
            textures.add(Canvas((1, 1), 1, BLACK)),
            Category.OBJECT,
        )
        return [
            *pole(rng.uniform(0.11, 0.17), head_m + 1),
            *plate(lights, rng.uniform(0.35, 0.55), head_m, 1.15),
            case,
        ]
    if kind == "sign":
        size_m, bottom_m = rng.uniform(0.5, 1), rng.uniform(1.6, 2.8)
        face = paint_sign(rng, int(rng.integers(4))) if rng.random() < 0.7 else _paint_board(rng)
        return pole(rng.uniform(0.08, 0.13), bottom_m + size_m) + plate(
            textures.add(face), size_m, bottom_m, size_m
        )
    if kind == "board":
        width_m, height_m, bottom_m = rng.uniform((0.7, 0.6, 0.8), (2.2, 2, 2.6))
        return pole(0.12, bottom_m + 0.1) + plate(
            textures.add(_paint_board(rng)), width_m, bottom_m, height_m
        )
    return pole(rng.uniform(0.1, 0.22), rng.uniform(0.8, 1.2))


def _paint_lights(rng: np.random.Generator) -> Canvas:
    canvas = Canvas((0.5, 1.2), 96, WHITE if rng.random() < 0.4 else BLACK)
    canvas.rect(0.04, 0.04, 0.42, 1.12, (14, 14, 15))
    lit = rng.integers(4)
    for number, hue in enumerate((0.42, 0.1, 0.0)):
        canvas.ellipse(0.25, 0.25 + 0.35 * number, 0.12, 0.12, hsv(hue, 0.75, 1 if number == lit else 0.16))
    return canvas


def _paint_board(rng: np.random.Generator) -> Canvas:
    ground, ink = ((WHITE, BLACK), (vivid(rng), WHITE), ((225, 195, 40), BLACK))[rng.integers(3)]
    canvas = Canvas((1, 1), 96, ink)
    canvas.rect(0.03, 0.03, 0.94, 0.94, ground)
    for y_m in np.linspace(0.22, 0.78, rng.integers(2, 5)).tolist():
        canvas.text(shop_name(rng), (0.5, y_m), (0.8, 0.12), ink)
    return canvas
