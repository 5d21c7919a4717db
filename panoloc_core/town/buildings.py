"""Terraces of buildings along a street."""

from __future__ import annotations

import numpy as np

from panoloc_core.labels import Category
from panoloc_core.town.atlas import Textures
from panoloc_core.town.canvas import Canvas, shade
from panoloc_core.town.facades import paint_gable, paint_storeys, paint_wall
from panoloc_core.town.shops import build_ground_floor
from panoloc_core.town.style import BuildingStyle, TownStyle
from panoloc_core.town.surfaces import Frame, Quad, upright

TERRACE_DEPTH_M = 10.0
FACADE_PX_PER_M = 24
_BUILT = Category.CONSTRUCTION


def build_terrace(
    rng: np.random.Generator, town: TownStyle, textures: Textures, length_m: float, on_corner: bool
) -> list[Quad]:
    """Buildings from x = 0 to `length_m` that face -y. On a corner, the first also faces -x."""
    shares = rng.uniform(1.0, 2.1, max(1, round(length_m / rng.uniform(9.0, 12.5))))
    quads, x_m = [], 0.0
    for index, width_m in enumerate((shares / shares.sum() * length_m).tolist()):
        style, set_back_m = BuildingStyle.draw(rng, town), rng.uniform(0.0, 0.8)
        building = build_building(
            rng, style, textures, width_m, TERRACE_DEPTH_M - set_back_m, on_corner and not index
        )
        quads += Frame((x_m, set_back_m), (1, 0)).place(building)
        x_m += width_m
    return quads


def build_building(
    rng: np.random.Generator,
    style: BuildingStyle,
    textures: Textures,
    width_m: float,
    depth_m: float,
    corner: bool,
    shop_rng: np.random.Generator | None = None,
) -> list[Quad]:
    """One building from x = 0 to `width_m` that faces -y, and on a corner also -x.

    A `shop_rng` decides the ground floor alone, so that a shop can change while its building stays.
    """
    z_m = (0.0, style.height_m)
    wall = textures.add(paint_wall(rng, style, (depth_m, style.height_m), 8))
    quads = [
        *_front(rng, style, textures, width_m, shop_rng),
        upright((width_m, 0), (width_m, depth_m), z_m, wall, _BUILT),
        upright((width_m, depth_m), (0, depth_m), z_m, wall, _BUILT),
        Quad((0, 0, style.height_m), (width_m, 0, 0), (0, depth_m, 0), wall, _BUILT),
    ]
    if corner:
        return quads + Frame((0, depth_m), (0, -1)).place(_front(rng, style, textures, depth_m, shop_rng))
    return [*quads, upright((0, depth_m), (0, 0), z_m, wall, _BUILT)]


def _front(
    rng: np.random.Generator,
    style: BuildingStyle,
    textures: Textures,
    width_m: float,
    shop_rng: np.random.Generator | None = None,
) -> list[Quad]:
    """A façade on y = 0 with its awnings, cornice and gable."""
    top_m = style.height_m
    canvas = paint_wall(rng, style, (width_m, top_m), FACADE_PX_PER_M)
    paint_storeys(canvas, rng, style)
    quads = build_ground_floor(canvas, shop_rng or rng, style, textures)
    quads.append(upright((0, 0), (width_m, 0), (0, top_m), textures.add(canvas), _BUILT))
    if style.material != "glass":
        trim = textures.add(Canvas((1, 1), 1, shade(style.trim, 0.95)))
        quads.append(Quad((0, -0.4, top_m - 0.25), (width_m, 0, 0), (0, 0.4, 0), trim, _BUILT))
        quads.append(upright((0, -0.4), (width_m, -0.4), (top_m - 0.25, top_m + 0.05), trim, _BUILT))
    if style.gable_m:
        gable = textures.add(paint_gable(rng, style, width_m))
        quads.append(upright((0, 0), (width_m, 0), (top_m, top_m + style.gable_m), gable, _BUILT))
    return quads
