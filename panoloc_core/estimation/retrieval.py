"""Stage one: a frame's features, and the panoramas with the windows most like it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import Config
from panoloc_core.estimation.lens import NO_LENS_ERROR, LensError
from panoloc_core.features.extractor import Extractor, Features
from panoloc_core.features.head import Head, Heads
from panoloc_core.features.keypoints import Keypoints
from panoloc_core.features.scene import Scene, SceneReader
from panoloc_core.features.warp import Strip, shrink, warp_frame
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.grid import OBSERVED_PX, PATCH_PX, WIDE, WINDOW_COLUMNS, Grid
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import level_from_camera
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.map import Map
from panoloc_core.maps.models import model_files
from panoloc_core.maps.schema import KEYPOINTS, PLACES
from panoloc_core.runtime.choose import open_models
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.stopwatch import Stopwatch

CANDIDATES = 20
SPARE_CANDIDATES = 20  # follow those, and are verified only if none of those matches well
SAME_SPOT_M = 3.0  # of panoramas this close only the best competes, so that a dense map still offers rivals
RIGHT_WITHIN_M = 25.0  # a guess farther than this from the truth is wrong
_MOST_OF_ONE_PLACE = 14  # the other candidates are rivals, without which any match would look unique
_WINDOWS_SEARCHED = 512
_ANY_CAMERA = Camera.from_hfov(90)  # for a view that was cut from the band: level, and on no vehicle


@dataclass(frozen=True)
class Candidates:
    """Parallel arrays, most similar first."""

    panoramas: Array
    windows: Array
    similarities: Array

    def __len__(self) -> int:
        return len(self.panoramas)

    def __getitem__(self, rows: slice) -> "Candidates":
        return Candidates(self.panoramas[rows], self.windows[rows], self.similarities[rows])


@dataclass(frozen=True)
class Retrieval:
    """All that verification needs of a frame."""

    tokens: Array  # (ROWS, columns, width), as the map stores them; zero where nothing lasting was seen
    centre_deg: float  # azimuth of the tokens' middle, from the optical axis
    descriptor: Array
    keypoints: Keypoints | None
    candidates: Candidates
    grid: Grid = WIDE  # on which the tokens lie
    camera: Camera = _ANY_CAMERA
    embeddings: dict[str, Array] = field(default_factory=dict)
    code: Array | None = None  # in the place model's latent space
    scene: Scene | None = None  # only to be looked at
    lens_error: LensError = NO_LENS_ERROR  # of `camera`, which matching corrects

    @property
    def placement(self) -> Placement | None:
        return self.camera.placement

    @property
    def level_from_camera(self) -> Array:
        return level_from_camera(self.camera.pitch_deg, self.camera.roll_deg)

    @property
    def left_deg(self) -> float:
        return float(self.centre_deg - self.tokens.shape[1] * self.grid.token_deg / 2)


def retrieve(
    database: PanoramaDatabase,
    heads: Heads,
    read_scene: SceneReader,
    features: Features,
    excluded: Array | None = None,
    watch: Stopwatch | None = None,
) -> Retrieval:
    """Search the map for a frame's features. `excluded` flags panoramas to search without."""
    watch = watch or Stopwatch()
    with watch("search"):
        descriptor = heads.descriptor.describe_view(features.pooled)
        candidates = find_candidates(database, features.grid, descriptor, excluded)
        tokens = heads.for_matching(features.lasting_tokens())
    with watch("scene"):
        scene = read_scene(features.tokens, features.mask, features.grid)
    keypoints = _for_matching(features.keypoints, features, heads)
    return Retrieval(
        tokens,
        features.centre_deg,
        descriptor,
        keypoints,
        candidates,
        features.grid,
        embeddings=scene.embeddings,
        scene=scene,
    )


def _for_matching(keypoints: Keypoints | None, features: Features, heads: Heads) -> Keypoints | None:
    return (
        features.lasting_keypoints(keypoints).projected(heads.keypoints)
        if keypoints and heads.keypoints
        else None
    )


