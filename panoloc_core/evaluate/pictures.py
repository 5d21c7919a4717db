"""A frame beside the part of the map that it was matched to."""

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry import grid
from panoloc_core.maps.map import Map

_WINDOW_DEG = 120


def fit_height(rgb: Array, height: int) -> Array:
    width = max(1, round(rgb.shape[1] * height / rgb.shape[0]))
    return cv2.resize(
        rgb, (width, height), interpolation=cv2.INTER_AREA if height < len(rgb) else cv2.INTER_CUBIC
    )


def window(map_: Map, panorama: int, azimuth_deg: float, height: int) -> Array:
    """The panorama's band round an azimuth, across the seam if need be."""
    band = map_.thumbnail(panorama)
    per_deg = band.shape[1] / (grid.COLUMNS * grid.TOKEN_DEG)
    first = round((azimuth_deg + 180 - _WINDOW_DEG / 2) * per_deg)
    return fit_height(band.take(first + np.arange(round(_WINDOW_DEG * per_deg)), axis=1, mode="wrap"), height)
