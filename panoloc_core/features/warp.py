"""Putting frames and panoramas on the shared angular grid."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.grid import (
    FINE_PX,
    MAX_VIEW_COLUMNS,
    NARROW,
    PATCH_PX,
    ROWS,
    WIDE,
    Grid,
    seen_tokens,
)
from panoloc_core.geometry.rotations import level_from_camera
from panoloc_core.geometry.sphere import Extent

MIN_TOKENS = 24
MIN_IMAGE_PX = 32
_NARROW_UP_TO_COLUMNS = 20  # lenses of up to 78°; a wider one would cost the backbone over 230 tokens


@dataclass(frozen=True)
class Strip:
    """A level part of the band: RGB pixels, and which of its (ROWS, columns) tokens the source had."""

    pixels: Array
    seen: Array
    centre_deg: float = 0.0  # azimuth of its middle, from the optical axis
    finer: Array | None = None
    grid: Grid = WIDE
    narrow: "Strip | None" = None  # the same view on the narrow grid, if it suits that grid

    @classmethod
    def from_fine(cls, fine: Array, seen: Array) -> "Strip":
        return cls(shrink(fine, (seen.shape[1] * PATCH_PX, ROWS * PATCH_PX)), seen, finer=fine)

    @property
    def fine(self) -> Array:
        """The same pixels at the resolution for keypoints. Only what is pooled has none."""
        assert self.finer is not None
        return self.finer

    @property
    def left_deg(self) -> float:
        return float(self.centre_deg - self.seen.shape[1] * self.grid.token_deg / 2)

    def columns(self, first: int, count: int) -> "Strip":
        """Some columns of a full circle, wrapping round the seam."""

        def cut(array: Array) -> Array:
            step = array.shape[1] // self.grid.columns
            return array.take(np.arange(first * step, (first + count) * step), axis=1, mode="wrap")

        finer = None if self.finer is None else cut(self.finer)
        return Strip(cut(self.pixels), cut(self.seen), finer=finer, grid=self.grid)


@dataclass(frozen=True)
class _Remap:
    """How one strip's pixels are taken from a source image."""

    grid: Grid
    size: tuple[int, int]  # to which the source is first shrunk, against aliasing
    maps: tuple[Any, Any]  # where each pixel comes from, as cv2.remap takes it
    seen: Array
    centre_deg: float = 0.0

    def __call__(self, image: Array) -> Strip:
        source = shrink(image, self.size)
        pixels = cv2.remap(source, *self.maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return Strip(pixels, self.seen, self.centre_deg, grid=self.grid)


@dataclass(frozen=True)
class _Plan:
    fine: _Remap
    wide: _Remap
    narrow: _Remap | None

    def __call__(self, image: Array) -> Strip:
        image = _halved(image, self.fine.size)
        narrow = self.narrow(image) if self.narrow else None
        return replace(self.wide(image), finer=self.fine(image).pixels, narrow=narrow)


def shrink(image: Array, size: tuple[int, int]) -> Array:
    """Area averaging. Halving first is several times faster than one odd ratio."""
    image = _halved(image, size)
    return cv2.resize(
        image, size, interpolation=cv2.INTER_AREA if size[0] <= image.shape[1] else cv2.INTER_CUBIC
    )


def _halved(image: Array, size: tuple[int, int]) -> Array:
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return image


def warp_frame(image: Array, camera: Camera) -> Strip:
    """What an RGB frame shows of the band, as a panorama taken at its place would show it."""
    return _frame_plan(camera, image.shape[1], image.shape[0])(image)


def warp_panorama(image: Array, extent: Extent, pitch_deg: float, roll_deg: float) -> Strip:
    """The whole band of an equirectangular RGB image, levelled."""
    return _panorama_plan(extent, pitch_deg, roll_deg)(image)


@lru_cache(maxsize=32)
def _frame_plan(camera: Camera, width: int, height: int) -> _Plan:
    if min(width, height) < MIN_IMAGE_PX:
        raise PanolocError(f"the image is {width}x{height}; it must be at least {MIN_IMAGE_PX} pixels a side")
    lens = camera.resized(width, height)
    tilt = level_from_camera(camera.pitch_deg, camera.roll_deg)
    seen = {
        grid: seen_tokens(lens.project(grid.band_rays(MAX_VIEW_COLUMNS) @ tilt)[1]) for grid in (WIDE, NARROW)
    }
    if seen[WIDE].sum() < MIN_TOKENS:
        raise PanolocError(
            "the camera sees too little of the band from 20° below to 40° above the horizon "
            f"({seen[WIDE].sum()} cells of 5°, and {MIN_TOKENS} are needed): "
            "its view is too narrow or too steep"
        )

    def remap(grid: Grid, token_px: int) -> _Remap:
        first, last = np.flatnonzero(seen[grid].any(axis=0))[[0, -1]]
        x, y = (min(1.0, math.degrees(token_px / grid.token_deg) / focal) for focal in (lens.fx, lens.fy))
        size = max(1, round(width * x)), max(1, round(height * y))
        rays = grid.band_rays(MAX_VIEW_COLUMNS, token_px)[:, first * token_px : (last + 1) * token_px]
        source_px = (lens.project(rays @ tilt)[0] + 0.5) * np.divide(size, (width, height)) - 0.5
        source_px = source_px.clip(-1, size).astype(np.float32)
        # OpenCV 4 samples at 32nds of a pixel and OpenCV 5 anywhere. In fixed point, both give the same.
        maps = cv2.convertMaps(source_px[..., 0], source_px[..., 1], cv2.CV_16SC2)
        centre_deg = float(first + last + 1 - MAX_VIEW_COLUMNS) / 2 * grid.token_deg
        return _Remap(grid, size, maps, seen[grid][:, first : last + 1], centre_deg)

    is_narrow = seen[NARROW].any(axis=0).sum() <= _NARROW_UP_TO_COLUMNS
    gains_tokens = seen[NARROW].sum() > seen[WIDE].sum()  # not so for a camera that looks above that grid
    narrow = remap(NARROW, PATCH_PX) if is_narrow and gains_tokens else None
    return _Plan(remap(WIDE, FINE_PX), remap(WIDE, PATCH_PX), narrow)


@lru_cache(maxsize=4)
def _panorama_plan(extent: Extent, pitch_deg: float, roll_deg: float) -> _Plan:
    def remap(grid: Grid, token_px: int) -> _Remap:
        width, height = (
            math.ceil(deg * token_px / grid.token_deg - 0.1) for deg in (extent.width_deg, extent.height_deg)
        )
        rays = grid.band_rays(token_px=token_px) @ level_from_camera(pitch_deg, roll_deg)
        source_px, inside = extent.project(rays, width, height)
        return _Remap(grid, (width, height), (source_px.astype(np.float32), None), seen_tokens(inside))

    return _Plan(remap(WIDE, FINE_PX), remap(WIDE, PATCH_PX), remap(NARROW, PATCH_PX))
