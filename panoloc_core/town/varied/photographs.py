"""Pictures of a varied street, as any camera might take them on any day."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.rotations import enu_from_camera
from panoloc_core.geometry.sphere import Extent
from panoloc_core.labels import Category
from panoloc_core.town.canvas import hsv
from panoloc_core.town.light import Light
from panoloc_core.town.render import View, render_quads
from panoloc_core.town.surfaces import Quads
from panoloc_core.town.varied.crowd import Crowd, draw_crowd
from panoloc_core.town.varied.paints import mottle
from panoloc_core.town.varied.street import Street

SIZE = (448, 336)  # twice what the backbone sees, which smooths the edges
_SHOTS_PER_LIGHT = 4  # baking a light's shadows takes as long as a picture
_TWIG_GAP_PX = 7


def photograph(seed: int, count: int) -> Iterator[View]:
    """Views of one street, each from another spot and with other traffic."""
    street, rng = Street.generate(seed), np.random.default_rng((seed, 1))
    crowd, quads = Crowd.design(rng), Quads.stack(street.town.quads)
    for number in range(count):
        if number % _SHOTS_PER_LIGHT == 0:
            light = _any_light(rng)
        across_m = rng.uniform(-1, 1) * (street.half_width_m - 1.5)
        origin = np.array([rng.uniform(-55, 55), across_m, rng.uniform(1.1, 2.5)], np.float32)
        rays = _any_rays(rng, pitch_deg := _any_pitch_deg(rng))
        view = render_quads(street.town, quads, origin, rays, light)
        _soil(rng, view, origin + rays * np.minimum(view.depth_m, 500)[..., None])
        if pitch_deg == -90 and rng.random() < 0.6:
            _smear(rng, view, rays)
        draw_crowd(view, crowd.arrange(rng, street, origin), street, origin, rays, light)
        yield View(_expose(rng, view, light), _with_whole_crowns(view.mask), view.depth_m)


def _any_light(rng: np.random.Generator) -> Light:
    sun_deg = rng.uniform(0, 360), rng.uniform(14, 65)
    if rng.random() < 0.5:
        zenith, horizon, cloud = (
            hsv(0.6, rng.uniform(0, 0.2), rng.uniform(low, 1)) for low in (0.55, 0.75, 0.5)
        )
        return Light(
            *sun_deg, (0, 0, 0), (0.88, 0.9, 0.93), zenith, horizon, cloud, cloud_cover=rng.uniform(0.4, 0.9)
        )
    sun, shade = rng.uniform(0.4, 0.9), rng.uniform(0.35, 0.75)
    zenith = hsv(rng.uniform(0.57, 0.62), rng.uniform(0.25, 0.75), rng.uniform(0.65, 0.95))
    horizon = hsv(0.58 if rng.random() < 0.85 else 0.08, rng.uniform(0.03, 0.3), 0.94)
    gains = (sun, 0.92 * sun, rng.uniform(0.6, 0.9) * sun), (0.92 * shade, shade, 1.12 * shade)
    return Light(*sun_deg, *gains, zenith, horizon, (245, 245, 247), rng.uniform(0, 0.6))


def _any_pitch_deg(rng: np.random.Generator) -> float:
    """Mostly level. Some look straight down or up, as two faces of a cubemap do."""
    pitches_deg = rng.normal(3, 4), -90, 90, rng.uniform(-90, 90)
    return float(rng.choice(pitches_deg, p=[0.81, 0.11, 0.05, 0.03]))


def _any_rays(rng: np.random.Generator, pitch_deg: float) -> Array:
    """(H, W, 3) in ENU: mostly along the street, through a pinhole or as a part of a panorama."""
    is_face = abs(pitch_deg) == 90
    heading_deg = rng.choice([90, 270]) + rng.normal(0, 12) if rng.random() < 0.65 else rng.uniform(0, 360)
    if rng.random() < 0.25 and not is_face:
        rays = Extent(-48, 44, 96, 72).rays(*SIZE)
    else:
        width = round(SIZE[0] * rng.uniform(0.9, 1.4))  # pictures are often squeezed to a network's shape
        hfov_deg = rng.uniform(95, 125) if is_face else rng.uniform(45, 105)
        rays = Camera.from_hfov(hfov_deg).resized(width, SIZE[1]).pinhole_rays()
        rays = cv2.resize(rays.astype(np.float32), SIZE)
    rays = rays @ enu_from_camera(heading_deg, pitch_deg, rng.normal(0, 1.5)).T
    return np.asarray(rays / np.linalg.norm(rays, axis=-1, keepdims=True), np.float32)


def _smear(rng: np.random.Generator, view: View, rays: Array) -> None:
    """Blur the road right below, where a panorama's maker paints out the vehicle."""
    smeared = cv2.GaussianBlur(view.rgb, (0, 0), rng.uniform(1, 6), sigmaY=rng.uniform(1, 20))
    below = (5 * (-rays[..., 2] - rng.uniform(0.3, 0.8))).clip(0, 1) * (view.mask == Category.FLAT)
    view.rgb[:] = view.rgb + below[..., None] * (smeared.astype(np.float32) - view.rgb)


def _soil(rng: np.random.Generator, view: View, points_enu: Array) -> None:
    """Grain finer than the textures hold, and tyre marks along the road."""
    x_m, y_m, z_m = np.moveaxis(points_enu, -1, 0)
    grain = rng.uniform(0.02, 0.12) * mottle(25 * (x_m + 0.3 * z_m), 25 * (y_m + z_m))
    marks = rng.uniform(0, 0.12) * mottle(0.6 * x_m, 9 * y_m) * (view.mask == Category.FLAT)
    gain = np.exp((grain + marks) * (view.mask != Category.SKY))
    view.rgb[:] = (view.rgb * gain[..., None]).clip(0, 255)


def _expose(rng: np.random.Generator, view: View, light: Light) -> Array:
    """Haze, a sky that burns out or a street that sinks into black, glare, and a camera's processing."""
    image: Array = view.rgb.astype(np.float32) / 255
    sky = (view.mask == Category.SKY)[..., None]
    haze = 1 - np.exp(-np.minimum(view.depth_m, 200) * rng.exponential(1 / 900))[..., None]
    image += haze * (np.array(light.horizon, np.float32) / 255 - image)
    if rng.random() < 0.25:  # dusk
        sky_gain, street_gain = rng.uniform(0.5, 1.1), rng.uniform(0.18, 0.55)
    else:
        sky_gain, street_gain = rng.choice([1, rng.uniform(1, 2)]), rng.uniform(0.75, 1.4)
    image *= np.where(sky, np.float32(sky_gain), np.float32(street_gain))
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.1))
    image += rng.uniform(0, 0.3) * cv2.GaussianBlur(np.maximum(image - 0.8, 0), (0, 0), rng.uniform(2, 8))
    image = image.clip(0, 1) ** rng.uniform(0.8, 1.3) * np.exp(rng.normal(0, 0.04, 3)).astype(np.float32)
    image += rng.uniform(0, 1) * (image - cv2.GaussianBlur(image, (0, 0), 2))
    return np.asarray((255 * image).clip(0, 255), np.uint8)


def _with_whole_crowns(mask: Array) -> Array:
    """People label a tree by its outline, with the bits of sky and wall that show between its twigs."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_TWIG_GAP_PX, _TWIG_GAP_PX))
    crowns = cv2.morphologyEx((mask == Category.NATURE).astype(np.uint8), cv2.MORPH_CLOSE, disc)
    behind = (mask == Category.SKY) | (mask == Category.CONSTRUCTION)
    return np.where(behind & (crowns > 0), np.uint8(Category.NATURE), mask)
