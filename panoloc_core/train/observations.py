"""What a place model learns from: views of a map's panoramas, or posed or labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import DEFAULT_MODEL, BuildConfig
from panoloc_core.errors import PanolocError, about
from panoloc_core.features.head import Head
from panoloc_core.features.warp import shrink
from panoloc_core.geometry import grid
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.geometry.grid import BACKBONE_WIDTH
from panoloc_core.inputs.eastings import Georeference
from panoloc_core.inputs.images import open_image
from panoloc_core.inputs.masks import require_images
from panoloc_core.inputs.metadata import pose_from_exif
from panoloc_core.inputs.tables import read_table
from panoloc_core.maps.database import GridLayer, PanoramaDatabase
from panoloc_core.maps.index import DESCRIPTOR_WIDTH
from panoloc_core.maps.map import Map
from panoloc_core.nets.catalog import find_descriptor
from panoloc_core.progress import track_parallel
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.train.augment import other_day
from panoloc_core.train.crops import default_backbone, random_crop, read_image, whole
from panoloc_core.train.fit import complete_head, fit_reduction, fit_whitening, sample
from panoloc_core.train.loop import file_facts
from panoloc_core.train.ranks import shared_parallel
from panoloc_core.train.stash import Stash, halved

MOST = 120_000  # observations in memory; a larger map gives every n-th window
_SIZE = grid.OBSERVED_PX, grid.OBSERVED_PX
_SAMPLES_A_DIMENSION = 8  # with fewer, the PCA sets even like images apart
_VARIANTS = ("plain", "altered", "cropped")


@dataclass(frozen=True)
class Observations:
    """Parallel arrays."""

    inputs: Array  # descriptors, or 64x64 RGB bytes
    items: Array  # the image or panorama that each is from
    ecef_m: Array  # NaN where unknown
    headings_deg: Array

    def __getitem__(self, which: Array) -> "Observations":
        return Observations(*(getattr(self, one.name)[which] for one in fields(self)))

    def __len__(self) -> int:
        return len(self.items)


@dataclass(frozen=True)
class Images:
    paths: list[Path]
    labels: list[str]
    ecef_m: Array
    headings_deg: Array

    def observed(self, inputs: Array) -> Observations:
        """`inputs` has the same number of observations for each image, in their order."""
        items = np.arange(len(inputs)) // (len(inputs) // len(self.paths))
        return Observations(inputs, items, self.ecef_m[items], self.headings_deg[items])


def read_images(sources: Sequence[Path], georeference: Georeference | None = None) -> Images:
    """Tables, or folders with a positions.csv, a subfolder for each place, or poses in EXIF."""
    rows: list[tuple[Path, str, Array, float | None]] = []
    nowhere = np.full(3, np.nan)
    for source in sources:
        table = source
        if source.is_dir() and not (table := source / "positions.csv").is_file():
            for path in require_images(source):
                with about(path), open_image(path) as image:
                    pose = pose_from_exif(image.getexif())
                label = "" if path.parent == source else path.relative_to(source).parts[0]
                rows.append(
                    (path, label, to_ecef(*pose.position) if pose.position else nowhere, pose.heading_deg)
                )
            continue
        for row in read_table(table, georeference=georeference):
            point_m = to_ecef(*position) if (position := row.position()) else nowhere
            rows.append(
                (table.parent / row.image, row.cells.get("place", ""), point_m, row.number("heading"))
            )
    if len(rows) * len(_VARIANTS) > MOST:
        raise PanolocError(
            f"{sources[0]}: {len(rows)} images, and at most {MOST // len(_VARIANTS)} are taken"
        )
    paths, labels, points_m, headings_deg = zip(*rows, strict=True)
    return Images(list(paths), list(labels), np.array(points_m), np.array(headings_deg, float))


def pixels_of(images: Images, threads: int) -> Observations:
    small = track_parallel(
        lambda path: shrink(read_image(path, False), _SIZE), images.paths, "Reading", threads
    )
    return images.observed(np.stack(small))


class Describer:
    """Descriptors for images without a map. Its head is fitted to the first images that it is given."""

    def __init__(self, work: Path, config: BuildConfig) -> None:
        self._work, self._config, self._backbone = work, config, default_backbone(config)
        self.head: Head | None = None

    def __call__(self, images: Images, altered: bool) -> Observations:
        """With `altered`, each image is also seen on another day, and in part."""
        variants = _VARIANTS if altered else _VARIANTS[:1]
        with limit_threads(1):
            work = partial(self._tokens, variants)
            stashes = shared_parallel(work, images.paths, "Describing images", self._config.thread_count)
        reads = [partial(stash.read, name) for stash in stashes for name in variants]
        with limit_threads(self._config.thread_count):
            if not (head := self.head):
                changes = (
                    (s.read("plain") - s.read("altered")).reshape(-1, BACKBONE_WIDTH)
                    for s in stashes
                    if altered
                )
                local = fit_whitening(sample(reads, self._config.seed), changes)
                head = complete_head(find_descriptor(DEFAULT_MODEL), reads, self._config.seed, local, False)
                pooled = [head.describe_view(read()) for read in reads[:: -(-len(reads) // 2400)]]
                width = min(max(len(pooled) // _SAMPLES_A_DIMENSION, 16), DESCRIPTOR_WIDTH)
                head = self.head = replace(head, reduce=fit_reduction(np.array(pooled), width))
            return images.observed(np.array([head.describe_view(read()) for read in reads], np.float32))

    def _tokens(self, variants: Sequence[str], path: Path) -> Stash:
        stash = Stash(self._work, file_facts([path]), self._backbone.key, variants, self._config.seed)
        if not stash.names():
            rgb = read_image(path, False)
            plain, random = whole(rgb), np.random.default_rng([self._config.seed, int(rgb.sum())])
            cropped = random_crop(rgb, rgb[..., 0], 0, False, random)[0]
            strips = plain, replace(plain, pixels=other_day(plain.pixels, random)), cropped
            stash.write(
                **{n: halved(self._backbone.trunk.view(s)) for n, s in zip(variants, strips, strict=False)}
            )
        return stash


def windows_of(database: PanoramaDatabase) -> Observations:
    """The descriptors that a map already holds, on all its grids."""
    parts = []
    for layer in database.layers.values():
        ids = _window_ids(layer, MOST // len(database.layers))
        parts.append(vars(_of_windows(database, layer, ids, layer.index.descriptors(ids))).values())
    return Observations(*map(np.concatenate, zip(*parts, strict=True)))


def window_pixels(map_: Map) -> Observations:
    """The wide grid's windows, cut from the map's small pictures."""
    layer, inputs = map_.database.wide, []
    ids, thumbnail = _window_ids(layer, MOST), lru_cache(1)(map_.thumbnail)
    for panorama, window in zip(*np.divmod(ids, layer.windows), strict=True):
        per_column = (band := thumbnail(panorama)).shape[1] // grid.COLUMNS
        first = (layer.grid.window_centres(layer.windows)[window] - grid.WINDOW_COLUMNS // 2) * per_column
        inputs.append(
            shrink(band.take(first + np.arange(grid.WINDOW_COLUMNS * per_column), 1, mode="wrap"), _SIZE)
        )
    return _of_windows(map_.database, layer, ids, np.stack(inputs))


def _window_ids(layer: GridLayer, most: int) -> Array:
    """Without those that a cropped panorama lacks."""
    count = len(layer.index.codes) * layer.windows
    ids = np.linspace(0, count, min(count, most), endpoint=False).astype(int)
    return np.asarray(ids[np.linalg.norm(layer.index.descriptors(ids), axis=1) > 0.5])


def _of_windows(database: PanoramaDatabase, layer: GridLayer, ids: Array, inputs: Array) -> Observations:
    panoramas, windows = np.divmod(ids, layer.windows)
    azimuths_deg = layer.grid.window_azimuths_deg(layer.windows)[windows]
    headings_deg = database.poses["heading_deg"][panoramas] + azimuths_deg
    return Observations(inputs, panoramas, database.ecef_m[panoramas], headings_deg)
