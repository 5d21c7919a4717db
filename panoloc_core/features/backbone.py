"""From a strip's pixels to its tokens."""

from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.features.warp import Strip
from panoloc_core.geometry import grid
from panoloc_core.runtime.onnx import OnnxModel

TILE_COLUMNS = 18
TILE_STRIDE = 12


class Backbone:
    def __init__(self, onnx_path: Path, threads: int) -> None:
        self._model = OnnxModel(onnx_path, threads)

    def view_tokens(self, strip: Strip) -> Array:
        """(ROWS, columns, width) tokens of length one, or zero where the strip saw nothing."""
        rows, columns = strip.seen.shape
        patches = strip.pixels.reshape(rows, grid.PATCH_PX, columns, -1).swapaxes(1, 2)[strip.seen]
        slots = grid.position_slots(columns)[strip.seen]
        found = self._model(patches=patches.reshape(len(patches), -1), slots=slots)
        tokens = np.zeros((rows, columns, found.shape[1]), np.float32)
        tokens[strip.seen] = found
        return tokens

    def panorama_tokens(self, band: Strip) -> Array:
        """The cylinder of tokens, blended from overlapping tiles.

        A transformer sees a whole band differently from a frame, so the tiles are about a frame wide.
        """
        fade = np.hanning(TILE_COLUMNS + 2)[1:-1, None].astype(np.float32)
        parts = []
        for first in range(0, grid.COLUMNS, TILE_STRIDE):
            if (tile := band.columns(first, TILE_COLUMNS)).seen.any():
                faded = self.view_tokens(tile) * fade
                padded = np.pad(faded, ((0, 0), (0, grid.COLUMNS - TILE_COLUMNS), (0, 0)))
                parts.append(np.roll(padded, first, axis=1))
        return unit(np.sum(parts, axis=0))
