"""A procedural town on a street grid. The frame is ENU in metres, with the ground at z = 0."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, product

import numpy as np

from panoloc_core.town.atlas import Atlas, Textures
from panoloc_core.town.buildings import TERRACE_DEPTH_M, build_terrace
from panoloc_core.town.furniture import build_furniture
from panoloc_core.town.ground import ROAD_HALF_WIDTH_M, build_ground
from panoloc_core.town.style import TownStyle
from panoloc_core.town.surfaces import Frame, Kerb, Quad, Vec2
from panoloc_core.town.traffic import Traffic

MAX_BLOCKS = 8
"""Texture memory grows with the town's area, and reaches about a gigabyte here."""


@dataclass(frozen=True, eq=False)
class Town:
    """Streets and all that lines them. Nothing stands within 2.5 m of a centre line."""

    seed: int
    grid_x_m: tuple[float, ...]
    grid_y_m: tuple[float, ...]
    quads: tuple[Quad, ...] = field(repr=False)
    """The fixed surfaces. The first is the ground, whose plane has no end."""
    kerbs: tuple[Kerb, ...] = field(repr=False)
    traffic: Traffic = field(repr=False)
    atlas: Atlas = field(repr=False)

    @property
    def streets(self) -> list[tuple[Vec2, Vec2]]:
        """One centre line per street: the northward ones, then the eastward ones."""
        xs_m, ys_m = self.grid_x_m, self.grid_y_m
        return [((x, ys_m[0]), (x, ys_m[-1])) for x in xs_m] + [((xs_m[0], y), (xs_m[-1], y)) for y in ys_m]

    @staticmethod
    def generate(seed: int = 0, blocks: int = 2) -> Town:
        """`blocks` x `blocks` city blocks, inside a ring road that has buildings on both sides."""
        if not 1 <= blocks <= MAX_BLOCKS:
            raise ValueError(f"blocks must be between 1 and {MAX_BLOCKS}, got {blocks}")
        if seed < 0:
            raise ValueError(f"seed must not be negative, got {seed}")
        rng = np.random.default_rng(seed)
        style, textures = TownStyle.draw(rng), Textures()
        xs_m, ys_m = _centre_lines_m(rng, blocks), _centre_lines_m(rng, blocks)
        building_line_m = rng.uniform(7.1, 8.1)
        quads = [build_ground(rng, textures, xs_m, ys_m)]
        kerbs = []
        for (west, east), (south, north) in product(pairwise(xs_m), pairwise(ys_m)):
            for frame, length_m in rectangle_sides(
                [(west, south), (east, south), (east, north), (west, north)]
            ):
                terrace_m = length_m - 2 * building_line_m - TERRACE_DEPTH_M
                terrace = build_terrace(rng, style, textures, terrace_m, on_corner=True)
                quads += frame.at(building_line_m, building_line_m).place(terrace)
                kerbs.append(left_kerb(frame, 0.0, length_m))
        ring = [(xs_m[0], ys_m[-1]), (xs_m[-1], ys_m[-1]), (xs_m[-1], ys_m[0]), (xs_m[0], ys_m[0])]
        junctions_m = (xs_m, [-y for y in ys_m[::-1]], [-x for x in xs_m[::-1]], ys_m)
        for (frame, length_m), along_m in zip(rectangle_sides(ring), junctions_m, strict=True):
            overrun_m = building_line_m + 1.0
            terrace = build_terrace(rng, style, textures, length_m + 2 * overrun_m, on_corner=False)
            quads += frame.at(-overrun_m, building_line_m).place(terrace)
            kerbs += [left_kerb(frame, start - along_m[0], end - start) for start, end in pairwise(along_m)]
        quads += build_furniture(rng, style, textures, kerbs)
        traffic = Traffic.design(rng, textures)
        return Town(seed, xs_m, ys_m, tuple(quads), tuple(kerbs), traffic, Atlas.pack(textures.canvases))


def _centre_lines_m(rng: np.random.Generator, blocks: int) -> tuple[float, ...]:
    lines_m = np.concatenate([[0.0], np.cumsum(rng.uniform(45.0, 55.0, blocks))])
    return tuple(float(line_m) for line_m in lines_m - lines_m[-1] / 2)


def rectangle_sides(corners_enu: list[Vec2]) -> Iterator[tuple[Frame, float]]:
    """The frame and length of each side of a rectangle."""
    for (x0, y0), (x1, y1) in pairwise([*corners_enu, corners_enu[0]]):
        length_m = abs(x1 - x0) + abs(y1 - y0)
        yield Frame((x0, y0), ((x1 - x0) / length_m, (y1 - y0) / length_m)), length_m


def left_kerb(centre_line: Frame, junction_m: float, length_m: float) -> Kerb:
    """The left-hand kerb from one junction to the next."""
    frame = centre_line.at(junction_m + ROAD_HALF_WIDTH_M, ROAD_HALF_WIDTH_M)
    return Kerb(frame, length_m - 2 * ROAD_HALF_WIDTH_M)
