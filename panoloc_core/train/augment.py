"""Views cut from a panorama and made to look like another camera on another day."""

from dataclasses import replace

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.warp import MIN_TOKENS, Strip
from panoloc_core.geometry import grid
from panoloc_core.inputs.images import decode_jpeg, encode_jpeg


def frame_like(band: Strip, random: np.random.Generator) -> tuple[int, Strip]:
    """A view's first column in the band, and the view."""
    first, strip = _crop(band, random)
    return first, Strip.from_fine(other_day(strip.fine, random), strip.seen)


def _crop(band: Strip, random: np.random.Generator) -> tuple[int, Strip]:
    """What a roughly level camera with a lens of 40° to 120° would see."""
    width = int(random.integers(8, grid.MAX_VIEW_COLUMNS + 1))
    first = int(random.choice(np.flatnonzero(band.seen.any(axis=0)))) - width // 2
    strip = band.columns(first, width)
    elevations_deg = grid.TOP_DEG - (np.arange(grid.ROWS) + 0.5) * grid.TOKEN_DEG
    half_height_deg = width * grid.TOKEN_DEG / 2 * random.uniform(0.6, 0.9)
    seen = strip.seen & (np.abs(elevations_deg - random.uniform(0, 8)) < half_height_deg)[:, None]
    return first, replace(strip, seen=seen) if seen.sum() >= MIN_TOKENS else strip


def other_day(rgb: Array, random: np.random.Generator) -> Array:
    """Change saturation, gamma, white balance and exposure; add patchy light, blur, noise and JPEG."""
    image = rgb.astype(np.float32) / 255
    grey = image.mean(axis=2, keepdims=True)
    image = (grey + (image - grey) * random.uniform(0, 1.3)).clip(0, 1) ** random.uniform(0.6, 1.6)
    light = (
        np.exp(random.normal(0, 0.25, (4, 6, 1))) * random.uniform(0.85, 1.15, 3) * random.uniform(0.7, 1.2)
    )
    image *= cv2.resize(light.astype(np.float32), rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    image = cv2.GaussianBlur(image, (0, 0), random.uniform(0.4, 1.8))
    image += random.standard_normal(image.shape, np.float32) * random.uniform(0, 0.03)
    return decode_jpeg(encode_jpeg((image * 255).clip(0, 255).astype(np.uint8), int(random.integers(40, 96))))
