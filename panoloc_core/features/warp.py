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
    finer: Array | None = None

    @classmethod
    def from_fine(cls, fine: Array, seen: Array) -> "Strip":
        return cls(shrink(fine, (seen.shape[1] * grid.PATCH_PX, grid.ROWS * grid.PATCH_PX)), seen, finer=fine)

    @property
    def fine(self) -> Array:
        """The same pixels at the resolution for keypoints. Only what is pooled has none."""
        assert self.finer is not None
        return self.finer

    @property
    def left_deg(self) -> float:
        return float(self.centre_deg - self.seen.shape[1] * grid.TOKEN_DEG / 2)

    def columns(self, first: int, count: int) -> "Strip":
        """Some columns of a full circle, wrapping round the seam."""

        def cut(array: Array) -> Array:
            step = array.shape[1] // grid.COLUMNS
            return array.take(np.arange(first * step, (first + count) * step), axis=1, mode="wrap")

        return Strip(cut(self.pixels), cut(self.seen), finer=None if self.finer is None else cut(self.finer))


@dataclass(frozen=True)
class _Plan:
    # For the fine pixels and then the others: the size to which the source is first shrunk, against aliasing,
    # and where each pixel comes from, as cv2.remap takes it.
    steps: list[tuple[tuple[int, int], Any, Any]]
    seen: Array
    centre_deg: float = 0.0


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
    return _apply(_frame_plan(camera, image.shape[1], image.shape[0]), image)


def warp_panorama(image: Array, extent: Extent, pitch_deg: float, roll_deg: float) -> Strip:
    """The whole band of an equirectangular RGB image, levelled."""
    return _apply(_panorama_plan(extent, pitch_deg, roll_deg), image)


def _apply(plan: _Plan, image: Array) -> Strip:
    image = _halved(image, plan.steps[0][0])
    fine, pixels = (
        cv2.remap(shrink(image, size), xy, fractions, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for size, xy, fractions in plan.steps
    )
    return Strip(pixels, plan.seen, plan.centre_deg, fine)


@lru_cache(maxsize=32)
def _frame_plan(camera: Camera, width: int, height: int) -> _Plan:
    if min(width, height) < MIN_IMAGE_PX:
        raise PanolocError(f"the image is {width}x{height}; it must be at least {MIN_IMAGE_PX} pixels a side")
    lens = camera.resized(width, height)
    tilt = level_from_camera(camera.pitch_deg, camera.roll_deg)
    seen = grid.seen_tokens(lens.project(grid.band_rays(grid.MAX_VIEW_COLUMNS) @ tilt)[1])
    if seen.sum() < MIN_TOKENS:
        raise PanolocError(
            "the camera sees too little of the band from 20° below to 40° above the horizon "
            f"({seen.sum()} cells of 5°, and {MIN_TOKENS} are needed): its view is too narrow or too steep"
        )
    first, last = np.flatnonzero(seen.any(axis=0))[[0, -1]]
    steps = []
    for token_px in (grid.FINE_PX, grid.PATCH_PX):
        x, y = (min(1.0, math.degrees(token_px / grid.TOKEN_DEG) / focal) for focal in (lens.fx, lens.fy))
        size = max(1, round(width * x)), max(1, round(height * y))
        rays = grid.band_rays(grid.MAX_VIEW_COLUMNS, token_px)[:, first * token_px : (last + 1) * token_px]
        source_px = (lens.project(rays @ tilt)[0] + 0.5) * np.divide(size, (width, height)) - 0.5
        source_px = source_px.clip(-1, size).astype(np.float32)
        # OpenCV 4 samples at 32nds of a pixel and OpenCV 5 anywhere. In fixed point, both give the same.
        steps.append((size, *cv2.convertMaps(source_px[..., 0], source_px[..., 1], cv2.CV_16SC2)))
    centre_deg = float(first + last + 1 - grid.MAX_VIEW_COLUMNS) / 2 * grid.TOKEN_DEG
    return _Plan(steps, seen[:, first : last + 1], centre_deg)


@lru_cache(maxsize=4)
def _panorama_plan(extent: Extent, pitch_deg: float, roll_deg: float) -> _Plan:
    steps = []
    for token_px in (grid.FINE_PX, grid.PATCH_PX):
        width, height = (
            math.ceil(deg * token_px / grid.TOKEN_DEG - 0.1) for deg in (extent.width_deg, extent.height_deg)
        )
        rays = grid.band_rays(token_px=token_px) @ level_from_camera(pitch_deg, roll_deg)
        source_px, inside = extent.project(rays, width, height)
        steps.append(((width, height), source_px.astype(np.float32), None))
    return _Plan(steps, grid.seen_tokens(inside))
