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
from panoloc_core.geometry import grid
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
    tokens: Array  # the backbone's, which verification reads
    own: Array | None = None  # the descriptor's, where it does not pool those tokens
    keypoints: Keypoints | None = None
    mask: Array | None = None

    @property
    def pooled(self) -> Array:
        """What the descriptor is made from."""
        return self.tokens if self.own is None else self.own

    def lasting(self, centre_deg: float) -> "Features":
        """A frame's, without those on vehicles and people, unless little else is in view.

        The sky stays: leaving it out as well measured no better.
        """
        if self.mask is None:
            return self
        passing, keypoints = _PASSING[self.mask], self.keypoints
        shares = passing.reshape(grid.ROWS, grid.MASK_PX, -1, grid.MASK_PX).mean(axis=(1, 3))
        tokens = self.tokens * (shares <= _MOSTLY)[..., None]
        if tokens.any(axis=-1).sum() < MIN_TOKENS:
            return self
        if keypoints:
            corner_deg = centre_deg - tokens.shape[1] * grid.TOKEN_DEG / 2, grid.TOP_DEG
            x, y = (np.abs(keypoints.angles_deg - corner_deg) * grid.MASK_PX / grid.TOKEN_DEG).astype(int).T
            kept = ~passing[y, x]
            keypoints = Keypoints(keypoints.angles_deg[kept], keypoints.descriptors[kept])
        return replace(self, tokens=tokens, keypoints=keypoints)


class Extractor:
    def __init__(
        self,
        models: Mapping[str, Model],
        retrieving: Retrieving,
        local: LocalFeatures | None,
        scenery: Scenery | None,
    ) -> None:
        self._views = retrieving.views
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
        return replace(self.dense(strip, Stopwatch()), keypoints=self.keypoints(strip))

    def keypoints(self, strip: Strip) -> Keypoints | None:
        return self._detector.of_frame(strip) if self._detector else None

    def dense(self, strip: Strip, watch: Stopwatch) -> Features:
        """All of a frame's features but its keypoints."""
        with watch("backbone"):
            own = None if self._shared else frame_features(self._trunk, strip, self._views)
            tokens = self._backbone.view(strip)
        with watch("scene"):
            mask = self._segmenter.of_frame(strip, tokens) if self._segmenter else None
        return Features(tokens, own, None, mask)

    def of_panorama(self, band: Strip, mask: Array | None = None) -> Features:
        """`mask` is given by a segmenter that needs more than the band."""
        own = None if self._shared else panorama_features(self._trunk, band, self._views)
        tokens = self._backbone.cylinder(band)
        if self._segmenter and mask is None:
            mask = self._segmenter.of_panorama(band, tokens)
        return Features(tokens, own, self._detector.of_panorama(band) if self._detector else None, mask)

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
    maps = [trunk.view(gnomonic(band, column)) for column in grid.window_centres(views)]
    stack = np.zeros((views, *np.max([one.shape for one in maps], axis=0)), np.float32)
    for view, one in zip(stack, maps, strict=True):
        view[: one.shape[0], : one.shape[1]] = one
    return stack
