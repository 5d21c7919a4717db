"""Paints the walls of a building: material, upper storeys, murals and gables."""

from __future__ import annotations

import numpy as np

from panoloc_core.town.canvas import BLACK, WHITE, Canvas, shade, vivid
from panoloc_core.town.shops import shop_name
from panoloc_core.town.style import GROUND_FLOOR_M, BuildingStyle
from panoloc_core.town.surfaces import Vec2

_WINDOW_HEADS = ("plain", "arch", "lintel", "pediment", "shutters")


def paint_wall(rng: np.random.Generator, style: BuildingStyle, size_m: Vec2, px_per_m: float) -> Canvas:
    canvas = Canvas(size_m, px_per_m, style.wall)
    if style.material == "brick":
        canvas.masonry(rng, (0.42, 0.17), 0.14, 1.16)
    elif style.material == "stone":
        canvas.masonry(rng, (rng.uniform(0.7, 1.4), rng.uniform(0.35, 0.6)), 0.08, 0.78)
    canvas.weather(rng, 0.045, 0.025)
    return canvas


def paint_storeys(canvas: Canvas, rng: np.random.Generator, style: BuildingStyle) -> None:
    """Everything above the ground floor."""
    if style.material == "glass":
        _curtain_wall(canvas, rng, style)
        return
    bays = max(2, round(canvas.width_m / rng.uniform(1.9, 3.3)))
    bay_m = (canvas.width_m - 0.8) / bays
    rhythm = rng.choice([0.7, 1.0, 1.0, 1.3], bays)
    widths_m = bay_m * rng.uniform(0.36, 0.55) * (rhythm + rhythm[::-1]) / 2
    height_m, panes = (
        style.storey_m * rng.uniform(0.45, 0.62),
        (int(rng.integers(1, 4)), int(rng.integers(1, 4))),
    )
    head, has_bands = _WINDOW_HEADS[rng.integers(len(_WINDOW_HEADS))], rng.random() < 0.5
    has_balcony = rng.random(bays) < rng.choice([0.0, 0.0, 0.5])
    mural_bays = 2 if bays > 3 and rng.random() < 0.25 else 0
    first_mural_bay = int(rng.integers(bays - mural_bays + 1))
    for storey in range(style.storeys):
        floor_m = GROUND_FLOOR_M + storey * style.storey_m
        if has_bands or storey == 0:
            canvas.rect(0, floor_m, canvas.width_m, 0.16, style.trim)
            canvas.darken(0, floor_m - 0.08, canvas.width_m, 0.08, 0.7)
        if rng.random() < 0.25:
            head = _WINDOW_HEADS[rng.integers(len(_WINDOW_HEADS))]
        for bay, width_m in enumerate(widths_m):
            if storey < 2 and first_mural_bay <= bay < first_mural_bay + mural_bays:
                continue
            x_m = 0.4 + (bay + 0.5) * bay_m - width_m / 2
            _window(canvas, rng, style, (x_m, floor_m + 0.75), (width_m, height_m), head, panes)
            if has_balcony[bay]:
                _balcony(canvas, style, x_m - 0.25, floor_m + 0.3, width_m + 0.5)
    if mural_bays:
        size_m = (mural_bays * bay_m - 0.3, min(2, style.storeys) * style.storey_m - 0.5)
        _mural(canvas, rng, (0.55 + first_mural_bay * bay_m, GROUND_FLOOR_M + 0.35), size_m)
    if rng.random() < 0.45:
        for row, y_m in enumerate(np.arange(GROUND_FLOOR_M, canvas.height_m - 1, 0.5)):
            for x_m in (0.0, canvas.width_m):
                canvas.rect(x_m - 0.3 - row % 2 * 0.2, float(y_m), 0.6 + row % 2 * 0.4, 0.42, style.trim)
    canvas.darken(0, canvas.height_m - 0.6, canvas.width_m, 0.6, 0.75)
    for dentil_m in np.arange(0.1, canvas.width_m, rng.uniform(0.4, 1.2)):
        canvas.rect(float(dentil_m), canvas.height_m - 0.6, 0.18, 0.35, style.trim)


def paint_gable(rng: np.random.Generator, style: BuildingStyle, width_m: float) -> Canvas:
    """A pointed, stepped, round or mansard outline to stand on the cornice."""
    height_m, middle_m, kind = style.gable_m, width_m / 2, rng.integers(4)
    canvas = Canvas((width_m, height_m), 20, style.trim, cutout=True)
    for colour, inset_m in ((style.trim, 0.0), (style.wall, 0.2)):
        half_m, top_m = middle_m - 3 * inset_m, height_m - inset_m
        if kind == 0:
            canvas.polygon([(middle_m - half_m, 0), (middle_m, top_m), (middle_m + half_m, 0)], colour)
        elif kind == 1:
            for step in range(4):
                step_m = middle_m * (1 - step / 4) - inset_m
                canvas.rect(middle_m - step_m, 0, 2 * step_m, height_m * (step + 1) / 4 - inset_m, colour)
        elif kind == 2:
            canvas.ellipse(middle_m, 0, middle_m * 0.6 - inset_m, top_m, colour)
        else:
            slate = shade(style.accent, 0.5 + inset_m)
            canvas.polygon([(0, 0), (1, top_m), (width_m - 1, top_m), (width_m, 0)], slate)
    for x_m in np.linspace(2, width_m - 2, 3) if kind == 3 else [middle_m]:
        for colour, radius_m in ((style.trim, height_m * 0.22), (style.glass, height_m * 0.16)):
            canvas.ellipse(x_m, height_m * 0.42, radius_m, radius_m, colour)
    return canvas


