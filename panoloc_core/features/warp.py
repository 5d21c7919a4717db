"""Putting frames and panoramas on the shared angular grid."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError
from panoloc_core.geometry import grid
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.rotations import level_from_camera
from panoloc_core.geometry.sphere import Extent

MIN_TOKENS = 24
MIN_IMAGE_PX = 32


@dataclass(frozen=True)
class Strip:
    """A level part of the band: RGB pixels, and which of its (ROWS, columns) tokens the source had."""

    pixels: Array
    seen: Array
    centre_deg: float = 0.0  # azimuth of its middle, from the optical axis

    @property
    def left_deg(self) -> float:
        return float(self.centre_deg - self.seen.shape[1] * grid.TOKEN_DEG / 2)

    def columns(self, first: int, count: int) -> "Strip":
        """Some columns of a full circle, wrapping round the seam."""
        pixel_columns = np.arange(first * grid.PATCH_PX, (first + count) * grid.PATCH_PX)
        return Strip(
            self.pixels.take(pixel_columns, axis=1, mode="wrap"),
            self.seen.take(np.arange(first, first + count), axis=1, mode="wrap"),
        )


@dataclass(frozen=True)
class _Plan:
    size: tuple[int, int]  # the source is first shrunk to this, against aliasing
    maps: tuple[Any, Any]  # where each pixel comes from, as cv2.remap takes it
    seen: Array
    centre_deg: float = 0.0


def shrink(image: Array, size: tuple[int, int]) -> Array:
    """Area averaging. Halving first is several times faster than one odd ratio."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def warp_frame(image: Array, camera: Camera) -> Strip:
    """What an RGB frame shows of the band, as a panorama taken at its place would show it."""
    plan = _frame_plan(camera, image.shape[1], image.shape[0])
    return _apply(plan, shrink(image, plan.size))


def warp_panorama(image: Array, extent: Extent, pitch_deg: float, roll_deg: float) -> Strip:
    """The whole band of an equirectangular RGB image, levelled."""
    plan = _panorama_plan(extent, pitch_deg, roll_deg)
    return _apply(plan, shrink(image, plan.size))


def _apply(plan: _Plan, image: Array) -> Strip:
    pixels = cv2.remap(image, plan.maps[0], plan.maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return Strip(pixels, plan.seen, plan.centre_deg)


@lru_cache(maxsize=32)
def _frame_plan(camera: Camera, width: int, height: int) -> _Plan:
    if min(width, height) < MIN_IMAGE_PX:
        raise PanolocError(f"the image is {width}x{height}; it must be at least {MIN_IMAGE_PX} pixels a side")
    lens = camera.resized(width, height)
    x, y = (min(1.0, math.degrees(grid.PX_PER_DEG) / focal) for focal in (lens.fx, lens.fy))
    size = max(1, round(width * x)), max(1, round(height * y))
    rays = grid.band_rays(grid.MAX_VIEW_COLUMNS) @ level_from_camera(camera.pitch_deg, camera.roll_deg)
    source_px, inside = lens.project(rays)
    seen = grid.seen_tokens(inside)
    if seen.sum() < MIN_TOKENS:
        raise PanolocError(
            "the camera sees too little of the band from 20° below to 40° above the horizon "
            f"({seen.sum()} cells of 5°, and {MIN_TOKENS} are needed): its view is too narrow or too steep"
        )
    first, last = np.flatnonzero(seen.any(axis=0))[[0, -1]]
    source_px = source_px[:, first * grid.PATCH_PX : (last + 1) * grid.PATCH_PX]
    source_px = (source_px + 0.5) * np.divide(size, (width, height)) - 0.5
    source_px = source_px.clip(-1, size).astype(np.float32)
    # OpenCV 4 samples at 32nds of a pixel and OpenCV 5 anywhere. In fixed point, both give the same fixes.
    maps = cv2.convertMaps(source_px[..., 0], source_px[..., 1], cv2.CV_16SC2)
    centre_deg = float(first + last + 1 - grid.MAX_VIEW_COLUMNS) / 2 * grid.TOKEN_DEG
    return _Plan(size, maps, seen[:, first : last + 1], centre_deg)


@lru_cache(maxsize=4)
def _panorama_plan(extent: Extent, pitch_deg: float, roll_deg: float) -> _Plan:
    size = (
        math.ceil(extent.width_deg * grid.PX_PER_DEG - 0.1),
        math.ceil(extent.height_deg * grid.PX_PER_DEG - 0.1),
    )
    source_px, inside = extent.project(grid.band_rays() @ level_from_camera(pitch_deg, roll_deg), *size)
    return _Plan(size, (source_px.astype(np.float32), None), grid.seen_tokens(inside))
