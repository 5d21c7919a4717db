"""Stage one: a frame's tokens, and the panoramas with the windows most like it."""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import Config
from panoloc_core.features.backbone import Backbone
from panoloc_core.features.head import Head
from panoloc_core.features.warp import warp_frame
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.mounting import Placement
from panoloc_core.maps import schema
from panoloc_core.maps.map import Map, Places
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.stopwatch import Stopwatch

CANDIDATES = 20
SAME_SPOT_M = 3.0  # of panoramas this close only the best competes, so that a dense map still offers rivals
RIGHT_WITHIN_M = 25.0  # a guess farther than this from the truth is wrong
_MOST_OF_ONE_PLACE = 14  # the other candidates are rivals, without which any match would look unique
_WINDOWS_SEARCHED = 512


@dataclass(frozen=True)
class Candidates:
    """Parallel arrays, most similar first."""

    panoramas: Array
    windows: Array
    similarities: Array


@dataclass(frozen=True)
class Retrieval:
    """All that verification needs of a frame."""

    tokens: Array  # (ROWS, columns, width), whitened; zero where the frame saw nothing
    centre_deg: float  # azimuth of the tokens' middle, from the optical axis
    candidates: Candidates
    placement: Placement | None = None


def find_candidates(places: Places, descriptor: Array, excluded: Array | None = None) -> Candidates:
    """The best window of each of the best panoramas. `excluded` flags panoramas to search without."""
    allowed = np.ones(len(places), bool) if excluded is None else ~excluded
    count = _WINDOWS_SEARCHED
    while True:
        panoramas, windows, similarities = places.search(descriptor, count)
        ranks = np.sort(np.unique(panoramas, return_index=True)[1])
        ranks = ranks[allowed[panoramas[ranks]]]
        found_m = places.ecef_m[panoramas]
        near = distance_m(found_m, found_m[ranks[0] if len(ranks) else 0]) <= RIGHT_WITHIN_M
        chosen: list[int] = []
        while len(ranks) and len(chosen) < CANDIDATES:
            chosen.append(ranks[0])
            points = found_m[ranks]
            ranks = ranks[distance_m(points, points[0]) > SAME_SPOT_M]
            if near[chosen].sum() >= _MOST_OF_ONE_PLACE:
                ranks = ranks[~near[ranks]]
        if len(chosen) == CANDIDATES or len(panoramas) < count:
            return Candidates(panoramas[chosen], windows[chosen], similarities[chosen])
        count *= 4


class Retriever:
    def __init__(self, map_: Map, config: Config) -> None:
        self.map = map_
        self._backbone = Backbone(map_.folder / schema.BACKBONE, config.thread_count)
        self._head = Head.from_arrays(map_.head)

    def retrieve(self, rgb: Array, camera: Camera, watch: Stopwatch | None = None) -> Retrieval:
        watch = watch or Stopwatch()
        with watch("warp"):
            strip = warp_frame(rgb, camera)
        with watch("backbone"):
            raw = self._backbone.view_tokens(strip)
        with watch("search"), limit_threads(1):
            tokens = self._head.whiten(raw)
            candidates = find_candidates(self.map.places, self._head.describe_view(tokens))
        return Retrieval(tokens, strip.centre_deg, candidates, camera.placement)
