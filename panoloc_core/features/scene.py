"""What a view shows besides its looks: its mask, its depth, and their SimCLR embeddings."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.masks import enlarged, resized_labels
from panoloc_core.geometry import grid
from panoloc_core.labels import PASSING, UNKNOWN, Category, depth_bins
from panoloc_core.maps.schema import MODALITIES
from panoloc_core.runtime.model import Model

DEPTH_RANGE_M = (1.0, 150.0)
_SMOOTHING = 0.8  # tokens
_WINDOW_PX = grid.WINDOW_COLUMNS * grid.MASK_PX
_LASTING = np.arange(256, dtype=np.uint8)
_LASTING[PASSING] = UNKNOWN


@dataclass(frozen=True)
class DepthHead:
    weight: Array
    bias: Array

    def logs(self, tokens: Array) -> Array:
        return np.asarray((tokens @ self.weight + self.bias).clip(*np.log(DEPTH_RANGE_M).tolist()))

    def __call__(self, tokens: Array, mask: Array) -> Array:
        """Metres along each ray of the mask: infinite for the sky, and NaN where nothing was seen."""
        seen: Array = np.any(tokens, axis=-1)
        total, weight = (
            cv2.resize(cv2.GaussianBlur(one.astype(np.float32), (5, 5), _SMOOTHING), mask.shape[::-1])
            for one in (self.logs(tokens) * seen, seen)
        )
        depth_m = np.exp(total / weight.clip(1e-3))
        depth_m[mask == Category.SKY], depth_m[~enlarged(seen)] = np.inf, np.nan
        return np.asarray(depth_m)


@dataclass(frozen=True)
class Scene:
    mask: Array  # all UNKNOWN without a segmenter
    depth_m: Array
    embeddings: dict[str, Array]  # (windows, width) for each modality that the map has


class SceneReader:
    def __init__(self, models: Mapping[str, Model], depth: DepthHead) -> None:
        self._encoders, self._depth = {name: models[name] for name in MODALITIES if name in models}, depth

    def __call__(self, tokens: Array, mask: Array | None, token_grid: grid.Grid = grid.WIDE) -> Scene:
        """Of a frame, or of a panorama's cylinder. The scene lies on the wide grid, whichever they lie on."""
        if mask is None:
            mask = enlarged(np.full(tokens.shape[:2], UNKNOWN, np.uint8))
        depth_m = self._depth(tokens, mask)
        if token_grid != grid.WIDE:
            mask, depth_m = (
                _on_wide_grid(mask, token_grid, UNKNOWN),
                _on_wide_grid(depth_m, token_grid, np.nan),
            )
        labels = {"semantic": lasting(mask), "depth": depth_bins(depth_m)}
        embeddings = {
            name: np.concatenate([encode(**encoder_inputs(window)) for window in windows(labels[name])])
            for name, encode in self._encoders.items()
        }
        return Scene(mask, depth_m, embeddings)


def _on_wide_grid(image: Array, source: grid.Grid, unknown: float) -> Array:
    """A frame's mask or depth from a grid that lies within the wide one. Its middle stays its middle."""
    scale = source.token_deg / grid.TOKEN_DEG
    height, width = (round(length * scale) for length in image.shape)
    above = round((grid.TOP_DEG - source.top_deg) / grid.TOKEN_DEG * grid.MASK_PX)
    padding = (above, len(image) - height - above), (0, 0)
    return np.pad(resized_labels(image, (width, height)), padding, constant_values=unknown)


def lasting(mask: Array) -> Array:
    """Without the vehicles and people, which will have gone."""
    return np.asarray(_LASTING[mask])


def windows(labels: Array) -> list[Array]:
    """A whole band's sliding windows, or the one round a frame's middle."""
    if labels.shape[1] == grid.COLUMNS * grid.MASK_PX:
        firsts = np.arange(grid.WINDOWS) * grid.WINDOW_STRIDE * grid.MASK_PX
        return [labels.take(first + np.arange(_WINDOW_PX), axis=1, mode="wrap") for first in firsts]
    first = (labels.shape[1] + _WINDOW_PX) // 2
    wide = np.pad(labels, ((0, 0), (_WINDOW_PX, _WINDOW_PX)), constant_values=UNKNOWN)
    return [wide[:, first : first + _WINDOW_PX]]


def encoder_inputs(window: Array) -> dict[str, Array]:
    return {"labels": resized_labels(window, grid.ENCODED_SIZE).astype(np.float32)}
