"""Shadows of the town's fixed surfaces. Traffic casts none, so it never changes another pixel."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from panoloc_core.town.layout import Town
from panoloc_core.town.surfaces import Floats, Quads, Vec3

_PX_PER_M = 8
_SUNS_KEPT = 4
_cache: WeakKeyDictionary[Town, dict[Vec3, ShadowMap]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class ShadowMap:
    """For each ground cell, the height of the highest surface on the line from it to the sun."""

    height_m: Floats
    corner_enu: Floats
    slope: Floats
    """Metres east and north per metre of height, along a line to the sun."""

    def sunlit(self, x_m: Floats, y_m: Floats, z_m: Floats) -> Floats:
        """From 0 in shadow to 1 in the sun, blended over the four nearest cells."""
        rows, columns = self.height_m.shape
        x_px = np.clip((x_m - z_m * self.slope[0] - self.corner_enu[0]) * _PX_PER_M, 0, columns - 2)
        y_px = np.clip((y_m - z_m * self.slope[1] - self.corner_enu[1]) * _PX_PER_M, 0, rows - 2)
        cell = y_px.astype(np.intp) * columns + x_px.astype(np.intp)
        east, north, heights_m = x_px - np.floor(x_px), y_px - np.floor(y_px), self.height_m.ravel()
        lit = [heights_m[step:].take(cell) <= z_m for step in (0, 1, columns, columns + 1)]
        blend = (lit[0] * (1 - east) + lit[1] * east) * (1 - north) + (
            lit[2] * (1 - east) + lit[3] * east
        ) * north
        return np.asarray(blend, np.float32)


def shadow_map(town: Town, sun_enu: Vec3) -> ShadowMap:
    """Baked on first use, and kept with the town for its last few sun directions."""
    maps = _cache.setdefault(town, {})
    if sun_enu not in maps:
        if len(maps) >= _SUNS_KEPT:
            del maps[next(iter(maps))]
        maps[sun_enu] = _bake(town, np.array(sun_enu[:2], np.float32) / np.float32(sun_enu[2]))
    return maps[sun_enu]


def _bake(town: Town, slope: Floats) -> ShadowMap:
    quads = Quads.stack(town.quads[1:])
    corners_enu = quads.corners_enu()
    shadows_enu = corners_enu[..., :2] - corners_enu[..., 2:] * slope
    corner_enu = shadows_enu.min(axis=(0, 1)) - 1
    shadows_px = (shadows_enu - corner_enu) * _PX_PER_M
    columns, rows = shadows_px.max(axis=(0, 1)).astype(int) + _PX_PER_M
    height_m = np.zeros((rows, columns), np.float32)
    for index, outline_px in enumerate(shadows_px):
        (x0, y0), (x1, y1), _, (x3, y3) = outline_px.tolist()
        area_px = (x1 - x0) * (y3 - y0) - (y1 - y0) * (x3 - x0)
        if abs(area_px) < 1:
            continue
        (left, top), (right, bottom) = (
            outline_px.min(axis=0).astype(int),
            outline_px.max(axis=0).astype(int) + 1,
        )
        dx = np.arange(left, right, dtype=np.float32) - x0
        dy = np.arange(top, bottom, dtype=np.float32)[:, None] - y0
        u = dx * ((y3 - y0) / area_px) - dy * ((x3 - x0) / area_px)
        v = dy * ((x1 - x0) / area_px) - dx * ((y1 - y0) / area_px)
        z_m = quads.corner_enu[index, 2] + u * quads.right_enu[index, 2] + v * quads.up_enu[index, 2]
        window = height_m[top:bottom, left:right]
        np.maximum(window, z_m * town.atlas.covers(quads.texture[index], u, v), out=window)
    return ShadowMap(height_m, corner_enu, slope)
