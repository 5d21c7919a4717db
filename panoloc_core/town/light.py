"""Lighting presets and their skies."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from panoloc_core.town.canvas import Colour, smooth_noise
from panoloc_core.town.surfaces import Floats, Vec3

_SKY_PX = 512


@dataclass(frozen=True)
class Light:
    """`sun` and `ambient` are RGB gains on surfaces; the sky's colours run from 0 to 255."""

    sun_azimuth_deg: float
    """Clockwise from north."""
    sun_elevation_deg: float
    sun: Vec3
    ambient: Vec3
    zenith: Colour
    horizon: Colour
    cloud: Colour
    cloud_cover: float

    def __post_init__(self) -> None:
        if not 10 <= self.sun_elevation_deg <= 90:
            raise ValueError(f"sun_elevation_deg must be between 10 and 90, got {self.sun_elevation_deg}")

    @property
    def sun_enu(self) -> Vec3:
        """The unit vector towards the sun."""
        azimuth, elevation = np.radians([self.sun_azimuth_deg, self.sun_elevation_deg])
        flat = float(np.cos(elevation))
        return (flat * float(np.sin(azimuth)), flat * float(np.cos(azimuth)), float(np.sin(elevation)))


NOON = Light(
    152, 56, (0.52, 0.46, 0.34), (0.72, 0.75, 0.83), (66, 124, 208), (186, 212, 238), (252, 252, 252), 0.4
)
OVERCAST = Light(
    210, 45, (0, 0, 0), (0.85, 0.87, 0.9), (158, 166, 178), (208, 212, 217), (218, 220, 224), 0.75
)
DUSK = Light(
    256, 16, (0.72, 0.42, 0.14), (0.54, 0.5, 0.6), (58, 72, 134), (250, 176, 122), (240, 164, 150), 0.42
)


def sky_colours(light: Light, rays_enu: Floats) -> Floats:
    """(H, W, 3) colours of the sky along (3, H, W) rays."""
    scale = (_SKY_PX - 1) / 2 / (1 + np.abs(rays_enu[2]))
    map_x, map_y = (np.asarray(axis * scale + (_SKY_PX - 1) / 2, np.float32) for axis in rays_enu[:2])
    colours = cv2.remap(_dome(light), map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(colours, np.float32)


@lru_cache(maxsize=8)
def _dome(light: Light) -> Floats:
    """The upper hemisphere in stereographic projection. Each light has clouds of its own."""
    a, b = np.meshgrid(*[np.linspace(-1, 1, _SKY_PX, dtype=np.float32)] * 2)
    scale = 2 / (1 + a * a + b * b)
    x, y, z = a * scale, b * scale, np.maximum(scale - 1, 0)
    rng = np.random.default_rng(int(light.sun_azimuth_deg % 360))
    noise = np.sum([smooth_noise(rng, x.shape, 48 / 2**octave) * 0.55**octave for octave in range(5)], axis=0)
    map_x, map_y = (np.asarray((axis / (z + 0.3) / 7 + 0.5) * _SKY_PX, np.float32) for axis in (x, y))
    density = cv2.remap(noise, map_x, map_y, cv2.INTER_LINEAR) + 2 * light.cloud_cover - 1
    cover = (np.clip(density * 1.5, 0, 1) * np.minimum(z * 6, 1))[..., None]
    cloud = np.array(light.cloud, np.float32) * (1 - 0.16 * np.clip(density - 0.5, 0, 1))[..., None]
    low = ((1 - z) ** 2.2)[..., None]
    clear = np.array(light.zenith, np.float32) * (1 - low) + np.array(light.horizon, np.float32) * low
    sun_x, sun_y, sun_z = light.sun_enu
    from_sun = np.maximum(1 - x * sun_x - y * sun_y - z * sun_z, 0)
    glow = (110 * np.exp(-18 * from_sun) + 600 * np.exp(-900 * from_sun))[..., None] * np.array(
        light.sun, np.float32
    )
    return np.asarray(clear * (1 - cover) + cloud * cover + glow, np.float32)
