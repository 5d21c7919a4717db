"""The angular grids that panoramas and frames share: a band round the horizon, cut into tokens.

The plain constants describe the wide grid, which every map has. These numbers are part of the map format.
"""

from dataclasses import dataclass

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
BACKBONE_WIDTH = 384  # of a token, as DINOv2-S gives it


@dataclass(frozen=True)
class Grid:
    """ROWS of square tokens that go once round the horizon."""

    name: str
    token_deg: float
    top_deg: float  # elevation of the first row's upper edge
    tile_columns: int  # a panorama meets the backbone in tiles this wide, like the frames that it serves

    @property
    def columns(self) -> int:
        return round(360 / self.token_deg)

    def band(self, columns: int | None = None) -> Extent:
        """A strip of the band, centred on azimuth 0. By default all of it."""
        width_deg = (columns or self.columns) * self.token_deg
        return Extent(-width_deg / 2, self.top_deg, width_deg, ROWS * self.token_deg)

    def band_rays(self, columns: int | None = None, token_px: int = PATCH_PX) -> Array:
        """(ROWS * token_px, columns * token_px, 3): the direction of each pixel of such a strip."""
        width_px = (columns or self.columns) * token_px
        return self.band(columns).rays(width_px, ROWS * token_px).astype(np.float32)

    def cells(self, angles_deg: Array, left_deg: float) -> Array:
        """(N, 2) azimuths and elevations as columns and rows of a strip that begins at `left_deg`."""
        return (
            np.column_stack([angles_deg[:, 0] - left_deg, self.top_deg - angles_deg[:, 1]]) / self.token_deg
        )

    def window_centres(self, count: int = WINDOWS) -> Array:
        """The middle column of each of a panorama's windows, or of its gnomonic views."""
        return np.arange(count) * (self.columns // count) + WINDOW_COLUMNS // 2

    def window_azimuths_deg(self, count: int = WINDOWS) -> Array:
        return self.window_centres(count) * self.token_deg - 180


WIDE = Grid("wide", TOKEN_DEG, TOP_DEG, tile_columns=18)
# On the wide grid a 60° lens has about 90 tokens, too few to know a street years later. Here it has 160.
NARROW = Grid("narrow", token_deg=3.75, top_deg=26.25, tile_columns=16)
GRIDS = {grid.name: grid for grid in (WIDE, NARROW)}


def seen_tokens(seen_pixels: Array) -> Array:
    """A token counts as seen when at least half of its pixels are."""
    token_px = len(seen_pixels) // ROWS
    return np.asarray(seen_pixels.reshape(ROWS, token_px, -1, token_px).mean(axis=(1, 3)) >= 0.5)


def position_slots(columns: int) -> Array:
    """(ROWS, columns) indices into the backbone's position table, which lists views by their width."""
    first = ROWS * columns * (columns - 1) // 2
    return (first + np.arange(ROWS * columns, dtype=np.int64)).reshape(ROWS, columns)
