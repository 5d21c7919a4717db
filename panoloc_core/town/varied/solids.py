"""Round things, which quads cannot show. Each is met by (N, 3) rays in its own frame: x ahead, z up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from panoloc_core.arrays import Array, unit
from panoloc_core.labels import Category
from panoloc_core.town.canvas import Canvas, Colour
from panoloc_core.town.varied.paints import mottle

_BALL = unit(np.array([step for step in product((-1.0, 0.0, 1.0), repeat=3) if any(step)]))
_BLEND_M = 0.025  # facets this near a point share in its normal, which makes them look curved


class Surface(NamedTuple):
    """For each ray. Where it misses, the range is infinite and the rest has no meaning."""

    range_m: Array
    normal: Array
    colour: Array
    gloss: Array  # the share of light that is mirrored, head on


class Solid(Protocol):
    @property
    def category(self) -> Category: ...

    @property
    def size_m(self) -> Array:
        """Length, width and height of a box round it, which stands centred on the origin."""

    def meet(self, origin: Array, rays: Array) -> Surface: ...


class Rod(NamedTuple):
    """A capsule that may taper."""

    start_m: ArrayLike
    end_m: ArrayLike
    start_radius_m: float
    end_radius_m: float
    colour: Colour


class Figure:
    """Rods: a person or a bicycle."""

    def __init__(self, rods: Sequence[Rod], category: Category) -> None:
        self.category = category
        self._start, end, self._start_radius, self._end_radius, self._colour = (
            np.array(column, np.float32) for column in zip(*rods, strict=True)
        )
        self._axis = end - self._start + np.float32(1e-4)
        self.size_m = (np.abs([self._start, end]).max(axis=(0, 1)) + 0.2) * (2, 2, 1)

    def meet(self, origin: Array, rays: Array) -> Surface:
        """A rod is taken as the ball round that point of its axis which the ray passes nearest."""
        to_start = self._start - origin
        axis_along, start_along = rays @ self._axis.T, rays @ to_start.T  # (rays, rods)
        across2 = np.maximum((self._axis**2).sum(axis=1) - axis_along**2, 1e-9)
        share = ((axis_along * start_along - (to_start * self._axis).sum(axis=1)) / across2).clip(0, 1)
        centre_along = start_along + share * axis_along
        centre2 = (to_start**2).sum(1) + share * (
            2 * (to_start * self._axis).sum(1) + share * (self._axis**2).sum(1)
        )
        radius = self._start_radius + share * (self._end_radius - self._start_radius)
        depth2 = radius**2 - (centre2 - centre_along**2)
        ranges_m = np.where((depth2 > 0) & (centre_along > 0), centre_along - np.sqrt(np.abs(depth2)), np.inf)
        rod = ranges_m.argmin(axis=1)
        range_m, share = (one[np.arange(len(rays)), rod] for one in (ranges_m, share))
        points = origin + rays * np.minimum(range_m, 1e3)[:, None]
        normal = unit(points - self._start[rod] - share[:, None] * self._axis[rod])
        folds = mottle(60 * (points[:, :1] + points[:, 1:2]), 30 * points[:, 2:] + 40 * rod[:, None])
        return Surface(range_m, normal, self._colour[rod] * np.exp(0.2 * folds), np.zeros(len(rays)))


def rounded_hull(half_m: ArrayLike, radius_m: float) -> Array:
    """(K, 4) planes round (N, 3) points and their mirror images in y. Inside, `plane @ (x, y, z, 1) < 0`."""
    points = np.concatenate([half_m, np.multiply(half_m, (1, -1, 1))])
    padded = (points[:, None] + radius_m * _BALL).reshape(-1, 3)
    return np.asarray(np.unique(ConvexHull(padded).equations.round(4), axis=0), np.float32)


@dataclass(frozen=True, eq=False)
class Shell:
    """Convex parts, onto which three pictures are projected: a vehicle."""

    parts: Sequence[Array]
    side: Canvas
    front: Canvas
    rear: Canvas
    clearance_m: float  # below this are only tyres, which do not shine
    category: Category = Category.VEHICLE

    @property
    def size_m(self) -> Array:
        return np.array([self.side.width_m + 0.1, self.front.width_m + 0.1, self.side.height_m + 0.1])

    def meet(self, origin: Array, rays: Array) -> Surface:
        range_m, normal = np.full(len(rays), np.inf, np.float32), np.zeros_like(rays)
        for planes in self.parts:
            outside_m, closing = planes[:, :3] @ origin + planes[:, 3], -rays @ planes[:, :3].T
            entry_m = (outside_m[outside_m > 0] / np.maximum(closing[:, outside_m > 0], 1e-6)).max(
                1, initial=0
            )
            heights_m = outside_m - entry_m[:, None] * closing  # of the point of entry, above each plane
            hit = (heights_m.max(axis=1) < 1e-3) & (entry_m > 0) & (entry_m < range_m)
            range_m[hit] = entry_m[hit]
            normal[hit] = unit(np.maximum(1 + heights_m[hit] / _BLEND_M, 0) @ planes[:, :3])
        x_m, y_m, z_m = (origin + rays * np.minimum(range_m, 1e3)[:, None]).T
        end = np.where(normal[:, :1] > 0, _texels(self.front, y_m, z_m), _texels(self.rear, y_m, z_m))
        on_side = np.abs(normal[:, 1:2]) > np.abs(normal[:, :1])
        colour = np.where(on_side, _texels(self.side, x_m, z_m), end)
        return Surface(range_m, normal, colour, np.where(z_m > self.clearance_m, 0.07, 0))


def _texels(canvas: Canvas, from_middle_m: Array, z_m: Array) -> Array:
    height, width = canvas.alpha.shape
    rows = ((1 - z_m / canvas.height_m) * height).clip(0, height - 1).astype(int)
    columns = ((0.5 + from_middle_m / canvas.width_m) * width).clip(0, width - 1).astype(int)
    return np.asarray(canvas.rgb[rows, columns], np.float32)
