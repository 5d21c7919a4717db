"""Buildings with roofs and relief, and the walls and fences before them. All face -y."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from panoloc_core.labels import Category
from panoloc_core.town.atlas import Textures
from panoloc_core.town.buildings import build_building
from panoloc_core.town.canvas import BLACK, WHITE, Canvas, hsv, shade
from panoloc_core.town.facades import paint_storeys, paint_wall
from panoloc_core.town.style import BuildingStyle, TownStyle
from panoloc_core.town.surfaces import Quad, Vec2, Vec3, upright
from panoloc_core.town.varied.paints import age, drab

_BUILT = Category.CONSTRUCTION


def design_house(rng: np.random.Generator, town: TownStyle, textures: Textures) -> tuple[list[Quad], float]:
    """A building that begins at x = 0, and its width."""
    first_texture = len(textures.canvases)
    style = replace(
        BuildingStyle.draw(rng, town), glass=hsv(0.58, rng.uniform(0, 0.3), rng.uniform(0.1, 0.3))
    )
    style = replace(
        style, storeys=max(1, style.storeys), wall=style.wall if rng.random() < 0.7 else drab(rng, 0)
    )
    width_m, depth_m, height_m = rng.uniform(6, 18), rng.uniform(8, 12), style.height_m
    wall = textures.add(paint_wall(rng, style, (6, 6), 32))
    if rng.random() < 0.55:
        quads = build_building(rng, style, textures, width_m, depth_m, corner=rng.random() < 0.3)
    else:
        front = textures.add(_paint_front(rng, style, width_m))
        quads = _box((0, 0, 0), (width_m, depth_m, height_m), front, front if rng.random() < 0.6 else wall)
    if rng.random() < 0.65:
        quads += _roof(rng, textures, (width_m, depth_m, height_m), wall)
    if rng.random() < 0.35:  # buttresses or bay windows, which may end in turrets
        size_m = (rng.uniform(0.4, 1.6), rng.uniform(0.3, 0.9), height_m * rng.uniform(0.4, 1.2))
        pier = textures.add(_paint_front(rng, style, 2.5)) if size_m[0] > 1 else wall
        for x_m in np.linspace(0, width_m - size_m[0], rng.integers(2, 6)).tolist():
            quads += _box((x_m, -size_m[1], 0), size_m, pier, pier)
    for canvas in textures.canvases[first_texture:]:
        age(rng, canvas)
    share = rng.uniform(0.65, 1)
    return [_lowered(quad, share) for quad in quads], width_m


def _lowered(quad: Quad, share: float) -> Quad:
    """To a share of its height. It stays a rectangle, as one of its edges is level."""
    corner_m, right_m, up_m = ((x, y, share * z) for x, y, z in quad[:3])
    return Quad(corner_m, right_m, up_m, quad.texture, quad.category)


def _box(corner_m: Vec3, size_m: Vec3, front: int, side: int) -> list[Quad]:
    (x0, y0, z0), (x1, y1, z1) = corner_m, np.add(corner_m, size_m).tolist()
    fronts = [upright((x0, y_m), (x1, y_m), (z0, z1), front, _BUILT) for y_m in (y0, y1)]
    return fronts + [upright((x_m, y0), (x_m, y1), (z0, z1), side, _BUILT) for x_m in (x0, x1)]


def _paint_front(rng: np.random.Generator, style: BuildingStyle, width_m: float) -> Canvas:
    """Windows all the way down, of which some are arched, and pipes, boards and ledges anywhere."""
    canvas = paint_wall(rng, style, (width_m, style.height_m), 24)
    if rng.random() < 0.5 and width_m > 5:
        paint_storeys(canvas, rng, style)
        top_m = 3.0
    else:
        top_m = style.height_m - 2.5
    bay_m, storey_m, arched = rng.uniform(1.5, 4), rng.uniform(2.8, 5), rng.random() < 0.35
    across_m, up_m = bay_m * rng.uniform(0.25, 0.85), storey_m * rng.uniform(0.35, 0.65)
    for y_m in np.arange(rng.uniform(0.3, 1.2), top_m, storey_m).tolist():
        canvas.darken(0, y_m + up_m + 0.6, width_m, 0.15, rng.uniform(0.4, 1))
        for x_m in np.arange(0.5, width_m - across_m, bay_m).tolist():
            for rim_m, colour in ((0.1, style.trim), (0, shade(style.glass, rng.uniform(0.3, 1.6)))):
                canvas.rect(x_m - rim_m, y_m - rim_m, across_m + 2 * rim_m, up_m + 2 * rim_m, colour)
                if arched:
                    canvas.ellipse(x_m + across_m / 2, y_m + up_m, across_m / 2 + rim_m, 0.7 + rim_m, colour)
            canvas.rect(x_m + across_m / 2, y_m, 0.05, up_m, style.trim)
            canvas.rect(x_m, y_m + 0.6 * up_m, across_m, 0.05, style.trim)
    for _ in range(rng.integers(8)):
        x_m, y_m, across_m, up_m = rng.uniform((0, 0, 0.2, 0.2), (width_m - 0.5, 3, 1.4, 1.4))
        canvas.rect(x_m, y_m, across_m, up_m, drab(rng, 0.3))
    canvas.darken(rng.uniform(0, width_m - 0.2), 0, 0.1, style.height_m, 0.3)
    return canvas


def _roof(rng: np.random.Generator, textures: Textures, house_m: Vec3, wall: int) -> list[Quad]:
    """Two slopes, their gable ends, and chimneys."""
    (width_m, depth_m, eaves_m), rise_m = house_m, rng.uniform(2, 5.5)
    tiles = Canvas(
        (width_m, 6), 16, hsv(rng.uniform(0.02, 0.1), rng.uniform(0, 0.55), rng.uniform(0.25, 0.6))
    )
    tiles.masonry(rng, (0.3, 0.3), 0.12, 0.8)
    for x_m in np.arange(1, width_m - 2, 3.0).tolist() if rng.random() < 0.4 else ():
        tiles.rect(x_m, 1, 1.3, 2, WHITE)
        tiles.rect(x_m + 0.15, 1.2, 1, 1.6, BLACK)
    end = Canvas((6, 6), 32, BLACK, cutout=True)
    end.polygon([(0, 0), (3, 6), (6, 0)], BLACK)
    end.rgb[:] = textures.canvases[wall].rgb
    slope, gable = textures.add(tiles), textures.add(end)
    quads = [
        Quad((0, y_m, eaves_m), (width_m, 0, 0), (0, depth_m / 2 - y_m, rise_m), slope, _BUILT)
        for y_m in (-0.3, depth_m + 0.3)
    ]
    quads += [upright((x, 0), (x, depth_m), (eaves_m, eaves_m + rise_m), gable, _BUILT) for x in (0, width_m)]
    for x_m in rng.uniform(0, width_m - 1, rng.integers(3)).tolist():
        size_m = (0.7, rng.uniform(0.6, 1.8), rise_m + rng.uniform(0.3, 1.6))
        quads += _box((x_m, rng.uniform(0.5, depth_m / 2), eaves_m), size_m, wall, wall)
    return quads


def paint_fence(rng: np.random.Generator, size_m: Vec2) -> Canvas:
    """A wall, boards, or railings."""
    (length_m, height_m), kind = size_m, rng.integers(3)
    colour = hsv(rng.uniform(0.02, 0.13), rng.uniform(0.05, 0.5), rng.uniform(0.3, 0.75))
    if kind == 2:
        canvas = Canvas(size_m, 64, iron := drab(rng, 0.05), cutout=True)
        for x_m in np.arange(0, length_m, rng.uniform(0.1, 0.2)).tolist():
            canvas.rect(x_m, 0, 0.04, height_m, iron)
        for y_m in (0.1, height_m - 0.12):
            canvas.rect(0, y_m, length_m, 0.06, iron)
        canvas.rect(0, 0, 0.09, height_m, iron)
        return canvas
    canvas = Canvas(size_m, 48, colour)
    canvas.masonry(rng, (0.14, 3.0) if kind else (rng.uniform(0.2, 0.6), rng.uniform(0.08, 0.25)), 0.18, 0.7)
    canvas.darken(0, height_m - 0.15, length_m, 0.05, 0.5)
    age(rng, canvas)
    return canvas
