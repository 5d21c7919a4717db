"""From a strip's pixels to a feature map: (rows, columns, channels), zero where the strip saw nothing."""

from abc import ABC, abstractmethod

import cv2
import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.config import NetworkKind
from panoloc_core.features.warp import Strip
from panoloc_core.geometry import grid
from panoloc_core.nets.imagenet import MEAN, STD
from panoloc_core.runtime.model import Model

TILE_STRIDE = 12
CELL_PX = 32  # the largest stride of a CNN
_SEAM_PX = 40  # with this much on each side, the band is a whole number of cells


class Trunk(ABC):
    def __init__(self, model: Model) -> None:
        self._model = model

    @abstractmethod
    def inputs(self, strip: Strip) -> dict[str, Array]:
        """What the model is given for a view."""

    @abstractmethod
    def view(self, strip: Strip) -> Array: ...

    def cylinder(self, band: Strip) -> Array:
        """The feature map of a whole band, whose columns go once round."""
        raise NotImplementedError


class TokenTrunk(Trunk):
    """DINOv2. Its tokens have length one, and lie on the grid."""

    def inputs(self, strip: Strip) -> dict[str, Array]:
        rows, columns = strip.seen.shape
        patches = strip.pixels.reshape(rows, grid.PATCH_PX, columns, -1).swapaxes(1, 2)[strip.seen]
        slots = grid.position_slots(columns)[strip.seen]
        return {"patches": patches.reshape(len(patches), -1), "slots": slots}

    def view(self, strip: Strip) -> Array:
        tokens = np.zeros((*strip.seen.shape, (found := self._model(**self.inputs(strip))).shape[1]), "f4")
        tokens[strip.seen] = found
        return tokens

    def cylinder(self, band: Strip) -> Array:
        """A transformer sees a whole band differently from a frame, so this blends frame-wide tiles."""
        columns, tile_columns = band.grid.columns, band.grid.tile_columns
        fade = np.hanning(tile_columns + 2)[1:-1, None].astype(np.float32)
        parts = []
        for first in range(0, columns, TILE_STRIDE):
            if (tile := band.columns(first, tile_columns)).seen.any():
                faded = self.view(tile) * fade
                padded = np.pad(faded, ((0, 0), (0, columns - tile_columns), (0, 0)))
                parts.append(np.roll(padded, first, axis=1))
        return unit(np.sum(parts, axis=0))


class ConvTrunk(Trunk):
    def inputs(self, strip: Strip) -> dict[str, Array]:
        return {"pixels": np.ascontiguousarray(_seen_part(strip).pixels)}

    def view(self, strip: Strip) -> Array:
        return self._masked(self._model(**self.inputs(strip)), _seen_part(strip).seen)

    def cylinder(self, band: Strip) -> Array:
        """One pass, with the seam's other side added at both ends and then cut off the result."""
        band = _seen_part(band, whole_width=True)
        pixels = np.pad(band.pixels, ((0, 0), (_SEAM_PX, _SEAM_PX), (0, 0)), "wrap")
        features = self._model(pixels=pixels)
        margin = features.shape[1] * CELL_PX // pixels.shape[1]
        return self._masked(features[:, margin:-margin], band.seen)

    @staticmethod
    def _masked(features: Array, seen: Array) -> Array:
        share = cv2.resize(seen.astype(np.float32), features.shape[1::-1], interpolation=cv2.INTER_AREA)
        return np.asarray(features * (share >= min(0.5, share.max()))[..., None])


class ImageTrunk(Trunk):
    """Someone else's model, from a normalized (1, 3, height, width) image to one descriptor."""

    def __init__(self, model: Model, size: tuple[int, int]) -> None:
        super().__init__(model)
        self._size = size

    def inputs(self, strip: Strip) -> dict[str, Array]:
        image = (cv2.resize(_seen_part(strip).pixels, self._size, interpolation=cv2.INTER_AREA) - MEAN) / STD
        return {"image": np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32)}

    def view(self, strip: Strip) -> Array:
        return self._model(**self.inputs(strip)).reshape(1, 1, -1)


def make_trunk(kind: NetworkKind, model: Model, image_size: tuple[int, int] | None = None) -> Trunk:
    if image_size:
        return ImageTrunk(model, image_size)
    return ConvTrunk(model) if kind == "cnn" else TokenTrunk(model)


def _seen_part(strip: Strip, whole_width: bool = False) -> Strip:
    """The rectangle round what was seen, grown to hold at least one of a CNN's cells."""
    least, spans = -(-CELL_PX // grid.PATCH_PX), []
    for seen in (strip.seen.any(axis=1), strip.seen.any(axis=0) | whole_width):
        first, last = np.flatnonzero(seen)[[0, -1]]
        first = max(min(first, seen.size - least), 0)
        spans.append((first, max(last + 1, first + least)))
    (top, bottom), (left, right) = np.multiply(spans, grid.PATCH_PX)
    return Strip(strip.pixels[top:bottom, left:right], strip.seen[slice(*spans[0]), slice(*spans[1])])
