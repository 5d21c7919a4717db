"""What differs from one visit to the next: parked cars and pedestrians."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from panoloc_core.labels import Category
from panoloc_core.town.atlas import Textures
from panoloc_core.town.canvas import BLACK, WHITE, Canvas, Colour, hsv, shade, vivid
from panoloc_core.town.surfaces import Kerb, Quad, crossed, upright

_GLASS: Colour = (52, 68, 84)
_CAR_HALF_WIDTH_M = 0.86
# Side outlines in metres: rear bumper, boot, rear screen, roof, windscreen, bonnet, front bumper.
_OUTLINES_M = (
    ((0, 0.25), (0.05, 0.92), (0.65, 0.98), (1.25, 1.42), (2.6, 1.42), (3.3, 0.96), (4.3, 0.78), (4.4, 0.25)),
    ((0, 0.25), (0.02, 0.92), (0.08, 1.0), (0.5, 1.5), (2.2, 1.5), (2.9, 1.0), (3.75, 0.82), (3.85, 0.25)),
    ((0, 0.25), (0.01, 1.05), (0.04, 1.2), (0.18, 1.9), (3.2, 1.9), (3.85, 1.2), (4.6, 0.95), (4.7, 0.25)),
)


@dataclass(frozen=True)
class Traffic:
    """A town's stock of cars and people, each a model centred on its own origin."""

    cars: tuple[list[Quad], ...]
    people: tuple[list[Quad], ...]

    @staticmethod
    def design(rng: np.random.Generator, textures: Textures) -> Traffic:
        return Traffic(
            tuple(_car(rng, textures) for _ in range(16)), tuple(_person(rng, textures) for _ in range(12))
        )

    def arrange(self, kerbs: Sequence[Kerb], seed: Sequence[int]) -> list[Quad]:
        """Park cars in the bays, and stand people on the pavements."""
        rng = np.random.default_rng(seed)
        quads = []
        for frame, length_m in kerbs:
            for bay in range(5):
                if rng.random() < 0.35:
                    x_m = 5 + (bay + 0.5) * (length_m - 10) / 5 + rng.uniform(-0.3, 0.3)
                    quads += frame.at(x_m, -1.15).place(self.cars[rng.integers(len(self.cars))])
            for _ in range(rng.integers(3)):
                spot = frame.at(rng.uniform(2, length_m - 2), rng.uniform(1.2, 1.8))
                quads += spot.place(self.people[rng.integers(len(self.people))])
        return quads


def _car(rng: np.random.Generator, textures: Textures) -> list[Quad]:
    """Two cut-out sides joined by a strip of panels, heading for -x."""
    paint = vivid(rng) if rng.random() < 0.6 else hsv(0.6, 0.05, rng.uniform(0.2, 0.95))
    outline = _OUTLINES_M[rng.choice(3, p=[0.45, 0.4, 0.15])]
    length_m, roof_m, waist_m = outline[-1][0], outline[3][1], outline[2][1]
    side = Canvas((length_m, roof_m), 48, paint, cutout=True)
    side.rect(0.3, 0, length_m - 0.6, 0.3, shade(BLACK, 1.4))
    side.polygon(outline, paint)
    insets_m = ((0.18, 0.03), (0.08, -0.09), (-0.05, -0.09), (-0.2, 0.03))
    side.polygon([(x + dx, z + dz) for (x, z), (dx, dz) in zip(outline[2:6], insets_m, strict=True)], _GLASS)
    side.rect(length_m * 0.44, waist_m, 0.09, roof_m - waist_m, paint)
    side.darken(length_m * 0.45, 0.3, 0.02, waist_m - 0.3, 0.5)
    side.darken(0, 0.25, length_m, 0.18, 0.7)
    side.rect(length_m * 0.48, waist_m - 0.15, 0.18, 0.04, WHITE)
    for axle_m in (0.8, length_m - 0.85):
        for radius_m, colour in (
            (0.38, shade(BLACK, 0.6)),
            (0.32, BLACK),
            (0.19, (175, 178, 184)),
            (0.05, BLACK),
        ):
            side.ellipse(axle_m, 0.32, radius_m, radius_m, colour)
    screen = Canvas((1, 1), 32, paint)
    screen.rect(0.06, 0.08, 0.88, 0.84, shade(_GLASS, 1.2))
    body, glass, flank = textures.add(Canvas((1, 1), 1, paint)), textures.add(screen), textures.add(side)
    rear, front = textures.add(_car_end(paint, (200, 30, 30))), textures.add(_car_end(paint, (255, 250, 225)))
    end_m, half_m, kind = length_m / 2, _CAR_HALF_WIDTH_M, Category.VEHICLE
    quads = [upright((end_m, y_m), (-end_m, y_m), (0, roof_m), flank, kind) for y_m in (-half_m, half_m)]
    for edge, texture in zip(pairwise(outline), (rear, body, glass, body, glass, body, front), strict=True):
        (x0, z0), (x1, z1) = sorted(edge, key=lambda point: point[1])
        quads.append(
            Quad((end_m - x0, -half_m, z0), (0, 2 * half_m, 0), (x0 - x1, 0, z1 - z0), texture, kind)
        )
    underside = textures.add(Canvas((1, 1), 1, shade(BLACK, 1.4)))
    return [*quads, Quad((-end_m, -half_m, 0.02), (length_m, 0, 0), (0, 2 * half_m, 0), underside, kind)]


def _car_end(paint: Colour, lamps: Colour) -> Canvas:
    canvas = Canvas((1.7, 0.7), 48, paint)
    canvas.darken(0, 0, 1.7, 0.25, 0.45)
    canvas.darken(0.5, 0.42, 0.7, 0.16, 0.4)
    canvas.rect(0.62, 0.14, 0.46, 0.14, WHITE)
    for x_m in (0.06, 1.3):
        canvas.rect(x_m, 0.42, 0.34, 0.18, lamps)
    return canvas


def _person(rng: np.random.Generator, textures: Textures) -> list[Quad]:
    coat, trousers = vivid(rng), hsv(rng.uniform(0.55, 1.1), 0.4, rng.uniform(0.15, 0.45))
    skin = shade((236, 188, 156), rng.uniform(0.4, 1.0))
    canvas = Canvas((0.64, 1.8), 64, coat, cutout=True)
    for side in (-1, 1):
        hip_m, foot_m, hand_m = (0.32 + math.copysign(reach_m, side) for reach_m in (0.08, 0.11, 0.25))
        canvas.polygon(
            [(hip_m - 0.08, 0.95), (hip_m + 0.08, 0.95), (foot_m + 0.05, 0), (foot_m - 0.05, 0)], trousers
        )
        canvas.ellipse(foot_m, 0.04, 0.07, 0.04, BLACK)
        canvas.ellipse(hand_m, 0.84, 0.035, 0.06, skin)
        canvas.ellipse(hand_m - 0.02 * side, 1.16, 0.05, 0.3, shade(coat, 0.8))
    canvas.ellipse(0.32, 1.68, 0.105, 0.11, hsv(0.08, 0.5, rng.uniform(0.1, 0.6)))
    canvas.ellipse(0.32, 1.6, 0.08, 0.11, skin)
    hem_m = rng.uniform(0.6, 0.92)
    canvas.polygon([(0.14, hem_m), (0.12, 1.43), (0.32, 1.5), (0.52, 1.43), (0.5, hem_m)], coat)
    return crossed((0.62, rng.uniform(1.6, 1.9)), textures.add(canvas), Category.PERSON)
