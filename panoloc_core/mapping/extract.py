"""The work that is done once a panorama, kept in checkpoints so that a build can resume."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError
from panoloc_core.features.bands import identity, read_band
from panoloc_core.features.keypoints import Keypoints
from panoloc_core.features.warp import Strip
from panoloc_core.inputs.images import decode_jpeg, encode_jpeg
from panoloc_core.inputs.panoramas import Panorama, Skipped
from panoloc_core.mapping.networks import Networks
from panoloc_core.progress import track_parallel
from panoloc_core.train.stash import Stash, halved

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extracted:
    """A panorama whose band and raw features wait on disk."""

    panorama: Panorama
    stash: Stash

    def tokens(self) -> Array:
        return self.stash.read("tokens")

    def pooled(self) -> Array:
        """What its descriptors are made from."""
        return self.stash.read("own" if "own" in self.stash.names() else "tokens")

    def keypoints(self) -> Keypoints:
        return Keypoints(self.stash.read("angles"), self.stash.read("descriptors"))

    def mask(self) -> Array | None:
        return self.stash.read("mask") if "mask" in self.stash.names() else None

    def band(self) -> Strip:
        return Strip.from_fine(decode_jpeg(self.stash.read("jpeg").tobytes()), self.stash.read("seen"))


def extract_all(
    panoramas: list[Panorama], networks: Networks, checkpoints: Path, threads: int, skipped: Skipped
) -> list[Extracted]:
    def extract(item: Extracted) -> None:
        try:
            band = read_band(item.panorama)
        except PanolocError as error:
            skipped.add(item.panorama.name, error)
            return
        features = networks.of_panorama(item.panorama, band)
        assert features.keypoints
        item.stash.write(
            angles=features.keypoints.angles_deg,
            descriptors=halved(features.keypoints.descriptors),
            jpeg=np.frombuffer(encode_jpeg(band.fine, 92), np.uint8),
            seen=band.seen,
            tokens=halved(features.tokens),
            **({} if features.own is None else {"own": halved(features.own)}),
            **({} if features.mask is None else {"mask": features.mask}),
        )

    items = [Extracted(one, Stash(checkpoints, networks.key, identity(one))) for one in panoramas]
    pending = [item for item in items if not item.stash.names()]
    if len(pending) < len(items):
        log.info("Resuming: %d of %d panoramas are already done", len(items) - len(pending), len(items))
    track_parallel(extract, pending, "Describing panoramas", threads)
    return [item for item in items if item.panorama.name not in skipped]
