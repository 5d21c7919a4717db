"""The streets of the hard town: four blocks by two, of which the survey covers the middle four."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from panoloc_core.town.atlas import Atlas, Textures
from panoloc_core.town.buildings import TERRACE_DEPTH_M
from panoloc_core.town.furniture import build_furniture
from panoloc_core.town.ground import build_ground
from panoloc_core.town.layout import Town, left_kerb, rectangle_sides
from panoloc_core.town.seasons import fell_trees, wet_ground, wither_leaves
from panoloc_core.town.style import TownStyle
from panoloc_core.town.surfaces import Frame, Kerb, Quad, Vec2
from panoloc_core.town.terraces import FrontageBuilder, HouseDesign
from panoloc_core.town.traffic import Traffic

Junction = tuple[int, int]
"""Column from the west, and row from the south."""

_BLOCK_EAST_M = (98.0, 112.0)  # holds a dozen houses, and puts the outer streets far off the map
_BLOCK_NORTH_M = (64.0, 76.0)  # with the above, a survey of about 130 panoramas
_SURVEYED_COLUMNS = (1, 2, 3)
_SURVEYED_DESIGNS = 3  # for 12 stretches of street, so that each recurs about four times
_BUILDING_LINE_M = 7.5  # from the centre line, as in the ordinary town
_TREE_ODDS = 0.45  # the ordinary town's most, since the kerbs here are twice as long
_CHANGED_SHOP_ODDS = 0.6


@dataclass(frozen=True)
class StreetGrid:
    xs_m: tuple[float, ...]
    ys_m: tuple[float, ...]

    @staticmethod
    def draw(rng: np.random.Generator) -> StreetGrid:
        xs_m = np.cumsum([0, *rng.uniform(*_BLOCK_EAST_M, 4)])
        ys_m = np.cumsum([0, *rng.uniform(*_BLOCK_NORTH_M, 2)])
        return StreetGrid(tuple((xs_m - xs_m[-1] / 2).tolist()), tuple((ys_m - ys_m[-1] / 2).tolist()))

    @property
    def junctions(self) -> list[Junction]:
        return list(product(range(len(self.xs_m)), range(len(self.ys_m))))

    @property
    def surveyed_streets(self) -> list[tuple[Vec2, Vec2]]:
        """Centre lines: the northward ones, then the eastward ones."""
        xs_m, ys_m = [self.xs_m[column] for column in _SURVEYED_COLUMNS], self.ys_m
        return [((x, ys_m[0]), (x, ys_m[-1])) for x in xs_m] + [((xs_m[0], y), (xs_m[-1], y)) for y in ys_m]

    def position_m(self, junction: Junction) -> Vec2:
        return self.xs_m[junction[0]], self.ys_m[junction[1]]

    def neighbours(self, junction: Junction) -> list[Junction]:
        column, row = junction
        return [other for other in self.junctions if abs(other[0] - column) + abs(other[1] - row) == 1]

    def is_surveyed(self, *junctions: Junction) -> bool:
        """Whether panoramas cover a junction, or the street between two."""
        return all(column in _SURVEYED_COLUMNS for column, _ in junctions)


def build_hard_town(seed: int, grid: StreetGrid, later: bool) -> Town:
    """The town in the survey's summer or, if `later`, in an autumn with other shops and fewer trees."""
    rng, textures = np.random.default_rng((seed, 1)), Textures()
    style = replace(TownStyle.draw(rng), tree_odds=_TREE_ODDS)
    ground = build_ground(rng, textures, grid.xs_m, grid.ys_m)
    designs = [HouseDesign.draw(rng, style, textures) for _ in range(_SURVEYED_DESIGNS + 1)]
    builder = FrontageBuilder(rng, style, textures, _CHANGED_SHOP_ODDS if later else 0.0)
    block_quads, block_kerbs = _line_blocks(grid, builder, designs)
    ring_quads, ring_kerbs = _line_ring(grid, builder, designs)
    kerbs = (*block_kerbs, *ring_kerbs)
    furniture = build_furniture(rng, style, textures, kerbs)
    traffic = Traffic.design(rng, textures)
    if later:
        furniture = fell_trees(rng, furniture)
        wither_leaves(rng, furniture, textures.canvases)
        wet_ground(textures.canvases[ground.texture])
    quads = (ground, *block_quads, *ring_quads, *furniture)
    return Town(seed, grid.xs_m, grid.ys_m, quads, kerbs, traffic, Atlas.pack(textures.canvases))


def _line_blocks(
    grid: StreetGrid, builder: FrontageBuilder, designs: list[HouseDesign]
) -> tuple[list[Quad], list[Kerb]]:
    """The four sides of each block. Each stops short of the next side's corner building."""
    quads, kerbs = [], []
    for column, row in product(range(len(grid.xs_m) - 1), range(len(grid.ys_m) - 1)):
        corners = [(column, row), (column + 1, row), (column + 1, row + 1), (column, row + 1)]
        for design, frame, length_m in _stretches(grid, corners, designs):
            frontage_m = length_m - 2 * _BUILDING_LINE_M - TERRACE_DEPTH_M
            frontage = builder.build(design, frontage_m, on_corner=True)
            quads += frame.at(_BUILDING_LINE_M, _BUILDING_LINE_M).place(frontage)
            kerbs.append(left_kerb(frame, 0.0, length_m))
    return quads, kerbs


def _line_ring(
    grid: StreetGrid, builder: FrontageBuilder, designs: list[HouseDesign]
) -> tuple[list[Quad], list[Kerb]]:
    """The outside of the ring road, clockwise, without a gap."""
    east, north = len(grid.xs_m) - 1, len(grid.ys_m) - 1
    ring = [(column, north) for column in range(east)] + [(east, row) for row in range(north, 0, -1)]
    ring += [(column, 0) for column in range(east, 0, -1)] + [(0, row) for row in range(north)]
    stretches = _stretches(grid, ring, designs)
    quads, kerbs = [], []
    for (design, frame, length_m), (_, next_frame, _) in pairwise([*stretches, stretches[0]]):
        closes_corner = not np.allclose(frame.direction, next_frame.direction)
        frontage_m = length_m + (2 * _BUILDING_LINE_M if closes_corner else 0.0)
        frontage = builder.build(design, frontage_m, on_corner=False)
        quads += frame.at(-_BUILDING_LINE_M, _BUILDING_LINE_M).place(frontage)
        kerbs.append(left_kerb(frame, 0.0, length_m))
    return quads, kerbs


def _stretches(
    grid: StreetGrid, loop: list[Junction], designs: list[HouseDesign]
) -> list[tuple[HouseDesign, Frame, float]]:
    """The house design, frame and length of the street from each junction of a loop to the next.

    Both sides of a street get the same design, so that it also looks alike in both directions.
    The last design stands only off the map.
    """
    sides = rectangle_sides([grid.position_m(junction) for junction in loop])
    stretches = []
    for (start, end), (frame, length_m) in zip(pairwise([*loop, loop[0]]), sides, strict=True):
        column, row = min(start, end)
        choices = _SURVEYED_DESIGNS if grid.is_surveyed(start, end) else len(designs)
        stretches.append((designs[(column + row) % choices], frame, length_m))
    return stretches
