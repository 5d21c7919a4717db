"""Runs of identical houses, with a distinctive building here and there between them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.labels import Category
from panoloc_core.town.atlas import Textures
from panoloc_core.town.buildings import FACADE_PX_PER_M, TERRACE_DEPTH_M, build_building
from panoloc_core.town.canvas import Canvas, shade
from panoloc_core.town.facades import paint_gable, paint_storeys, paint_wall
from panoloc_core.town.shops import paint_home
from panoloc_core.town.style import BuildingStyle, TownStyle
from panoloc_core.town.surfaces import Frame, Quad, upright

_HOUSE_WIDTH_M = (5.5, 6.5)  # unlike the panoramas' spacing, and too narrow for a mural
_HOUSE_MATERIAL_ODDS = (0.35, 0.5, 0.15, 0.0)  # plaster, brick, stone; no glass
_MIN_LANDMARK_M = 8.0  # room for a shop front
_LONG_FRONTAGE_M = 70.0  # a shop in a shorter one would leave no long run of houses
_MID_TERRACE_SHOP_ODDS = 0.4  # most long terraces stay unbroken
_BUILT = Category.CONSTRUCTION


@dataclass(frozen=True)
class HouseDesign:
    """Every house of a design has the very same textures."""

    width_m: float
    style: BuildingStyle
    facade: int
    gable: int | None
    wall: int
    trim: int

    @staticmethod
    def draw(rng: np.random.Generator, town: TownStyle, textures: Textures) -> HouseDesign:
        style = BuildingStyle.draw(rng, replace(town, material_odds=_HOUSE_MATERIAL_ODDS))
        width_m = rng.uniform(*_HOUSE_WIDTH_M)
        facade = paint_wall(rng, style, (width_m, style.height_m), FACADE_PX_PER_M)
        paint_storeys(facade, rng, style)
        paint_home(facade, rng, style, 0.4, width_m - 0.8)
        return HouseDesign(
            width_m=width_m,
            style=style,
            facade=textures.add(facade),
            gable=textures.add(paint_gable(rng, style, width_m)) if style.gable_m else None,
            wall=textures.add(paint_wall(rng, style, (TERRACE_DEPTH_M, style.height_m), 8)),
            trim=textures.add(Canvas((1, 1), 1, shade(style.trim, 0.95))),
        )

    def terrace(self, houses: int) -> list[Quad]:
        """That many houses from x = 0, facing -y, under one cornice and one roof."""
        length_m, depth_m, top_m = houses * self.width_m, TERRACE_DEPTH_M, self.style.height_m
        quads = [
            upright((0, depth_m), (0, 0), (0, top_m), self.wall, _BUILT),
            upright((length_m, 0), (length_m, depth_m), (0, top_m), self.wall, _BUILT),
            upright((length_m, depth_m), (0, depth_m), (0, top_m), self.wall, _BUILT),
            Quad((0, 0, top_m), (length_m, 0, 0), (0, depth_m, 0), self.wall, _BUILT),
            Quad((0, -0.4, top_m - 0.25), (length_m, 0, 0), (0, 0.4, 0), self.trim, _BUILT),
            upright((0, -0.4), (length_m, -0.4), (top_m - 0.25, top_m + 0.05), self.trim, _BUILT),
        ]
        for house in range(houses):
            left, right = (house * self.width_m, 0), ((house + 1) * self.width_m, 0)
            quads.append(upright(left, right, (0, top_m), self.facade, _BUILT))
            if self.gable is not None:
                quads.append(upright(left, right, (top_m, top_m + self.style.gable_m), self.gable, _BUILT))
        return quads


@dataclass(frozen=True)
class FrontageBuilder:
    """Lines streets with terraces. Builders that differ only in `changed_shop_odds` agree on all else."""

    rng: np.random.Generator
    town: TownStyle
    textures: Textures
    changed_shop_odds: float

    def build(self, design: HouseDesign, length_m: float, on_corner: bool) -> list[Quad]:
        """From x = 0 to `length_m`, facing -y: a landmark, then houses, perhaps with a shop among them."""
        has_shop = length_m > _LONG_FRONTAGE_M and self.rng.random() < _MID_TERRACE_SHOP_ODDS
        shop_m = _MIN_LANDMARK_M if has_shop else 0.0
        houses = int((length_m - _MIN_LANDMARK_M - shop_m) / design.width_m)
        landmark_m = length_m - shop_m - houses * design.width_m
        first_run = int(self.rng.integers(3, houses - 2)) if has_shop else houses

        quads = self._landmark(landmark_m, on_corner)
        quads += Frame((landmark_m, 0), (1, 0)).place(design.terrace(first_run))
        if has_shop:
            shop = Frame((landmark_m + first_run * design.width_m, 0), (1, 0))
            quads += shop.place(self._landmark(shop_m, on_corner=False))
            quads += shop.at(shop_m, 0).place(design.terrace(houses - first_run))
        return quads

    def _landmark(self, width_m: float, on_corner: bool) -> list[Quad]:
        """A building like no other."""
        style = BuildingStyle.draw(self.rng, self.town)
        first_tenant, next_tenant = self.rng.integers(2**32, size=2).tolist()
        has_changed = self.rng.random() < self.changed_shop_odds
        shop_rng = np.random.default_rng(next_tenant if has_changed else first_tenant)
        return build_building(self.rng, style, self.textures, width_m, TERRACE_DEPTH_M, on_corner, shop_rng)
