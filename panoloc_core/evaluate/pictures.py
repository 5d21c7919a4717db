"""A frame beside the part of the map that it was matched to."""

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.warp import shrink
from panoloc_core.geometry import grid
from panoloc_core.localize.fix import Fix
from panoloc_core.maps.map import Map

_WINDOW_DEG = 120


def fit_height(rgb: Array, height: int) -> Array:
    width = max(1, round(rgb.shape[1] * height / rgb.shape[0]))
    return shrink(rgb, (width, height)) if height < len(rgb) else cv2.resize(rgb, (width, height))


def window(map_: Map, panorama: int, azimuth_deg: float, height: int) -> Array:
    """The panorama's band round an azimuth, across the seam if need be."""
    band = map_.thumbnail(panorama)
    per_deg = band.shape[1] / (grid.COLUMNS * grid.TOKEN_DEG)
    first = round((azimuth_deg + 180 - _WINDOW_DEG / 2) * per_deg)
    return fit_height(band.take(first + np.arange(round(_WINDOW_DEG * per_deg)), axis=1, mode="wrap"), height)


def beside_match(map_: Map, rgb: Array, fix: Fix) -> Array:
    """The frame and its match, under a green caption for a fix and a red one for none."""
    pair = np.hstack([rgb, window(map_, fix.ranked[0], fix.azimuth_deg, len(rgb))])
    caption = np.full(
        (24, pair.shape[1], 3), (0, 110, 60) if fix.status == "fix" else (170, 20, 40), np.uint8
    )
    text = f"{fix.status}  confidence {fix.confidence:.2f}  sigma {fix.sigma_m:.1f} m  {fix.panorama}"
    cv2.putText(caption, text, (6, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    return np.vstack([caption, pair])
