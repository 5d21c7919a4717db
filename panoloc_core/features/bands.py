"""Reading a panorama's band."""

from pathlib import Path

import numpy as np

from panoloc_core.errors import PanolocError
from panoloc_core.features.warp import MIN_TOKENS, Strip, warp_panorama
from panoloc_core.geometry import grid
from panoloc_core.inputs.images import read_rgb
from panoloc_core.inputs.panoramas import Panorama


def read_band(panorama: Panorama) -> Strip:
    extent = panorama.extent
    rgb = read_rgb(
        panorama.path, round(min(extent.width_deg, extent.height_deg) * grid.FINE_PX / grid.TOKEN_DEG) or 1
    )
    band = warp_panorama(rgb, extent, panorama.pitch_deg, panorama.roll_deg)
    if band.seen.sum() < MIN_TOKENS:
        raise PanolocError("its crop holds too little of the band round the horizon")
    if band.pixels.std(axis=(0, 1)).max() < 1:
        raise PanolocError("the image is blank")
    return band


def sample_bands(folder: Path, panoramas: list[Panorama], count: int = 4) -> list[Strip]:
    """The first usable band of each of `count` parts of the list."""
    bands, problem = [], ""
    for part in np.array_split(np.arange(len(panoramas)), count):
        for index in part:
            try:
                bands.append(read_band(panoramas[index]))
                break
            except PanolocError as error:
                problem = f"; the last that was tried is {panoramas[index].name}: {error}"
    if not bands:
        raise PanolocError(f"{folder}: no usable panorama{problem}")
    return bands


def identity(panorama: Panorama) -> tuple[object, ...]:
    """What a panorama's features depend on, for the keys of checkpoints."""
    file = panorama.path.stat()
    return (
        panorama.name,
        file.st_size,
        file.st_mtime_ns,
        panorama.extent,
        panorama.pitch_deg,
        panorama.roll_deg,
    )
