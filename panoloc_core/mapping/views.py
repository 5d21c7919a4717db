"""The map's training and calibration queries: altered views of its own panoramas."""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.extractor import Extractor, Features
from panoloc_core.features.warp import Strip
from panoloc_core.geometry import grid
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.localize.retrieve import CANDIDATES
from panoloc_core.mapping.extract import Extracted
from panoloc_core.progress import track_parallel
from panoloc_core.train.augment import frame_like

MIN_VIEWS, MAX_VIEWS = 96, 448
NEIGHBOURHOOD_M = 50.0


@dataclass(frozen=True)
class View:
    panorama: int
    first_column: int
    features: Features
    mirrored: Features | None  # a stand-in for a place off the map, where the map is too small to supply one

    @property
    def azimuth_deg(self) -> float:
        return float((self.first_column + self.features.tokens.shape[1] / 2) * grid.TOKEN_DEG - 180)


def cut_views(
    items: list[Extracted], ecef_m: Array, extractor: Extractor, seed: int, threads: int
) -> list[View]:
    count = int(np.clip(2 * len(items), MIN_VIEWS, MAX_VIEWS))

    def cut(number: int) -> View:
        panorama = number * len(items) // count
        first, strip = frame_like(items[panorama].band(), np.random.default_rng([seed, number]))
        mirrored = None
        far = (distance_m(ecef_m, ecef_m[panorama]) > NEIGHBOURHOOD_M).sum()
        if far < max(len(items) / 2, CANDIDATES):
            mirrored = extractor.of_frame(Strip.from_fine(strip.fine[:, ::-1], strip.seen[:, ::-1]))
        return View(panorama, first, extractor.of_frame(strip), mirrored)

    return track_parallel(cut, range(count), "Cutting training views", threads)
