"""Texture painting in metres, with x to the right and y up."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from panoloc_core.town.surfaces import Floats, Vec2

Colour = tuple[float, float, float]
TEXEL_BLOCK_PX = 32
"""Texture sides are multiples of this, so that no mip level mixes two textures of an atlas."""

WHITE: Colour = (238, 236, 228)
BLACK: Colour = (28, 28, 32)
_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_TRIPLEX)
_SUBPIXEL_BITS = 4


def hsv(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(hue % 1.0, saturation, value)
    return (255 * red, 255 * green, 255 * blue)


def shade(colour: Colour, gain: float) -> Colour:
    return (min(255, colour[0] * gain), min(255, colour[1] * gain), min(255, colour[2] * gain))


def vivid(rng: np.random.Generator) -> Colour:
    return hsv(rng.random(), rng.uniform(0.45, 0.85), rng.uniform(0.4, 0.85))


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], cell_px: float) -> Floats:
    """Value noise in about [-1, 1]."""
    cells = rng.random((int(shape[0] / cell_px) + 2, int(shape[1] / cell_px) + 2), np.float32) * 2 - 1
    return np.asarray(cv2.resize(cells, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC), np.float32)


class Canvas:
    """An RGB texture. A cut-out one starts transparent, and becomes opaque where it is painted."""

    def __init__(self, size_m: Vec2, px_per_m: float, colour: Colour, cutout: bool = False) -> None:
        width, height = (max(1, round(side * px_per_m / TEXEL_BLOCK_PX)) * TEXEL_BLOCK_PX for side in size_m)
        self.width_m, self.height_m = size_m
        self.rgb: NDArray[np.uint8] = np.empty((height, width, 3), np.uint8)
        cv2.rectangle(self.rgb, (0, 0), (width, height), colour, -1)
        self.alpha: NDArray[np.uint8] = np.full((height, width), 0 if cutout else 255, np.uint8)
        self._scale = (width / self.width_m, height / self.height_m)

    def rect(self, x_m: float, y_m: float, width_m: float, height_m: float, colour: Colour) -> None:
        window = self._window(x_m, y_m, width_m, height_m)
        self.rgb[window] = colour
        self.alpha[window] = 255

    def darken(self, x_m: float, y_m: float, width_m: float, height_m: float, gain: float) -> None:
        window = self._window(x_m, y_m, width_m, height_m)
        self.rgb[window] = self.rgb[window] * np.float32(gain)

    def polygon(self, points_m: Sequence[Vec2], colour: Colour) -> None:
        (scale_x, scale_y), unit = self._scale, 1 << _SUBPIXEL_BITS
        points_px = [(x * scale_x - 0.5, (self.height_m - y) * scale_y - 0.5) for x, y in points_m]
        fixed = (np.array(points_px) * unit).astype(np.int32)
        cv2.fillPoly(self.rgb, [fixed], colour, cv2.LINE_AA, _SUBPIXEL_BITS)
        cv2.fillPoly(self.alpha, [fixed], (255,), cv2.LINE_8, _SUBPIXEL_BITS)

    def ellipse(self, x_m: float, y_m: float, radius_x_m: float, radius_y_m: float, colour: Colour) -> None:
        (scale_x, scale_y), unit = self._scale, 1 << _SUBPIXEL_BITS
        centre = (int((x_m * scale_x - 0.5) * unit), int(((self.height_m - y_m) * scale_y - 0.5) * unit))
        axes = (int(radius_x_m * scale_x * unit), int(radius_y_m * scale_y * unit))
        cv2.ellipse(self.rgb, centre, axes, 0, 0, 360, colour, -1, cv2.LINE_AA, _SUBPIXEL_BITS)
        cv2.ellipse(self.alpha, centre, axes, 0, 0, 360, (255,), -1, cv2.LINE_8, _SUBPIXEL_BITS)

    def text(self, words: str, centre_m: Vec2, box_m: Vec2, colour: Colour, font: int = 0) -> None:
        """Letter `words` at the box's height, squeezed if they would exceed its width."""
        ink = np.zeros((72, 48 * len(words) + 16), np.uint8)
        cv2.putText(ink, words, (8, 50), _FONTS[font % len(_FONTS)], 1.3, (255,), 3, cv2.LINE_AA)
        left, top, width, height = cv2.boundingRect(ink)
        width_m = min(box_m[0], box_m[1] * 1.2 * width / height)
        target = self.rgb[
            self._window(centre_m[0] - width_m / 2, centre_m[1] - box_m[1] / 2, width_m, box_m[1])
        ]
        letters = ink[top : top + height, left : left + width]
        cover = cv2.resize(letters, (target.shape[1], target.shape[0]), interpolation=cv2.INTER_AREA)
        target[:] = target + cover[..., None] / 255.0 * (np.array(colour) - target)

    def masonry(self, rng: np.random.Generator, unit_m: Vec2, contrast: float, joint_gain: float) -> None:
        """Shade the whole canvas as staggered bricks, blocks or slabs."""
        height, width = self.alpha.shape
        unit_x, unit_y = (
            max(3, round(side * scale)) for side, scale in zip(unit_m, self._scale, strict=True)
        )
        units = 1 + contrast * (rng.random((height // unit_y + 1, width // unit_x + 2), np.float32) * 2 - 1)
        gain = np.repeat(units, unit_x, axis=1)
        gain[:, ::unit_x] = joint_gain
        gain[1::2] = np.roll(gain[1::2], unit_x // 2, axis=1)
        gain = np.repeat(gain[:, :width], unit_y, axis=0)[:height]
        gain[::unit_y] = joint_gain
        self._multiply(gain)

    def weather(self, rng: np.random.Generator, stains: float, grain: float) -> None:
        """Add metre-scale stains and texel-scale grain."""
        gain = 1 + stains * smooth_noise(rng, self.alpha.shape, 2.0 * self._scale[0])
        self._multiply(gain + 2 * grain * (rng.random(self.alpha.shape, np.float32) - 0.5))

    def _multiply(self, gain: NDArray[np.floating]) -> None:
        gains = cv2.cvtColor(np.ascontiguousarray(gain, np.float32), cv2.COLOR_GRAY2RGB)
        self.rgb[:] = cv2.multiply(self.rgb, gains, dtype=cv2.CV_8U)

    def _window(self, x_m: float, y_m: float, width_m: float, height_m: float) -> tuple[slice, slice]:
        (scale_x, scale_y), top_m = self._scale, self.height_m - y_m - height_m
        left, top = max(0, round(x_m * scale_x)), max(0, round(top_m * scale_y))
        right, bottom = round((x_m + width_m) * scale_x), round((top_m + height_m) * scale_y)
        return slice(top, max(top + 1, bottom)), slice(left, max(left + 1, right))
