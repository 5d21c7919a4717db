"""Reading a panorama's band."""

from pathlib import Path

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError
from panoloc_core.features.warp import MIN_TOKENS, Strip, shrink, warp_panorama
from panoloc_core.geometry import grid
from panoloc_core.geometry.rotations import level_from_camera
from panoloc_core.geometry.sphere import Extent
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


def read_sphere(panorama: Panorama, height: int) -> Array:
    """All of it, levelled. What a crop lacks is filled from its edge."""
    extent = panorama.extent
    size = tuple(max(round(deg * height / 180), 1) for deg in (extent.width_deg, extent.height_deg))
    rays = Extent().rays(2 * height, height) @ level_from_camera(panorama.pitch_deg, panorama.roll_deg)
    x, y = np.moveaxis(extent.project(rays, *size)[0], -1, 0).astype(np.float32)
    rgb = shrink(read_rgb(panorama.path, min(size)), (size[0], size[1]))
    return cv2.remap(rgb, x.copy(), y.copy(), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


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
