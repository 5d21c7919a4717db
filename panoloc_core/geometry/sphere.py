"""Directions on the sphere. Azimuth grows to the right of the centre column, elevation upward."""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array


def rays(azimuth_deg: Array, elevation_deg: Array) -> Array:
    """Unit vectors in an optical frame; the arguments broadcast."""
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    flat = np.cos(elevation)
    return np.stack([flat * np.sin(azimuth), -np.sin(elevation), flat * np.cos(azimuth)], axis=-1)


def angles_deg(directions: Array) -> tuple[Array, Array]:
    """Azimuth and elevation: the inverse of `rays`."""
    x, y, z = np.moveaxis(directions, -1, 0)
    return np.degrees(np.arctan2(x, z)), np.degrees(np.arctan2(-y, np.hypot(x, z)))


@dataclass(frozen=True)
class Extent:
    """The part of the sphere that an equirectangular image covers. The default is all of it."""

    left_deg: float = -180.0
    top_deg: float = 90.0
    width_deg: float = 360.0
    height_deg: float = 180.0

    def rays(self, width: int, height: int) -> Array:
        """(height, width, 3): the direction of each pixel's centre."""
        azimuth = self.left_deg + (np.arange(width) + 0.5) * self.width_deg / width
        elevation = self.top_deg - (np.arange(height) + 0.5) * self.height_deg / height
        return rays(azimuth[None], elevation[:, None])

    def project(self, directions: Array, width: int, height: int) -> tuple[Array, Array]:
        """The pixel (x, y) of each direction, and whether the image has it."""
        azimuth, elevation = angles_deg(directions)
        across = (azimuth - self.left_deg) % 360 / self.width_deg
        down = (self.top_deg - elevation) / self.height_deg
        pixels = np.stack([across * width - 0.5, down * height - 0.5], axis=-1)
        return pixels, (across <= 1) & (down >= 0) & (down <= 1)
