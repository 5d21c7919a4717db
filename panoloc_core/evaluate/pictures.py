"""A frame beside the part of the map that it was matched to."""

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.masks import resized_labels
from panoloc_core.features.warp import shrink
from panoloc_core.fix import Fix
from panoloc_core.geometry import grid
from panoloc_core.labels import DEPTH_COLOURS, MASK_COLOURS
from panoloc_core.maps.map import Map

_WINDOW_DEG = 120


def fit_height(rgb: Array, height: int) -> Array:
    width = max(1, round(rgb.shape[1] * height / rgb.shape[0]))
    return shrink(rgb, (width, height)) if height < len(rgb) else cv2.resize(rgb, (width, height))


def window(map_: Map, panorama: int, azimuth_deg: float, height: int) -> Array:
    """The panorama's band round an azimuth, across the seam if need be."""
    return fit_height(_round(map_.thumbnail(panorama), azimuth_deg), height)


def _round(band: Array, azimuth_deg: float) -> Array:
    per_deg = band.shape[1] / (grid.COLUMNS * grid.TOKEN_DEG)
    first = round((azimuth_deg + 180 - _WINDOW_DEG / 2) * per_deg)
    return np.asarray(band.take(first + np.arange(round(_WINDOW_DEG * per_deg)), axis=1, mode="wrap"))


def window_labels(map_: Map, panorama: int, azimuth_deg: float) -> list[Array]:
    return [_round(labels, azimuth_deg) for labels in map_.database.labels(panorama)]


def over_labels(rgb: Array, mask: Array, bins: Array) -> Array:
    """A picture, and under it its mask and its depth, side by side."""
    half = rgb.shape[1] // 2
    size = half, max(round(half * len(mask) / mask.shape[1]), 1)
    below = np.hstack([MASK_COLOURS[resized_labels(mask, size)], DEPTH_COLOURS[resized_labels(bins, size)]])
    return np.vstack([rgb[:, : 2 * half], below])


def beside_match(map_: Map, rgb: Array, fix: Fix) -> Array:
    """The frame and its match, under a green caption for a fix and a red one for none."""
    pair = np.hstack([rgb, window(map_, fix.ranked[0], fix.azimuth_deg, len(rgb))])
    caption = np.full(
        (24, pair.shape[1], 3), (0, 110, 60) if fix.status == "fix" else (170, 20, 40), np.uint8
    )
    text = f"{fix.status}  confidence {fix.confidence:.2f}  sigma {fix.sigma_m:.1f} m  {fix.panorama}"
    cv2.putText(caption, text, (6, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    return np.vstack([caption, pair])
