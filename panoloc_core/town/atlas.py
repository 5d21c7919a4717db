"""All textures of a town in one mip-mapped image, so that a view is textured in two remaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from panoloc_core.town.canvas import TEXEL_BLOCK_PX, Canvas
from panoloc_core.town.surfaces import Floats

_TOP_LEVEL = TEXEL_BLOCK_PX.bit_length() - 1


class Textures:
    """Collects canvases while a town is being built."""

    def __init__(self) -> None:
        self.canvases: list[Canvas] = []

    def add(self, canvas: Canvas) -> int:
        self.canvases.append(canvas)
        return len(self.canvases) - 1


@dataclass(frozen=True, eq=False)
class Atlas:
    """Level 0 fills the left of `rgba`; the smaller levels are stacked on its right."""

    rgba: NDArray[np.uint8]
    boxes_px: Floats
    """(N, 4) left, top, width and height of each texture at level 0."""
    level_origins_px: Floats
    holes: tuple[NDArray[np.bool_] | None, ...]

    @staticmethod
    def pack(canvases: Sequence[Canvas]) -> Atlas:
        boxes, width, height = _shelve([canvas.alpha.shape for canvas in canvases])
        rgba = np.zeros((height, width + width // 2, 4), np.uint8)
        for canvas, (x, y, w, h) in zip(canvases, boxes, strict=True):
            rgba[y : y + h, x : x + w] = cv2.cvtColor(canvas.rgb, cv2.COLOR_RGB2RGBA)
        origins, level, top = [(0, 0)], rgba[:, :width], 0
        for index in range(1, _TOP_LEVEL + 1):
            w, h = width >> index, height >> index
            smaller = rgba[top : top + h, width : width + w]
            smaller[:] = cv2.resize(level, (w, h), interpolation=cv2.INTER_AREA)
            origins.append((width, top))
            level, top = smaller, top + h
        holes = tuple(None if canvas.alpha.all() else canvas.alpha == 0 for canvas in canvases)
        return Atlas(rgba, np.array(boxes, np.float32), np.array(origins, np.float32), holes)

    def covers(self, texture: int, u: Floats, v: Floats) -> NDArray[np.bool_]:
        """Whether each (u, v) is on the texture, and not in one of its holes."""
        inside: NDArray[np.bool_] = (u >= 0) & (u <= 1) & (v >= 0) & (v <= 1)
        holes = self.holes[texture]
        if holes is not None:
            rows = ((1 - v[inside]) * (holes.shape[0] - 0.01)).astype(np.intp)
            columns = (u[inside] * (holes.shape[1] - 0.01)).astype(np.intp)
            inside[inside] = ~holes[rows, columns]
        return inside

    def sample(self, texture: NDArray[np.intp], u: Floats, v: Floats, footprint_px: Floats) -> Floats:
        """Trilinear (H, W, 3) colours, for pixels that are `footprint_px` level-0 texels wide."""
        left, top, width, height = (column.take(texture) for column in self.boxes_px.T)
        level = np.log2(np.clip(footprint_px, 1, TEXEL_BLOCK_PX - 0.01))
        finer = level.astype(np.intp)
        x_px, y_px = u * width, (1 - v) * height
        scales = (0.5 ** np.arange(_TOP_LEVEL + 1)).astype(np.float32)
        colours = []
        for index in (finer, finer + 1):
            scale = scales.take(index)
            map_x = np.minimum(np.maximum(x_px * scale - 0.5, 0), width * scale - 1) + left * scale
            map_y = np.minimum(np.maximum(y_px * scale - 0.5, 0), height * scale - 1) + top * scale
            map_x += self.level_origins_px[:, 0].take(index)
            map_y += self.level_origins_px[:, 1].take(index)
            colours.append(cv2.remap(self.rgba, map_x, map_y, cv2.INTER_LINEAR))
        weight = level - np.floor(level)
        blend = cv2.blendLinear(colours[0], colours[1], 1 - weight, weight)
        return cv2.cvtColor(blend, cv2.COLOR_RGBA2RGB).astype(np.float32)


def _shelve(shapes: Sequence[tuple[int, ...]]) -> tuple[list[tuple[int, int, int, int]], int, int]:
    """Pack (height, width) shapes in rows, tallest first. Returns their boxes, and the total size."""
    side = sum(h * w for h, w in shapes) ** 0.5
    width = max(max(w for _, w in shapes), int(side) // TEXEL_BLOCK_PX * TEXEL_BLOCK_PX)
    boxes = [(0, 0, 0, 0)] * len(shapes)
    x = y = bottom = 0
    for index in sorted(range(len(shapes)), key=lambda i: -shapes[i][0]):
        h, w = shapes[index]
        if x + w > width:
            x, y = 0, bottom
        boxes[index] = (x, y, w, h)
        x, bottom = x + w, max(bottom, y + h)
    return boxes, width, bottom