def find_candidates(
    database: PanoramaDatabase, grid: Grid, descriptor: Array, excluded: Array | None = None
) -> Candidates:
    """The best window of each of the best panoramas."""
    count = _WINDOWS_SEARCHED
    while True:
        panoramas, windows, similarities = database.layers[grid].index.search(descriptor, count)
        ranks = np.sort(np.unique(panoramas, return_index=True)[1])
        ranks = ranks if excluded is None else ranks[~excluded[panoramas[ranks]]]
        found_m = database.ecef_m[panoramas]
        near = distance_m(found_m, found_m[ranks[0] if len(ranks) else 0]) <= RIGHT_WITHIN_M
        chosen: list[int] = []
        while len(ranks) and len(chosen) < CANDIDATES + SPARE_CANDIDATES:
            chosen.append(ranks[0])
            points = found_m[ranks]
            ranks = ranks[distance_m(points, points[0]) > SAME_SPOT_M]
            if near[chosen].sum() >= _MOST_OF_ONE_PLACE:
                ranks = ranks[~near[ranks]]
        if len(chosen) >= CANDIDATES or len(panoramas) < count:
            return Candidates(panoramas[chosen], windows[chosen], similarities[chosen])
        count *= 4


class Retriever:
    def __init__(self, map_: Map, config: Config, keypoints: bool = True) -> None:
        """Keypoints are found meanwhile, on a third of the threads: their network gains little from more."""
        self.map, meta, total = map_, map_.meta, config.thread_count
        local = meta.keypoints if keypoints else None
        beside = (total + 1) // 3 if local else 0
        threads = dict.fromkeys(meta.models, total - beside) | {KEYPOINTS: beside or 1}
        models = open_models(model_files(map_), config, threads)
        self._helper = ThreadPoolExecutor(1) if beside else None
        self._extractor = Extractor(models, meta.retrieving, local, meta.scenery)
        self._heads = Heads.from_arrays(map_.head, meta.retrieving.pooling)
        assert self._heads.depth
        self._read_scene = SceneReader(models, self._heads.depth)
        self._encode = models[PLACES]
        self._place_head = Head.from_arrays(map_.cell_arrays, "netvlad")

    def retrieve(self, rgb: Array, camera: Camera, watch: Stopwatch | None = None) -> Retrieval:
        watch = watch or Stopwatch()
        with watch("warp"):
            strip = warp_frame(rgb, camera)
        return replace(self.of_strip(strip, watch, rgb), camera=camera)

    def of_strip(
        self,
        strip: Strip,
        watch: Stopwatch | None = None,
        rgb: Array | None = None,
        excluded: Array | None = None,
    ) -> Retrieval:
        watch = watch or Stopwatch()
        with limit_threads(1):
            pending = self._helper.submit(self._extractor.keypoints, strip) if self._helper else None
            features = self._extractor.dense(strip, watch)
            found = retrieve(self.map.database, self._heads, self._read_scene, features, excluded, watch)
            with watch("places"):
                observed = self._observed(rgb, strip, features, found).astype(np.float32)
                code = self._encode(observation=observed)[0]
            with watch("keypoints"):
                keypoints = pending.result() if pending else self._extractor.keypoints(strip)
                return replace(found, code=code, keypoints=_for_matching(keypoints, features, self._heads))

    def _observed(self, rgb: Array | None, strip: Strip, features: Features, retrieval: Retrieval) -> Array:
        observes = self.map.meta.placing and self.map.meta.placing.observes
        if observes == "descriptor":
            return retrieval.descriptor
        if observes == "tokens":
            return self._place_head.describe_view(features.tokens)
        if observes == "window" or rgb is None:
            spare = max(strip.seen.shape[1] - WINDOW_COLUMNS, 0) * PATCH_PX // 2
            rgb = strip.pixels[:, spare : strip.pixels.shape[1] - spare]
        return shrink(rgb, (OBSERVED_PX, OBSERVED_PX))
