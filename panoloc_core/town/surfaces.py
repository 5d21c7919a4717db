"""The town's only primitive: a flat, two-sided, textured rectangle that may have holes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from panoloc_core.labels import Category

Floats = NDArray[np.float32]
Vec2 = tuple[float, float]
Vec3 = tuple[float, float, float]


class Quad(NamedTuple):
    """The points `corner + u * right + v * up` for u and v in [0, 1]; the two edges are perpendicular."""

    corner_m: Vec3
    right_m: Vec3
    up_m: Vec3
    texture: int
    category: Category


def upright(start_m: Vec2, end_m: Vec2, z_m: Vec2, texture: int, category: Category) -> Quad:
    """A vertical quad over a ground segment, between two heights."""
    right_m = (end_m[0] - start_m[0], end_m[1] - start_m[1], 0.0)
    return Quad((*start_m, z_m[0]), right_m, (0.0, 0.0, z_m[1] - z_m[0]), texture, category)


def crossed(size_m: Vec2, texture: int, category: Category, count: int = 2) -> list[Quad]:
    """Vertical cards through the z axis, standing in for a round object."""
    angles = np.arange(count) * np.pi / count
    ends = zip(np.cos(angles) * size_m[0] / 2, np.sin(angles) * size_m[0] / 2, strict=True)
    return [upright((-x, -y), (x, y), (0.0, size_m[1]), texture, category) for x, y in ends]


@dataclass(frozen=True)
class Frame:
    """Street-side coordinates: x runs along `direction`, and y to its left, away from the street."""

    origin_enu: Vec2
    direction: Vec2

    def at(self, x_m: float, y_m: float) -> Frame:
        """The same axes, moved to a local point."""
        east_m, north_m, _ = self._turn((x_m, y_m, 0.0))
        return Frame((self.origin_enu[0] + east_m, self.origin_enu[1] + north_m), self.direction)

    def place(self, quads: Sequence[Quad]) -> list[Quad]:
        """Move local quads into the world."""
        placed = []
        for corner_m, right_m, up_m, texture, category in quads:
            x_m, y_m, z_m = self._turn(corner_m)
            corner_enu = (self.origin_enu[0] + x_m, self.origin_enu[1] + y_m, z_m)
            placed.append(Quad(corner_enu, self._turn(right_m), self._turn(up_m), texture, category))
        return placed

    def _turn(self, vector: Vec3) -> Vec3:
        (cos, sin), (x, y, z) = self.direction, vector
        return (cos * x - sin * y, sin * x + cos * y, z)


class Kerb(NamedTuple):
    """A stretch of kerb from x = 0 to `length_m`, with the pavement at y > 0."""

    frame: Frame
    length_m: float


@dataclass(frozen=True, eq=False)
class Quads:
    """Many world quads as arrays, one row each."""

    corner_enu: Floats
    right_enu: Floats
    up_enu: Floats
    texture: NDArray[np.intp]
    category: NDArray[np.uint8]

    @staticmethod
    def stack(quads: Sequence[Quad]) -> Quads:
        corner, right, up, texture, category = zip(*quads, strict=True)
        geometry = np.array([corner, right, up], np.float32)
        labels = np.array(category, np.uint8)
        return Quads(geometry[0], geometry[1], geometry[2], np.array(texture, np.intp), labels)

    def take(self, rows: NDArray[np.intp]) -> Quads:
        geometry = self.corner_enu[rows], self.right_enu[rows], self.up_enu[rows]
        return Quads(*geometry, self.texture[rows], self.category[rows])

    def corners_enu(self) -> Floats:
        """(N, 4, 3) corners, in order round each quad."""
        corner, right, up = self.corner_enu, self.right_enu, self.up_enu
        return np.stack([corner, corner + right, corner + right + up, corner + up], axis=1)

    def normals_enu(self) -> Floats:
        normals = np.cross(self.right_enu, self.up_enu)
        return np.asarray(normals / np.linalg.norm(normals, axis=1, keepdims=True), np.float32)
