"""The work that is done once a panorama, kept in checkpoints so that a build can resume."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError
from panoloc_core.features.backbone import Backbone
from panoloc_core.features.warp import MIN_TOKENS, Strip, warp_panorama
from panoloc_core.files import replacing
from panoloc_core.geometry import grid
from panoloc_core.inputs.images import decode_jpeg, encode_jpeg, read_rgb
from panoloc_core.inputs.panoramas import Panorama, Skipped
from panoloc_core.progress import track_parallel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extracted:
    """A panorama whose band and raw tokens wait on disk."""

    panorama: Panorama
    checkpoint: Path

    def tokens(self) -> Array:
        return self._read("tokens").astype(np.float32)

    def band(self) -> Strip:
        return Strip(decode_jpeg(self._read("jpeg").tobytes()), self._read("seen"))

    def is_done(self) -> bool:
        try:
            self._read("seen")
        except (OSError, SafetensorError):
            return False
        return True

    def _read(self, name: str) -> Array:
        with safe_open(self.checkpoint, "numpy") as file:
            return np.array(file.get_tensor(name))


def extract_all(
    panoramas: list[Panorama],
    backbone: Backbone,
    model_id: str,
    checkpoints: Path,
    threads: int,
    skipped: Skipped,
) -> list[Extracted]:
    def checkpoint(panorama: Panorama) -> Path:
        file = panorama.path.stat()
        inputs = (
            model_id,
            panorama.name,
            file.st_size,
            file.st_mtime_ns,
            panorama.extent,
            panorama.pitch_deg,
            panorama.roll_deg,
        )
        return checkpoints / f"{hashlib.sha256(ascii(inputs).encode()).hexdigest()[:24]}.safetensors"

    def extract(item: Extracted) -> None:
        try:
            band = _read_band(item.panorama)
        except PanolocError as error:
            skipped.add(item.panorama.name, error)
            return
        jpeg = np.frombuffer(encode_jpeg(band.pixels, 95), np.uint8)
        tokens = backbone.panorama_tokens(band).astype(np.float16)
        with replacing(item.checkpoint) as scratch:
            scratch.write_bytes(save({"tokens": tokens, "jpeg": jpeg, "seen": band.seen}))

    items = [Extracted(panorama, checkpoint(panorama)) for panorama in panoramas]
    pending = [item for item in items if not item.is_done()]
    if len(pending) < len(items):
        log.info("Resuming: %d of %d panoramas are already done", len(items) - len(pending), len(items))
    track_parallel(extract, pending, "Describing panoramas", threads)
    return [item for item in items if item.panorama.name not in skipped]


def _read_band(panorama: Panorama) -> Strip:
    extent = panorama.extent
    rgb = read_rgb(panorama.path, round(min(extent.width_deg, extent.height_deg) * grid.PX_PER_DEG) or 1)
    band = warp_panorama(rgb, extent, panorama.pitch_deg, panorama.roll_deg)
    if band.seen.sum() < MIN_TOKENS:
        raise PanolocError("its crop holds too little of the band round the horizon")
    if band.pixels.std(axis=(0, 1)).max() < 1:
        raise PanolocError("the image is blank")
    return band
