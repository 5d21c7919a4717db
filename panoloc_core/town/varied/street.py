"""One street along the x axis, anywhere from a city's centre to a park."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.labels import Category
from panoloc_core.town.atlas import Atlas, Textures
from panoloc_core.town.layout import Town
from panoloc_core.town.style import TownStyle
from panoloc_core.town.surfaces import Frame, Quad, Vec2, crossed, upright
from panoloc_core.town.traffic import Traffic
from panoloc_core.town.varied import plants
from panoloc_core.town.varied.houses import design_house, paint_fence
from panoloc_core.town.varied.posts import design_post
from panoloc_core.town.varied.road import build_road

END_M = 100.0  # from the middle
_PANEL_M = 4.0  # of a fence or a hedge


@dataclass(frozen=True, eq=False)
class Street:
    town: Town
    half_width_m: float
    pavement_m: float
    car_parks: tuple[Vec2, ...]  # their middles

    @staticmethod
    def generate(seed: int) -> Street:
        rng, textures = np.random.default_rng(seed), Textures()
        half_width_m, pavement_m, junction_m = (
            rng.uniform(3.2, 8),
            rng.uniform(1.8, 4.5),
            rng.uniform(-50, 50),
        )
        quads = [build_road(rng, textures, half_width_m, junction_m)]
        plots, line_m = _Plots(rng, textures), half_width_m + pavement_m
        for way in (1, -1):
            kerb = Frame((junction_m, way * half_width_m), (way, 0))
            for start_m, end_m in ((-END_M - way * junction_m, -line_m), (line_m, END_M - way * junction_m)):
                quads += plots.line(kerb.at(start_m, pavement_m), end_m - start_m)
                quads += plots.furnish(kerb.at(start_m, 0), end_m - start_m)
            # What closes the view along each road, and a skyline behind the plots.
            quads += plots.line(Frame((way * rng.uniform(70, END_M), way * 60), (0, -way)), 120)
            quads += plots.line(Frame((-way * END_M, way * rng.uniform(40, 70)), (way, 0)), 2 * END_M)
        town = Town(
            seed, (junction_m,), (0.0,), tuple(quads), (), Traffic((), ()), Atlas.pack(textures.canvases)
        )
        return Street(town, half_width_m, pavement_m, tuple(plots.car_parks))


class _Plots:
    """A street's stock of houses, plants and posts, and its habits in using them."""

    def __init__(self, rng: np.random.Generator, textures: Textures) -> None:
        self._rng, self.car_parks = rng, list[Vec2]()
        self._odds = rng.dirichlet([1.2, 0.6, 0.45, 0.2])  # terrace, house with garden, park, car park
        self._street_tree_odds = rng.choice([0, 0, 0.15, 0.4])
        style = replace(TownStyle.draw(rng), storeys=int(rng.choice([0, 0, 1, 1, 2, 4])), gable_odds=0.2)
        self._houses = [design_house(rng, style, textures) for _ in range(10)]
        self._posts = [design_post(rng, textures) for _ in range(14)]
        bare_odds = rng.choice([0, 0.5, 0.9])
        self._trees = [textures.add(plants.paint_tree(rng, rng.random() < bare_odds)) for _ in range(5)]
        self._bushes = [textures.add(plants.paint_bush(rng, pointed)) for pointed in (False, False, True)]
        self._grass = textures.add(plants.paint_grass(rng))
        self._borders = [
            (textures.add(paint_fence(rng, (_PANEL_M, 1.5))), Category.CONSTRUCTION) for _ in range(3)
        ]
        self._borders += [(textures.add(plants.paint_hedge(rng)), Category.NATURE) for _ in range(2)]

    def line(self, frame: Frame, length_m: float) -> list[Quad]:
        """Plots side by side from x = 0, behind y = 0."""
        rng, quads, x_m = self._rng, [], 0.0
        while x_m < length_m - 8:
            house, width_m = self._houses[rng.integers(len(self._houses))]
            plot, kind = frame.at(x_m, 0), rng.choice(4, p=self._odds)
            if kind == 0:
                quads += plot.at(0, rng.uniform(0, 0.8)).place(house)
            elif kind == 1:
                garden_m, width_m = rng.uniform(3, 12), width_m + rng.uniform(0, 6)
                quads += plot.at(0, garden_m).place(house) + self._green(plot, width_m, garden_m)
            elif kind == 2:
                quads += self._green(plot, width_m, 30)
            else:
                self.car_parks.append(plot.at(width_m / 2, 4).origin_enu)
                quads += plot.at(rng.uniform(0, width_m), rng.uniform(8, 20)).place(self._tree())
            x_m += width_m
        return quads

    def furnish(self, kerb: Frame, length_m: float) -> list[Quad]:
        """Posts, trees and guard rails on a pavement."""
        rng, quads = self._rng, []
        for x_m in rng.uniform(0, length_m, int(length_m / rng.uniform(5, 14))).tolist():
            spot = kerb.at(x_m, rng.uniform(0.3, 1.6))
            if rng.random() < self._street_tree_odds:
                quads += spot.place(self._tree())
            elif rng.random() < 0.04:
                quads += spot.place(self._border(2 * _PANEL_M, 1.1))
            else:
                quads += spot.place(self._posts[rng.integers(len(self._posts))])
        return quads

    def _green(self, plot: Frame, width_m: float, depth_m: float) -> list[Quad]:
        rng = self._rng
        quads = self._border(width_m, rng.uniform(0.8, 2.2)) if rng.random() < 0.7 else []
        quads.append(Quad((0, 0, 0.03), (width_m, 0, 0), (0, depth_m, 0), self._grass, Category.NATURE))
        quads = plot.place(quads)
        for _ in range(rng.poisson(1 + depth_m / 8)):
            spot = plot.at(rng.uniform(0, width_m), 1 + (depth_m - 1) * rng.random() ** 2)
            quads += spot.place(self._tree() if rng.random() < 0.6 else self._bush())
        return quads

    def _border(self, length_m: float, height_m: float) -> list[Quad]:
        look = self._borders[self._rng.integers(len(self._borders))]
        posts_m = np.linspace(0, length_m, 1 + max(1, round(length_m / _PANEL_M))).tolist()
        return [upright((x, 0), (x + posts_m[1], 0), (0, height_m), *look) for x in posts_m[:-1]]

    def _tree(self) -> list[Quad]:
        height_m = self._rng.uniform(5, 18)
        size_m = (height_m * self._rng.uniform(0.55, 1), height_m)
        return crossed(size_m, int(self._rng.choice(self._trees)), Category.NATURE)

    def _bush(self) -> list[Quad]:
        width_m = self._rng.uniform(1.5, 6)
        size_m = (width_m, width_m * self._rng.uniform(0.5, 1.8))
        return crossed(size_m, int(self._rng.choice(self._bushes)), Category.NATURE)
