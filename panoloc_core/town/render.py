"""Renders colour, category and range along any bundle of rays through a town."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from panoloc_core.labels import Category
from panoloc_core.town.layout import Town
from panoloc_core.town.light import DUSK, NOON, OVERCAST, Light, sky_colours
from panoloc_core.town.raycast import Hits, cast
from panoloc_core.town.shadows import shadow_map
from panoloc_core.town.surfaces import Floats, Quads

__all__ = ["DUSK", "NOON", "OVERCAST", "Category", "Light", "View", "render", "render_quads", "scene_quads"]

_MAX_SIDE_PX = 32766
_MAX_RANGE_M = 1000.0
_SHADOW_BIAS_M = 0.2


@dataclass(frozen=True, eq=False)
class View:
    rgb: NDArray[np.uint8]
    mask: NDArray[np.uint8]
    """A `Category` for each pixel."""
    depth_m: Floats
    """Range along the ray; infinite for the sky."""


def render(
    town: Town, origin_enu: ArrayLike, rays_enu: ArrayLike, light: Light = NOON, traffic_seed: int = 0
) -> View:
    """Render (H, W, 3) unit rays. Textures are filtered by the angle between neighbouring rays.

    Zero or non-finite rays, such as those outside a fisheye's image circle, give black sky.
    """
    origin = np.asarray(origin_enu, np.float32)
    if origin.shape != (3,) or not np.isfinite(origin).all() or origin[2] <= 0:
        raise ValueError(f"origin_enu must be a finite (x, y, z) above the ground, got {origin.tolist()}")
    if traffic_seed < 0:
        raise ValueError(f"traffic_seed must not be negative, got {traffic_seed}")
    return render_quads(town, scene_quads(town, traffic_seed), origin, rays_enu, light)


def scene_quads(town: Town, traffic_seed: int) -> Quads:
    """The town's fixed surfaces, ground first, and one day's traffic."""
    return Quads.stack([*town.quads, *town.traffic.arrange(town.kerbs, (town.seed, traffic_seed))])


def render_quads(town: Town, quads: Quads, origin: Floats, rays_enu: ArrayLike, light: Light) -> View:
    """`render`, for a caller that keeps `scene_quads` between views. It may leave out any but the ground."""
    rays, blank = _ray_planes(rays_enu)
    hits = cast(quads, town.atlas, origin, rays)
    hits.range_m[blank] = np.inf
    sky = np.isinf(hits.range_m)

    colours = _surface_colours(town, quads, hits, origin, rays, light)
    np.copyto(colours, sky_colours(light, rays), where=sky[..., None])
    rgb = np.asarray(cv2.convertScaleAbs(colours), np.uint8)
    rgb[blank] = 0
    mask = quads.category.take(hits.quad)
    mask[sky] = Category.SKY
    return View(rgb, mask, hits.range_m)


def _ray_planes(rays_enu: ArrayLike) -> tuple[Floats, NDArray[np.bool_]]:
    """The rays as (3, H, W), and where they are blank. Blank rays are turned straight up."""
    given = np.asarray(rays_enu)
    if given.ndim != 3 or given.shape[2] != 3 or not all(0 < side <= _MAX_SIDE_PX for side in given.shape):
        raise ValueError(f"rays_enu must be (H, W, 3) with sides from 1 to {_MAX_SIDE_PX}, got {given.shape}")
    rays = np.array(given.transpose(2, 0, 1), np.float32, order="C")
    lengths = np.sqrt((rays * rays).sum(axis=0))
    blank = ~np.isfinite(lengths) | (lengths == 0)
    rays[:, blank], lengths[blank] = [[0], [0], [1]], 1
    if np.abs(lengths - 1).max() > 0.01:
        raise ValueError("rays_enu must have unit length")
    return rays / lengths, blank


def _pixel_angles_rad(rays: Floats) -> Floats:
    """The larger of the angles to the next ray down and the next ray across."""
    squared = np.zeros(rays.shape[1:], np.float32)
    for axis, padding in ((0, ((0, 1), (0, 0))), (1, ((0, 0), (0, 1)))):
        if squared.shape[axis] > 1:
            steps = (np.diff(rays, axis=axis + 1) ** 2).sum(axis=0)
            np.maximum(squared, np.pad(steps, padding, mode="edge"), out=squared)
    return np.sqrt(squared)


def _surface_colours(
    town: Town, quads: Quads, hits: Hits, origin: Floats, rays: Floats, light: Light
) -> Floats:
    """Textured and lit colours. Shading is diffuse, so a point looks the same from anywhere."""
    normals = quads.normals_enu()
    normals[((origin - quads.corner_enu) * normals).sum(axis=1) < 0] *= -1
    normal = np.stack([axis.take(hits.quad) for axis in normals.T])
    range_m = np.minimum(hits.range_m, np.float32(_MAX_RANGE_M))

    sizes_px = town.atlas.boxes_px[quads.texture, 2:]
    sizes_m = np.linalg.norm(np.stack([quads.right_enu, quads.up_enu], axis=1), axis=2)
    px_per_m = np.sqrt((sizes_px / sizes_m).prod(axis=1)).take(hits.quad)
    # At a slant a pixel covers an ellipse; filter by the geometric mean of its axes.
    slant = np.sqrt(np.maximum(np.abs((normal * rays).sum(axis=0)), 0.005))
    footprint_px = range_m * _pixel_angles_rad(rays) * px_per_m / slant
    albedo = town.atlas.sample(quads.texture.take(hits.quad), hits.u, hits.v, footprint_px)

    # Crossed cards stand in for round things, so their own normals say nothing about the light.
    rounded = np.isin(quads.category, [Category.NATURE, Category.PERSON, Category.OBJECT])
    facing = np.where(rounded, 0.7, np.maximum((normals * light.sun_enu).sum(axis=1), 0) ** 0.7)
    openness = np.where(rounded, 1.0, 0.97 + 0.1 * normals[:, 2] + 0.04 * normals[:, 0])
    direct = facing.astype(np.float32).take(hits.quad)
    ambient = openness.astype(np.float32).take(hits.quad)
    if any(light.sun):
        bias_m = np.where(rounded, 0, _SHADOW_BIAS_M).astype(np.float32).take(hits.quad)
        x_m, y_m, z_m = origin[:, None, None] + rays * range_m + normal * bias_m
        lift_m = np.where(rounded, 1, 0).astype(np.float32).take(hits.quad)
        direct *= shadow_map(town, light.sun_enu).sunlit(x_m, y_m, z_m + lift_m)
    gains = [ambient * sky + direct * sun for sky, sun in zip(light.ambient, light.sun, strict=True)]
    return np.asarray(albedo * cv2.merge(gains), np.float32)
