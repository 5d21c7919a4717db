"""The random choices that give a town, and each of its buildings, a character."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from panoloc_core.town.canvas import BLACK, WHITE, Colour, hsv, shade

GROUND_FLOOR_M = 4.0
_MATERIALS = ("plaster", "brick", "stone", "glass")


@dataclass(frozen=True)
class TownStyle:
    material_odds: tuple[float, ...]
    hue: float
    storeys: int
    gable_odds: float
    leaf_hue: float
    tree_odds: float

    @staticmethod
    def draw(rng: np.random.Generator) -> TownStyle:
        return TownStyle(
            material_odds=tuple(rng.dirichlet([5.0, 3.0, 2.0, 1.2])),
            hue=rng.uniform(-0.05, 0.2),
            storeys=int(rng.integers(1, 4)),
            gable_odds=rng.uniform(0.15, 0.8),
            leaf_hue=rng.uniform(0.13, 0.31),
            tree_odds=rng.uniform(0.2, 0.45),
        )


@dataclass(frozen=True)
class BuildingStyle:
    material: str
    wall: Colour
    trim: Colour
    accent: Colour
    glass: Colour
    storeys: int
    storey_m: float
    gable_m: float

    @property
    def height_m(self) -> float:
        return GROUND_FLOOR_M + self.storeys * self.storey_m + 0.7

    @staticmethod
    def draw(rng: np.random.Generator, town: TownStyle) -> BuildingStyle:
        material = _MATERIALS[rng.choice(len(_MATERIALS), p=town.material_odds)]
        paint_hue = rng.normal(town.hue, 0.07) if rng.random() < 0.6 else rng.random()
        wall = {
            "plaster": hsv(paint_hue, rng.uniform(0.12, 0.5), rng.uniform(0.7, 0.95)),
            "brick": hsv(rng.uniform(0.0, 0.1), rng.uniform(0.4, 0.68), rng.uniform(0.42, 0.78)),
            "stone": hsv(rng.uniform(0.07, 0.14), rng.uniform(0.05, 0.3), rng.uniform(0.55, 0.88)),
            "glass": hsv(rng.uniform(0.5, 0.65), rng.uniform(0.0, 0.2), rng.uniform(0.25, 0.85)),
        }[material]
        has_gable = material != "glass" and rng.random() < town.gable_odds
        return BuildingStyle(
            material=material,
            wall=wall,
            trim=(WHITE, WHITE, (222, 208, 180), shade(wall, 0.6), shade(BLACK, 2))[rng.integers(5)],
            accent=hsv(rng.random(), rng.uniform(0.4, 0.8), rng.uniform(0.3, 0.7)),
            glass=hsv(rng.uniform(0.5, 0.62), rng.uniform(0.25, 0.5), 0.65 if material == "glass" else 0.36),
            storeys=town.storeys + int(rng.integers(0, 3)) + (material == "glass"),
            storey_m=rng.uniform(2.7, 3.4),
            gable_m=rng.uniform(1.2, 3.5) if has_gable else 0.0,
        )
