"""The work that is done once a panorama, kept in checkpoints so that a build can resume."""

import logging
import shutil
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import LocalFeatures
from panoloc_core.errors import PanolocError
from panoloc_core.features.bands import identity, read_band, read_sphere
from panoloc_core.features.extractor import Extractor
from panoloc_core.features.keypoints import Keypoints
from panoloc_core.features.masks import band_of, enlarged, mask_of
from panoloc_core.features.warp import Strip
from panoloc_core.geometry.grid import NARROW, ROWS, WIDE, Grid, seen_tokens
from panoloc_core.geometry.sphere import rays
from panoloc_core.inputs.images import decode_jpeg, encode_jpeg
from panoloc_core.inputs.panoramas import Panorama, Skipped
from panoloc_core.labels import UNKNOWN
from panoloc_core.mapping.fixed_parts import FixedPart, find_fixed_parts
from panoloc_core.maps.schema import Retrieving, Scenery
from panoloc_core.progress import track_parallel
from panoloc_core.runtime.model import Model
from panoloc_core.train.stash import Stash, halved

log = logging.getLogger(__name__)

SPHERE = "sphere"  # a segmenter of whole panoramas, which only building runs
_LEAST_BYTES = 700_000  # of a checkpoint

Describe = Callable[[Panorama], dict[str, Array]]


@dataclass(frozen=True)
class Extracted:
    """A panorama whose band and raw features wait on disk."""

    panorama: Panorama
    stash: Stash
    fixed: FixedPart | None = None  # left out of its features, as if it had been cropped away

    def tokens(self, grid: Grid = WIDE) -> Array:
        tokens = self.stash.read("tokens" if grid == WIDE else "narrow_tokens")
        tokens[self._hidden_tokens(grid)] = 0
        return tokens

    def grids(self) -> list[Grid]:
        return [WIDE, NARROW] if "narrow_tokens" in self.stash.names() else [WIDE]

    def pooled(self, grid: Grid = WIDE) -> Array:
        """What its descriptors are made from."""
        return self.stash.read("own") if "own" in self.stash.names() else self.tokens(grid)

    def keypoints(self) -> Keypoints:
        angles_deg, descriptors = self.stash.read("angles"), self.stash.read("descriptors")
        kept = ~self.fixed.covers(rays(*angles_deg.T), self.panorama) if self.fixed else slice(None)
        return Keypoints(angles_deg[kept], descriptors[kept])

    def mask(self) -> Array | None:
        if "mask" not in self.stash.names():
            return None
        return np.where(enlarged(self._hidden_tokens(WIDE)), np.uint8(UNKNOWN), self.stash.read("mask"))

    def masked_share(self) -> float:
        """Of its band."""
        return float(self._hidden_tokens(WIDE).mean())

    def _hidden_tokens(self, grid: Grid) -> Array:
        """(ROWS, columns) flags for those that are mostly of the fixed part."""
        if not self.fixed:
            return np.zeros((ROWS, grid.columns), bool)
        return seen_tokens(self.fixed.covers(grid.band_rays(token_px=3), self.panorama))

    def band(self) -> Strip:
        return Strip.from_fine(decode_jpeg(self.stash.read("jpeg").tobytes()), self.stash.read("seen"))

    def digest(self) -> int:
        return self.panorama.digest(int(self.stash.read("crc")))


def describer(
    models: Mapping[str, Model], retrieving: Retrieving, local: LocalFeatures | None, scenery: Scenery
) -> Describe:
    """From a panorama's file to the arrays of its checkpoint."""
    extractor = Extractor(models, retrieving, local, scenery)

    def describe(panorama: Panorama) -> dict[str, Array]:
        band, mask = read_band(panorama), None
        if SPHERE in models:
            logits = models[SPHERE](pixels=read_sphere(panorama, scenery.unet_height))
            mask = mask_of(band_of(logits), band.seen)
        features = extractor.of_panorama(band, mask)
        narrow_tokens = extractor.narrow_tokens(band)
        assert features.keypoints
        return {
            "angles": features.keypoints.angles_deg,
            "descriptors": halved(features.keypoints.descriptors),
            "jpeg": np.frombuffer(encode_jpeg(band.fine, 92), np.uint8),
            "seen": band.seen,
            "tokens": halved(features.tokens),
            "crc": np.array(zlib.crc32(panorama.path.read_bytes())),
            **({} if narrow_tokens is None else {"narrow_tokens": halved(narrow_tokens)}),
            **({} if features.own is None else {"own": halved(features.own)}),
            **({} if features.mask is None else {"mask": features.mask}),
        }

    return describe


def extract_all(
    panoramas: list[Panorama], describe: Describe, key: object, work: Path, threads: int, skipped: Skipped
) -> list[Extracted]:
    """`key` names the networks behind `describe`."""

    def extract(item: Extracted) -> None:
        try:
            item.stash.write(**describe(item.panorama))
        except PanolocError as error:
            skipped.add(item.panorama.name, error)

    items = [Extracted(one, Stash(work, key, identity(one))) for one in panoramas]
    pending = [item for item in items if not item.stash.names()]
    if len(pending) < len(items):
        log.info("Resuming: %d of %d panoramas are already done", len(items) - len(pending), len(items))
    if (free := shutil.disk_usage(work).free) < _LEAST_BYTES * len(pending):
        raise PanolocError(
            f"{work.parents[1]}: its disk has {free / 1e6:.0f} MB free, and {len(pending)} more panoramas "
            f"take about {2.3 * len(pending):.0f} MB while they are built; make room, or choose another disk"
        )
    track_parallel(extract, pending, "Describing panoramas", threads)
    items = [item for item in items if item.panorama.name not in skipped]
    parts = find_fixed_parts([item.panorama for item in items], lambda number: items[number].keypoints())
    return [replace(item, fixed=part) for item, part in zip(items, parts, strict=True)]
