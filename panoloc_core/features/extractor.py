"""All the networks of a map, run on a frame or on a panorama."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import LocalFeatures
from panoloc_core.features.gnomonic import gnomonic
from panoloc_core.features.keypoints import AlikedDetector, Keypoints, SiftDetector
from panoloc_core.features.trunks import TokenTrunk, Trunk, make_trunk
from panoloc_core.features.warp import Strip
from panoloc_core.geometry import grid
from panoloc_core.maps.schema import BACKBONE, DESCRIPTOR, KEYPOINTS, Retrieving
from panoloc_core.runtime.model import Model
from panoloc_core.stopwatch import Stopwatch


@dataclass(frozen=True)
class Features:
    tokens: Array  # the backbone's, which verification reads
    own: Array | None = None  # the descriptor's, where it does not pool those tokens
    keypoints: Keypoints | None = None

    @property
    def pooled(self) -> Array:
        """What the descriptor is made from."""
        return self.tokens if self.own is None else self.own


class Extractor:
    def __init__(
        self, models: Mapping[str, Model], retrieving: Retrieving, local: LocalFeatures | None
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

    def of_frame(self, strip: Strip, watch: Stopwatch | None = None) -> Features:
        watch = watch or Stopwatch()
        with watch("backbone"):
            own = None if self._shared else frame_features(self._trunk, strip, self._views)
            tokens = self._backbone.view(strip)
        with watch("keypoints"):
            return Features(tokens, own, self._detector.of_frame(strip) if self._detector else None)

    def of_panorama(self, band: Strip) -> Features:
        own = None if self._shared else panorama_features(self._trunk, band, self._views)
        return Features(
            self._backbone.cylinder(band), own, self._detector.of_panorama(band) if self._detector else None
        )

    def inputs(self, model: str, strip: Strip) -> dict[str, Array]:
        """What a model would be given for a frame."""
        if model == KEYPOINTS:
            return AlikedDetector.inputs(strip)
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
