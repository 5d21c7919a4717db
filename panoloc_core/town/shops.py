"""Ground floors: doors, shop fronts, lettered signs and awnings."""

from __future__ import annotations

import numpy as np

from panoloc_core.labels import Category
from panoloc_core.town.atlas import Textures
from panoloc_core.town.canvas import BLACK, WHITE, Canvas, Colour, hsv, shade, vivid
from panoloc_core.town.style import GROUND_FLOOR_M, BuildingStyle
from panoloc_core.town.surfaces import Quad, upright

_NAMES = (
    "ALDER AMBER ARGO ASPEN ATLAS BELLA BIRCH BRIO CEDAR CLOVER COMET CORAL CROWN DELTA ECHO ELM EMBER FABLE "
    "FERN FINCH FOX GARNET HAZEL HERON INDIGO IRIS IVY JADE JUNO KITE LARK LINDEN LOTUS LUNA MAPLE MINT NOVA "
    "OAK OLIVE ONYX OPAL ORBIT OTTER PEARL PINE QUILL RAVEN RIVER ROWAN SAGE SOL SWIFT TIDE TULIP UNION VEGA "
    "VISTA WILLOW WREN ZENITH"
)
_TRADES = (
    "CAFE BOOKS BAKERY DELI MARKET FLOWERS HOTEL PIZZA BIKES MUSIC TAILOR OPTICS TOYS BANK GALLERY "
    "NOODLES BARBER SHOES TEA CINEMA PHOTO GROCER MAPS GELATO"
)


def shop_name(rng: np.random.Generator) -> str:
    """A name followed by a trade."""
    return f"{rng.choice(_NAMES.split())} {rng.choice(_TRADES.split())}"


def build_ground_floor(
    canvas: Canvas, rng: np.random.Generator, style: BuildingStyle, textures: Textures
) -> list[Quad]:
    """Paint the ground floor, and return its awnings in the façade's frame."""
    canvas.darken(0, 0, canvas.width_m, GROUND_FLOOR_M - 0.1, rng.uniform(0.7, 1.0))
    canvas.darken(0, 0, canvas.width_m, 0.5, 0.7)
    units = max(1, round(canvas.width_m / rng.uniform(5.5, 9.0)))
    unit_m = canvas.width_m / units
    quads = []
    for unit in range(units):
        x_m, width_m = unit * unit_m + 0.4, unit_m - 0.8
        if rng.random() < 0.3:
            paint_home(canvas, rng, style, x_m, width_m)
            continue
        colour = vivid(rng)
        _shop(canvas, rng, x_m, width_m, colour)
        if rng.random() < 0.45:
            quads += _awning(rng, textures, x_m, width_m, colour)
    return quads


def _door(canvas: Canvas, x_m: float, colour: Colour, frame: Colour) -> None:
    canvas.rect(x_m - 0.12, 0, 1.34, 2.7, frame)
    canvas.rect(x_m, 0.1, 1.1, 2.1, colour)
    canvas.rect(x_m, 2.28, 1.1, 0.32, (50, 62, 74))
    for offset_m in (0.14, 0.62):
        canvas.darken(x_m + offset_m, 0.3, 0.34, 0.6, 0.7)
        canvas.rect(x_m + offset_m, 1.2, 0.34, 0.8, (60, 76, 90))
    canvas.rect(x_m + 0.95, 1.0, 0.09, 0.12, (225, 195, 110))


def paint_home(
    canvas: Canvas, rng: np.random.Generator, style: BuildingStyle, x_m: float, width_m: float
) -> None:
    bays = max(2, int(width_m / 2))
    door_bay = rng.integers(bays)
    for bay in range(bays):
        middle_m = x_m + (bay + 0.5) * width_m / bays
        if bay == door_bay:
            canvas.ellipse(middle_m, 2.7, 0.67, rng.uniform(0.2, 0.7), style.trim)
            _door(canvas, middle_m - 0.55, vivid(rng), style.trim)
            canvas.text(str(rng.integers(1, 200)), (middle_m, 2.44), (0.9, 0.26), WHITE)
        else:
            canvas.rect(middle_m - 0.65, 1.1, 1.3, 1.8, style.trim)
            for offset_m in (-0.55, 0.04):
                canvas.rect(middle_m + offset_m, 1.2, 0.51, 1.1, shade(style.glass, rng.uniform(0.6, 1.3)))
                canvas.rect(middle_m + offset_m, 2.37, 0.51, 0.43, shade(style.glass, 0.6))


def _shop(canvas: Canvas, rng: np.random.Generator, x_m: float, width_m: float, colour: Colour) -> None:
    frame = (shade(colour, 0.6), BLACK, WHITE)[rng.integers(3)]
    canvas.rect(x_m, 0, width_m, 3.0, frame)
    door_first = rng.random() < 0.5
    _door(canvas, x_m + (0.25 if door_first else width_m - 1.35), colour, frame)
    left_m, glass_m = x_m + (1.55 if door_first else 0.2), width_m - 1.75
    canvas.rect(left_m, 0.6, glass_m, 2.15, hsv(rng.choice([0.09, 0.56]), 0.35, rng.uniform(0.2, 0.4)))
    for shelf_m in (0.65, 1.4):
        canvas.rect(left_m, shelf_m - 0.05, glass_m, 0.05, (150, 135, 115))
        for offset_m in rng.uniform(0, glass_m - 0.45, int(glass_m * 1.5)):
            canvas.rect(
                left_m + offset_m, shelf_m, rng.uniform(0.12, 0.45), rng.uniform(0.2, 0.6), vivid(rng)
            )
    for offset_m in np.linspace(0, glass_m, rng.integers(2, 5))[1:-1]:
        canvas.rect(left_m + offset_m, 0.6, 0.09, 2.15, frame)
    board, ink = ((shade(colour, 0.8), WHITE), (WHITE, shade(colour, 0.6)), (BLACK, (240, 205, 110)))[
        rng.integers(3)
    ]
    canvas.rect(x_m, 3.0, width_m, 0.85, board)
    canvas.text(shop_name(rng), (x_m + width_m / 2, 3.43), (width_m - 0.5, 0.52), ink, int(rng.integers(3)))


def _awning(
    rng: np.random.Generator, textures: Textures, x_m: float, width_m: float, colour: Colour
) -> list[Quad]:
    cloth = Canvas((width_m, 1.0), 24, shade(colour, 1.2))
    if rng.random() < 0.7:
        stripe_m = rng.uniform(0.2, 0.5)
        for offset_m in np.arange(0, width_m, 2 * stripe_m):
            cloth.rect(float(offset_m), 0, stripe_m, 1.0, WHITE)
    texture = textures.add(cloth)
    return [
        Quad((x_m, -1.1, 2.5), (width_m, 0, 0), (0, 1.1, 0.5), texture, Category.CONSTRUCTION),
        upright((x_m, -1.1), (x_m + width_m, -1.1), (2.28, 2.5), texture, Category.CONSTRUCTION),
    ]
