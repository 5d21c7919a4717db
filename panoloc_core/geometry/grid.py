"""The angular grid that panoramas and frames share: a band round the horizon, cut into 5° tokens.

These numbers are part of the map format.
"""

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.sphere import Extent

TOKEN_DEG = 5.0
PATCH_PX = 14
FINE_PX = 21  # of a token, for keypoints
MASK_PX = 7  # of a token, in masks and depth images
PX_PER_DEG = PATCH_PX / TOKEN_DEG
ROWS = 12
COLUMNS = 72
TOP_DEG = 40.0
MAX_VIEW_COLUMNS = 24  # of a wider lens, the middle 120° is used
WINDOW_COLUMNS = 16
WINDOW_STRIDE = 3
WINDOWS = COLUMNS // WINDOW_STRIDE
ENCODED_SIZE = (80, 64)  # of a window, as the SimCLR encoders take it
STORED_PX = 2  # of a token, in the masks and depth bins that a map keeps
OBSERVED_PX = 64  # a side of the images that place models take
UNET_STRIDE_PX = 16


def band(columns: int = COLUMNS) -> Extent:
    """A strip of the band, centred on azimuth 0."""
    return Extent(-columns * TOKEN_DEG / 2, TOP_DEG, columns * TOKEN_DEG, ROWS * TOKEN_DEG)


def band_rays(columns: int = COLUMNS, token_px: int = PATCH_PX) -> Array:
    return band(columns).rays(columns * token_px, ROWS * token_px).astype(np.float32)


def seen_tokens(seen_pixels: Array) -> Array:
    """A token counts as seen when at least half of its pixels are."""
    return np.asarray(seen_pixels.reshape(ROWS, PATCH_PX, -1, PATCH_PX).mean(axis=(1, 3)) >= 0.5)


def position_slots(columns: int) -> Array:
    """(ROWS, columns) indices into the backbone's position table, which lists views by their width."""
    first = ROWS * columns * (columns - 1) // 2
    return (first + np.arange(ROWS * columns, dtype=np.int64)).reshape(ROWS, columns)


def window_centres(count: int = WINDOWS) -> Array:
    """The middle column of each of a panorama's windows, or of its gnomonic views."""
    return np.arange(count) * (COLUMNS // count) + WINDOW_COLUMNS // 2