def _window(
    canvas: Canvas,
    rng: np.random.Generator,
    style: BuildingStyle,
    corner_m: Vec2,
    size_m: Vec2,
    head: str,
    panes: tuple[int, int],
) -> None:
    (x, y), (w, h) = corner_m, size_m
    glass = shade(style.glass, rng.uniform(0.55, 1.5))
    if head == "arch":
        h -= 0.2
        canvas.ellipse(x + w / 2, y + h, w / 2 + 0.08, 0.55, style.trim)
        canvas.ellipse(x + w / 2, y + h, w / 2 - 0.03, 0.44, glass)
    elif head == "lintel":
        canvas.rect(x - 0.22, y + h + 0.1, w + 0.44, 0.24, shade(style.trim, 0.9))
    elif head == "pediment":
        canvas.polygon(
            [(x - 0.25, y + h + 0.15), (x + w / 2, y + h + 0.5), (x + w + 0.25, y + h + 0.15)], style.trim
        )
    elif head == "shutters":
        canvas.rect(x - 0.42, y, w + 0.84, h, style.accent)
    canvas.rect(x - 0.09, y - 0.09, w + 0.18, h + 0.18, style.trim)
    canvas.rect(x, y, w, h, glass)
    dressing, drop_m = rng.random(), h * rng.uniform(0.2, 0.8)
    if dressing < 0.25:
        canvas.rect(x, y + h - drop_m, w, drop_m, shade(WHITE, rng.uniform(0.65, 0.9)))
    elif dressing < 0.45:
        curtain = vivid(rng) if rng.random() < 0.4 else (200, 192, 170)
        canvas.rect(x, y, w * 0.25, h, curtain)
        canvas.rect(x + w * 0.75, y, w * 0.25, h, curtain)
    canvas.darken(x, y + h - 0.14, w, 0.14, 0.55)
    for pane in range(1, panes[0]):
        canvas.rect(x + w * pane / panes[0] - 0.025, y, 0.05, h, style.trim)
    for pane in range(1, panes[1]):
        canvas.rect(x, y + h * pane / panes[1], w, 0.05, style.trim)
    canvas.darken(x - 0.12, y - 0.2, w + 0.24, 0.11, 0.6)
    if dressing > 0.9:
        canvas.rect(x, y - 0.15, w, 0.3, (62, 104, 52))
        bloom = shade(vivid(rng), 1.5)
        for offset_m in rng.uniform(0, w, 6):
            canvas.ellipse(x + offset_m, y + rng.uniform(0, 0.2), 0.06, 0.06, bloom)


def _balcony(canvas: Canvas, style: BuildingStyle, x_m: float, y_m: float, width_m: float) -> None:
    canvas.darken(x_m, y_m - 0.25, width_m, 0.25, 0.6)
    canvas.rect(x_m, y_m, width_m, 0.14, style.trim)
    canvas.rect(x_m, y_m + 1.0, width_m, 0.07, BLACK)
    for bar_m in np.linspace(0, width_m - 0.04, int(width_m / 0.17)):
        canvas.rect(x_m + bar_m, y_m + 0.14, 0.04, 0.9, BLACK)


def _curtain_wall(canvas: Canvas, rng: np.random.Generator, style: BuildingStyle) -> None:
    columns = round(canvas.width_m / rng.uniform(1.0, 2.2))
    pane_m, spandrel_m = (canvas.width_m - 0.4) / columns, rng.uniform(0.15, 1.1)
    accent_odds = rng.choice([0.0, 0.1, 0.25])
    for storey in range(style.storeys):
        y_m = GROUND_FLOOR_M + storey * style.storey_m + spandrel_m
        for column in range(columns):
            glass = shade(style.glass, rng.uniform(0.65, 1.0) + 0.07 * storey)
            colour = shade(style.accent, 1.3) if rng.random() < accent_odds else glass
            canvas.rect(0.25 + column * pane_m, y_m, pane_m - 0.1, style.storey_m - spandrel_m, colour)
    centre_m = (canvas.width_m / 2, canvas.height_m - 1.4)
    canvas.text(shop_name(rng).split()[0], centre_m, (canvas.width_m - 2, 1.1), WHITE)


def _mural(canvas: Canvas, rng: np.random.Generator, corner_m: Vec2, size_m: Vec2) -> None:
    (x, y), (w, h) = corner_m, size_m
    palette = [shade(vivid(rng), 1.3) for _ in range(4)] + [WHITE]
    canvas.rect(x, y, w, h, palette[0])
    for _ in range(12):
        colour, radius_m = palette[rng.integers(1, 5)], min(w, h) * rng.uniform(0.08, 0.28)
        if rng.random() < 0.5:
            centre_m = (x + rng.uniform(radius_m, w - radius_m), y + rng.uniform(radius_m, h - radius_m))
            canvas.ellipse(*centre_m, radius_m, radius_m, colour)
        else:
            canvas.polygon([(x + w * rng.random(), y + h * rng.random()) for _ in range(3)], colour)
    canvas.text(shop_name(rng).split()[0], (x + w / 2, y + 0.6), (w - 0.4, 0.7), BLACK)
