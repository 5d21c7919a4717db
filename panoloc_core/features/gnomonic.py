"""Perspective views of a strip: the thesis's alternative to sliding windows."""

import math
from functools import lru_cache

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.warp import Strip
from panoloc_core.geometry import grid
from panoloc_core.geometry.sphere import angles_deg

COLUMNS = 23  # at 90° wide, the view's centre then has the band's resolution
SIZE = (COLUMNS * grid.PATCH_PX, grid.ROWS * grid.PATCH_PX)
_TOP_DEG = 35.0


def gnomonic(strip: Strip, column: float | None = None) -> Strip:
    """The level view round one of the strip's columns, by default its middle."""
    columns = strip.seen.shape[1]
    x, y = _offsets_px()
    x = x + np.float32((columns / 2 if column is None else column) * grid.PATCH_PX)
    whole = columns == grid.COLUMNS
    border = cv2.BORDER_WRAP if whole else cv2.BORDER_REPLICATE
    pixels = cv2.remap(
        strip.pixels, *cv2.convertMaps(x, y, cv2.CV_16SC2), cv2.INTER_LINEAR, borderMode=border
    )
    middles = np.s_[grid.PATCH_PX // 2 :: grid.PATCH_PX, grid.PATCH_PX // 2 :: grid.PATCH_PX]
    across, down = ((along[middles] // grid.PATCH_PX).astype(int) for along in (x, y))
    seen = strip.seen[down, across % columns] & (whole | (across >= 0) & (across < columns))
    # A crop may leave a view nothing. It then gets what the warp filled in, which matches no frame.
    return Strip(pixels, seen if seen.sum() >= 2 else np.ones_like(seen))


@lru_cache
def _offsets_px() -> tuple[Array, Array]:
    focal_px = SIZE[0] / 2
    x, y = np.meshgrid(*((np.arange(length) + 0.5) / focal_px for length in SIZE))
    azimuth_deg, elevation_deg = angles_deg(
        np.stack([x - 1, y - math.tan(math.radians(_TOP_DEG)), np.ones_like(x)], axis=-1)
    )
    x, y = (np.stack([azimuth_deg, grid.TOP_DEG - elevation_deg]) * grid.PX_PER_DEG - 0.5).astype(np.float32)
    return x, y
