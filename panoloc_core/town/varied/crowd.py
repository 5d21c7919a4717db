"""The vehicles and people round a camera, and how they are drawn into its picture."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.labels import Category
from panoloc_core.town.light import Light
from panoloc_core.town.render import View
from panoloc_core.town.shadows import shadow_map
from panoloc_core.town.varied.paints import mottle
from panoloc_core.town.varied.people import design_bicycle, design_cyclist, design_walker
from panoloc_core.town.varied.solids import Solid, Surface
from panoloc_core.town.varied.street import Street
from panoloc_core.town.varied.vehicles import design_vehicle

_REACH_M = 60.0  # farther traffic covers only a few pixels
_ELBOW_ROOM_M = 1.2  # round the camera


class Placed(NamedTuple):
    solid: Solid
    x_m: float
    y_m: float
    yaw_rad: float

    @property
    def centre_enu(self) -> Array:
        return np.array([self.x_m, self.y_m, 0], np.float32)

    @property
    def enu_from_own(self) -> Array:
        cos, sin = np.cos(self.yaw_rad), np.sin(self.yaw_rad)
        return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], np.float32)

    def outside_m(self, points_enu: Array) -> Array:
        """How far (..., 3) points are from its footprint; negative inside."""
        own_m = np.abs((points_enu - self.centre_enu) @ self.enu_from_own)
        along_m, across_m = (own_m[..., axis] - self.solid.size_m[axis] / 2 for axis in (0, 1))
        return np.asarray(np.maximum(along_m, across_m))


@dataclass(frozen=True)
class Crowd:
    """A stock of designs."""

    vehicles: list[Solid]
    walkers: list[Solid]
    cyclists: list[Solid]
    bicycles: list[Solid]

    @staticmethod
    def design(rng: np.random.Generator) -> Crowd:
        return Crowd(
            vehicles=[design_vehicle(rng) for _ in range(12)],
            walkers=[design_walker(rng) for _ in range(20)],
            cyclists=[design_cyclist(rng) for _ in range(4)],
            bicycles=[design_bicycle(rng) for _ in range(2)],
        )

    def arrange(self, rng: np.random.Generator, street: Street, camera_enu: Array) -> list[Placed]:
        """From an empty street to a jam. Nothing stands in a vehicle, or on the camera."""
        placed, kerb_m = list[Placed](), street.half_width_m

        def add(stock: list[Solid], x_m: float, y_m: float, yaw_rad: float) -> None:
            new = Placed(stock[rng.integers(len(stock))], x_m, y_m, yaw_rad)
            ends = new.centre_enu + np.outer([-0.5, 0, 0.5], new.enu_from_own[:, 0]) * new.solid.size_m[0]
            vehicles = (old for old in placed if old.solid.category == Category.VEHICLE)
            is_free = all(old.outside_m(ends).min() > new.solid.size_m[1] / 2 for old in vehicles)
            if is_free and new.outside_m(camera_enu) > _ELBOW_ROOM_M and abs(x_m - camera_enu[0]) < _REACH_M:
                placed.append(new)

        def along(most: int) -> list[float]:
            return list(camera_enu[0] + rng.normal(0, 22, rng.integers(most + 1)))

        def either_way() -> float:
            return float(rng.choice([0, np.pi]) + rng.normal(0, 0.04))

        for side in (-1, 1):
            for x_m in along(rng.choice([0, 4, 24])):
                add(self.vehicles, x_m, side * (kerb_m - 1), either_way())
        for x_m in along(10):
            yaw_rad = either_way() if rng.random() < 0.85 else rng.uniform(0, 2 * np.pi)
            add(self.vehicles, x_m, rng.uniform(1.2 - kerb_m, kerb_m - 1.2), yaw_rad)
        for x_m, y_m in street.car_parks:
            for offset_m in rng.choice([-5.4, -2.7, 0, 2.7, 5.4], 3):
                add(self.vehicles, x_m + offset_m, y_m, either_way() + np.pi / 2)
        for x_m in along(rng.choice([4, 14, 30])):
            on_pavement_m = rng.choice([-1, 1]) * (kerb_m + rng.uniform(0.2, street.pavement_m - 0.3))
            y_m = on_pavement_m if rng.random() < 0.85 else rng.uniform(-kerb_m, kerb_m)
            for step in range(rng.choice([1, 1, 2, 3])):
                add(
                    self.walkers,
                    x_m + 0.6 * step,
                    y_m + rng.normal(0, 0.3),
                    either_way() + rng.normal(0, 0.8),
                )
        for x_m in along(3):
            add(self.cyclists, x_m, rng.uniform(-kerb_m, kerb_m), either_way() + rng.normal(0, 0.3))
        for x_m in along(2):
            add(self.bicycles, x_m, rng.choice([-1, 1]) * (kerb_m + street.pavement_m - 0.4), either_way())
        return placed


def draw_crowd(
    view: View, crowd: list[Placed], street: Street, origin: Array, rays: Array, light: Light
) -> None:
    """Paint the crowd and its shadows into a view of the empty street along (H, W, 3) rays."""
    rgb, mask, depth_m, rays = (
        view.rgb.reshape(-1, 3),
        view.mask.ravel(),
        view.depth_m.ravel(),
        rays.reshape(-1, 3),
    )
    for one in sorted(crowd, key=lambda one: float(one.outside_m(origin))):
        size_m = one.solid.size_m
        to_middle = one.centre_enu + np.array([0, 0, size_m[2] / 2], np.float32) - origin
        radius_m, distance_m = np.linalg.norm(size_m) / 2 + 0.4, np.linalg.norm(to_middle)
        least_along_m = np.sqrt(distance_m**2 - radius_m**2) if distance_m > radius_m else -np.inf
        near = np.flatnonzero(rays @ to_middle > least_along_m)
        near = near[depth_m[near] > distance_m - radius_m]

        ground = near[mask[near] == Category.FLAT]
        outside_m = one.outside_m(origin + rays[ground] * depth_m[ground, None])
        darkest = 0.85 if size_m[1] > 1.4 else 0.3  # under a vehicle, and under a person
        rgb[ground] = rgb[ground] * (1 - darkest * (0.6 - outside_m / 0.6).clip(0, 1))[:, None]

        own_origin, own_rays = (origin - one.centre_enu) @ one.enu_from_own, rays[near] @ one.enu_from_own
        in_box = _meets_box(own_origin, own_rays, size_m)
        for part in np.array_split(np.flatnonzero(in_box), 1 + in_box.sum() // 4096):  # OpenCV limits a remap
            if len(part):
                surface = one.solid.meet(own_origin, own_rays[part])
                seen = surface.range_m < depth_m[near[part]]
                if seen.any():
                    pixels, surface = near[part][seen], Surface(*(field[seen] for field in surface))
                    surface = surface._replace(normal=surface.normal @ one.enu_from_own.T)
                    rgb[pixels] = _lit(surface, street, origin, rays[pixels], light).clip(0, 255)
                    mask[pixels], depth_m[pixels] = one.solid.category, surface.range_m


def _meets_box(origin: Array, rays: Array, size_m: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = ((size_m * corner - origin) / rays for corner in ((-0.5, -0.5, 0), (0.5, 0.5, 1)))
    return np.asarray(np.minimum(low, high).max(axis=1) < np.maximum(low, high).min(axis=1))


def _lit(surface: Surface, street: Street, origin: Array, rays: Array, light: Light) -> Array:
    """Diffuse light, and a mirror image of the sky above a made-up skyline."""
    normal, points = surface.normal, origin + rays * surface.range_m[:, None]
    sunlit = shadow_map(street.town, light.sun_enu).sunlit(*points.T) if any(light.sun) else 0
    direct = np.maximum(normal @ light.sun_enu, 0) * sunlit
    diffuse = surface.colour * ((0.8 + 0.35 * normal[:, 2:]) * light.ambient + direct[:, None] * light.sun)
    cosine = -(normal * rays).sum(axis=1, keepdims=True)
    mirrored = rays + 2 * cosine * normal
    clutter = mottle(40 * mirrored[:, :1] + 6 * points[:, :1], 40 * mirrored[:, 1:2] + 6 * points[:, 2:])
    is_sky = mirrored[:, 2:] > 0.3 + 0.15 * clutter
    around = np.where(is_sky, 2.0 * np.array(light.horizon), 70 * np.exp(0.6 * clutter) * light.ambient)
    gloss = surface.gloss[:, None] * (1 + 8 * (1 - cosine.clip(0, 1)) ** 3)  # Fresnel's law, roughly
    return np.asarray(diffuse * (1 - gloss) + around * gloss)
