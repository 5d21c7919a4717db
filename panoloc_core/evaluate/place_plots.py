"""The report's pictures of the place model, as PNG."""

import io
import math
import warnings
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from panoloc_core.arrays import Array
from panoloc_core.evaluate.metrics import Outcome
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.maps.cells import NOWHERE
from panoloc_core.maps.map import Map

_MOST_PLACES, _MOST_FRAMES = 96, 2000
_FIELD_M = 110  # half the side of a firing field's tile
_TEXT: dict[str, Any] = {"fontsize": 7, "parse_math": False}


def plot_places(map_: Map, outcomes: list[Outcome]) -> list[bytes]:
    """Firing fields, the latent space, and the probabilities frame by frame."""
    frames = [(one, one.result.fix) for one in outcomes if one.result.fix]
    frames = frames[:: -(-len(frames) // _MOST_FRAMES) or 1]
    if not (map_.cells and frames):
        return []
    cells, codes = map_.cells, np.array([fix.code for _, fix in frames])
    chances, true = cells.mixture.probabilities(codes), cells.of_panorama[[one.nearest for one, _ in frames]]
    # Those that fire most, in the order in which they were visited.
    shown = np.argsort(-chances[:, :-1].sum(axis=0))[:_MOST_PLACES]
    visits = np.where(true[:, None] == shown, 2, chances[:, shown]).argmax(axis=0)
    shown = shown[np.argsort(visits, kind="stable")]
    names = [cells.names[place][:22] for place in shown]
    points_m = map_.datum.to_enu(
        to_ecef(*np.transpose([(o.truth.latitude, o.truth.longitude) for o, _ in frames]))
    )
    figures = (
        _fields(map_, np.sort(shown), points_m, chances),
        _latent(cells.mixture.means, codes, true),
        _along(chances[:, [*shown, -1]], [*names, NOWHERE], true[:, None] == [*shown, -1]),
    )
    return [_png(figure) for figure in figures]


def _fields(map_: Map, shown: Array, points_m: Array, chances: Array) -> Figure:
    """All tiles lie in one plot, which draws a hundred times faster than a plot for each."""
    assert map_.cells
    across = min(max(math.ceil(math.sqrt(2 * len(shown))), 4), 12)
    figure = Figure(figsize=(11, 0.3 + 10.2 * -(-len(shown) // across) / across), layout="constrained")
    axes, panoramas_m, parts = figure.subplots(), map_.datum.to_enu(map_.database.ecef_m), []
    for number, place in enumerate(shown):
        own = map_.cells.of_panorama == place
        centre_m = panoramas_m[own].mean(axis=0) if own.any() else points_m[chances[:, place].argmax()]
        corner = np.array([number % across, -(number // across)]) * 2.3 * _FIELD_M
        axes.text(corner[0] - _FIELD_M, corner[1] + 0.95 * _FIELD_M, map_.cells.names[place][:22], **_TEXT)
        for spots_m, values in ((panoramas_m, own - 2), (points_m, chances[:, place])):
            inside = np.abs(spots_m - centre_m).max(axis=1) < _FIELD_M
            parts.append(np.column_stack([spots_m - centre_m + corner, values])[inside])
    dots = np.concatenate(parts)
    dots = dots[np.argsort(dots[:, 2])]
    streets, frames = dots[dots[:, 2] < 0], dots[dots[:, 2] >= 0]
    axes.scatter(
        streets[:, 0],
        streets[:, 1],
        s=60 / across,
        c=np.where(streets[:, 2] == -1, "#222222", "#d5d9de"),
        lw=0,
    )
    fired = axes.scatter(
        frames[:, 0], frames[:, 1], s=170 / across, c=frames[:, 2], cmap="YlOrRd", vmin=0, vmax=1, lw=0
    )
    figure.colorbar(fired, label="probability", shrink=0.6, aspect=35)
    axes.set_aspect("equal")
    axes.set_axis_off()
    return figure


def _latent(means: Array, codes: Array, true: Array) -> Figure:
    """Places are nearly orthogonal there, which no flat projection shows. So the means are laid on a circle.

    A code is put at the mean of those spots, weighted by its share in each component.
    """
    figure = Figure(figsize=(5.2, 5.2), layout="constrained")
    axes, count = figure.subplots(), len(means) - 1
    turns = np.exp(2j * np.pi * np.arange(count) / count)
    towards = means[:-1] - means[-1]
    shares = ((codes - means[-1]) @ np.linalg.pinv(towards)).clip(0) ** 2
    spots = shares @ turns / np.sqrt(shares.sum(axis=1) + 1e-9)
    colours = colormaps["tab20"](np.arange(count + 1) % 20)
    colours[-1] = 0.5, 0.5, 0.5, 1
    axes.scatter(spots.real, spots.imag, s=12, c=colours[true], lw=0)
    axes.scatter([*turns.real, 0], [*turns.imag, 0], s=45, c=colours, marker="D", edgecolors="black", lw=0.5)
    axes.annotate(NOWHERE, (0, 0), (6, 6), textcoords="offset points")
    axes.set_aspect("equal")
    axes.set_axis_off()
    return figure


def _along(chances: Array, names: list[str], true: Array) -> Figure:
    figure = Figure(figsize=(11, 1.2 + 0.11 * len(names)), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(chances.T, aspect="auto", cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    frames, places = np.nonzero(true)
    axes.scatter(frames, places, s=1.5, color="#e69f00", label="true place")
    axes.set_yticks(range(len(names)), names, **_TEXT)
    axes.set_xlabel("frame")
    axes.legend(loc="upper right", markerscale=4)
    figure.colorbar(image, label="probability", aspect=35)
    return figure


def _png(figure: Figure) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # of a name in a script that the font lacks
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
    return buffer.getvalue()
