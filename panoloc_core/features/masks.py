"""A strip's mask: a category for each pixel, grid.MASK_PX to a token."""

from abc import ABC, abstractmethod

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.warp import Strip, shrink
from panoloc_core.geometry import grid
from panoloc_core.labels import UNKNOWN
from panoloc_core.runtime.model import Model

_MARGIN = 2  # columns from across the seam


class Segmenter(ABC):
    def __init__(self, model: Model) -> None:
        self._model = model

    @abstractmethod
    def inputs(self, strip: Strip, tokens: Array) -> dict[str, Array]: ...

    def logits(self, strip: Strip, tokens: Array) -> Array:
        return self._model(**self.inputs(strip, tokens))

    def of_frame(self, strip: Strip, tokens: Array) -> Array:
        return mask_of(self.logits(strip, tokens), strip.seen)

    def of_panorama(self, band: Strip, cylinder: Array) -> Array:
        wide = np.pad(cylinder, ((0, 0), (_MARGIN, _MARGIN), (0, 0)), "wrap")
        mask = self.of_frame(band.columns(-_MARGIN, wide.shape[1]), wide)
        return mask[:, _MARGIN * grid.MASK_PX : -_MARGIN * grid.MASK_PX]


class HeadSegmenter(Segmenter):
    def inputs(self, strip: Strip, tokens: Array) -> dict[str, Array]:
        return {"tokens": np.ascontiguousarray(tokens), "pixels": np.ascontiguousarray(strip.pixels)}


class UnetSegmenter(Segmenter):
    """Strips are brought to the scale of the panoramas that it was trained on."""

    def __init__(self, model: Model, panorama_height: int) -> None:
        super().__init__(model)
        self._px_per_deg = panorama_height / 180

    def inputs(self, strip: Strip, tokens: Array) -> dict[str, Array]:
        token_px = self._px_per_deg * strip.grid.token_deg
        strides = np.rint(np.multiply(strip.seen.shape[::-1], token_px / grid.UNET_STRIDE_PX)).clip(2)
        width, height = (strides * grid.UNET_STRIDE_PX).astype(int).tolist()
        return {"pixels": shrink(strip.pixels if strip.finer is None else strip.finer, (width, height))}


def strongest(scores: Array, size: tuple[int, int]) -> Array:
    """The best class at each pixel of an image of this width and height."""
    if scores.shape[1::-1] != size:
        scores = cv2.resize(np.ascontiguousarray(scores), size, interpolation=cv2.INTER_LINEAR)
    return np.asarray(scores.argmax(axis=-1), np.uint8)


def mask_of(logits: Array, seen: Array) -> Array:
    seen = enlarged(seen)
    return np.where(seen, strongest(logits, (seen.shape[1], seen.shape[0])), np.uint8(UNKNOWN))


def band_of(sphere_logits: Array) -> Array:
    """The band's part of a whole panorama's logits, at the size of its mask."""
    per_deg = grid.MASK_PX / grid.TOKEN_DEG
    top = round((90 - grid.TOP_DEG) * per_deg)
    logits = cv2.resize(np.ascontiguousarray(sphere_logits), (round(360 * per_deg), round(180 * per_deg)))
    return logits[top : top + grid.ROWS * grid.MASK_PX]


def enlarged(of_tokens: Array) -> Array:
    return of_tokens.repeat(grid.MASK_PX, axis=0).repeat(grid.MASK_PX, axis=1)


def resized_labels(labels: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
