"""All the networks of a map, run on a frame or on a panorama."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import LocalFeatures
from panoloc_core.features.gnomonic import gnomonic
from panoloc_core.features.keypoints import AlikedDetector, Keypoints, SiftDetector
from panoloc_core.features.masks import HeadSegmenter, Segmenter, UnetSegmenter
from panoloc_core.features.scene import encoder_inputs
from panoloc_core.features.trunks import TokenTrunk, Trunk, make_trunk
from panoloc_core.features.warp import MIN_TOKENS, Strip
from panoloc_core.geometry.grid import BACKBONE_WIDTH, MASK_PX, NARROW, ROWS, WIDE, Grid
from panoloc_core.labels import LABELS, PASSING
from panoloc_core.maps.schema import (
    BACKBONE,
    DESCRIPTOR,
    KEYPOINTS,
    MODALITIES,
    SEGMENTER,
    Retrieving,
    Scenery,
)
from panoloc_core.runtime.model import Model
from panoloc_core.stopwatch import Stopwatch

_MOSTLY = 0.6
_PASSING = np.isin(np.arange(256), PASSING)


@dataclass(frozen=True)
class Features:
    """Of a frame or of a whole panorama. The tokens and the mask lie on `grid`."""

    tokens: Array  # (ROWS, columns, 384): the backbone's, which verification reads
    own: Array | None = None  # the descriptor's, where it does not pool those tokens
    keypoints: Keypoints | None = None
    mask: Array | None = None  # (ROWS * MASK_PX, columns * MASK_PX)
    grid: Grid = WIDE
    centre_deg: float = 0.0  # azimuth of the tokens' middle, from the optical axis

    @property
    def pooled(self) -> Array:
        """What the descriptor is made from."""
        return self.tokens if self.own is None else self.own

    def lasting_tokens(self) -> Array:
        """A frame's, with those on vehicles and people set to zero, unless little else is in view.

        The sky, the road and the trees stay: leaving them out as well measured no better.
        """
        if self.mask is None:
            return self.tokens
        passing = _PASSING[self.mask].reshape(ROWS, MASK_PX, -1, MASK_PX).mean(axis=(1, 3))
        tokens = self.tokens * (passing <= _MOSTLY)[..., None]
        return tokens if tokens.any(axis=-1).sum() >= MIN_TOKENS else self.tokens

    def lasting_keypoints(self, keypoints: Keypoints) -> Keypoints:
        """Those of a frame's keypoints that do not lie on vehicles and people."""
        if self.mask is None:
            return keypoints
        left_deg = self.centre_deg - self.tokens.shape[1] * self.grid.token_deg / 2
        pixels = (self.grid.cells(keypoints.angles_deg, left_deg) * MASK_PX).astype(int)
        x, y = pixels.clip(0, np.subtract(self.mask.shape[::-1], 1)).T
        kept = ~_PASSING[self.mask[y, x]]
        return Keypoints(keypoints.angles_deg[kept], keypoints.descriptors[kept])


class Extractor:
    def __init__(
        self,
        models: Mapping[str, Model],
        retrieving: Retrieving,
        local: LocalFeatures | None,
        scenery: Scenery | None,
    ) -> None:
        self._views = retrieving.views
        self._has_narrow_grid = NARROW.name in retrieving.grids
        self._backbone = TokenTrunk(models[BACKBONE])
        self._trunk: Trunk = self._backbone
        if retrieving.network:
            self._trunk = make_trunk(retrieving.network, models[DESCRIPTOR], retrieving.image_size)
        self._shared = not (retrieving.network or self._views)
        self._detector = local and (
            AlikedDetector(models[KEYPOINTS]) if local == "aliked" else SiftDetector()
        )
        self._segmenter: Segmenter | None = None
        if scenery and scenery.segmenter == "head":
            self._segmenter = HeadSegmenter(models[SEGMENTER])
        elif scenery and scenery.segmenter:
            self._segmenter = UnetSegmenter(models[SEGMENTER], scenery.unet_height)

    def of_frame(self, strip: Strip) -> Features:
        return replace(self.dense(strip), keypoints=self.keypoints(strip))

    def keypoints(self, strip: Strip) -> Keypoints | None:
        return self._detector.of_frame(strip) if self._detector else None

    def dense(self, strip: Strip, watch: Stopwatch | None = None) -> Features:
        """All of a frame's features but its keypoints."""
        watch = watch or Stopwatch()
        if self._has_narrow_grid and strip.narrow:
            strip = strip.narrow
        with watch("backbone"):
            own = None if self._shared else frame_features(self._trunk, strip, self._views)
            tokens = self._backbone.view(strip)
        with watch("scene"):
            mask = self._segmenter.of_frame(strip, tokens) if self._segmenter else None
        return Features(tokens, own, None, mask, strip.grid, strip.centre_deg)

    def of_panorama(self, band: Strip, mask: Array | None = None) -> Features:
        """`mask` is given by a segmenter that needs more than the band."""
        own = None if self._shared else panorama_features(self._trunk, band, self._views)
        tokens = self._backbone.cylinder(band)
        if self._segmenter and mask is None:
            mask = self._segmenter.of_panorama(band, tokens)
        return Features(tokens, own, self._detector.of_panorama(band) if self._detector else None, mask)

    def narrow_tokens(self, band: Strip) -> Array | None:
        """A panorama's cylinder on the narrow grid, if the map has that grid."""
        if not (self._has_narrow_grid and band.narrow):
            return None
        if not band.narrow.seen.any():  # a crop that lies above this grid
            return np.zeros((*band.narrow.seen.shape, BACKBONE_WIDTH), np.float32)
        return self._backbone.cylinder(band.narrow)

    def inputs(self, model: str, strip: Strip) -> dict[str, Array]:
        """What a model would be given for a frame."""
        if model == KEYPOINTS:
            return AlikedDetector.inputs(strip)
        if model == SEGMENTER and self._segmenter:
            return self._segmenter.inputs(strip, self._backbone.view(strip))
        if model in MODALITIES:  # its brightness stands in for labels
            return encoder_inputs(strip.pixels[..., 1] // (256 // LABELS))
        return (self._backbone if model == BACKBONE else self._trunk).inputs(strip)


def frame_features(trunk: Trunk, strip: Strip, views: int) -> Array:
    return trunk.view(gnomonic(strip) if views else strip)


def panorama_features(trunk: Trunk, band: Strip, views: int) -> Array:
    """A cylinder, or a stack of gnomonic views, each padded to the largest."""
    if not views:
        return trunk.cylinder(band)
    maps = [trunk.view(gnomonic(band, column)) for column in WIDE.window_centres(views)]
    stack = np.zeros((views, *np.max([one.shape for one in maps], axis=0)), np.float32)
    for view, one in zip(stack, maps, strict=True):
        view[: one.shape[0], : one.shape[1]] = one
    return stack
