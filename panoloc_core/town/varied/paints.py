"""The dull colours and the dirt of real streets."""

from __future__ import annotations

from functools import lru_cache

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.town.canvas import Canvas, Colour, hsv
from panoloc_core.town.surfaces import Floats

_NOISE_PX = 512


def drab(rng: np.random.Generator, vivid_odds: float = 0.2) -> Colour:
    """Mostly black, grey or white with a slight tint, as cars, coats and posts are."""
    if rng.random() < vivid_odds:
        hue = rng.choice([0.0, 0.6, rng.random()]) + rng.normal(0, 0.02)
        return hsv(hue, rng.uniform(0.4, 0.9), rng.uniform(0.2, 0.8))
    return hsv(rng.choice([0.1, 0.6]), rng.uniform(0, 0.25), 0.07 + 0.88 * rng.random() ** 1.7)


def mottle(x: Array, y: Array) -> Floats:
    """Noise with a deviation of 1 and detail at every scale from 1 to 512. `x` and `y` are 2-D."""
    x, y = (np.asarray(axis % _NOISE_PX, np.float32) for axis in (x, y))
    return np.asarray(cv2.remap(_noise(), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP), np.float32)


@lru_cache(maxsize=1)
def _noise() -> Floats:
    """It tiles, and its spectrum falls as 1/f, as that of photographs does."""
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(_NOISE_PX)] * 2))
    white = np.fft.fft2(np.random.default_rng(0).normal(size=frequency.shape))
    noise = np.fft.ifft2(white / (frequency + 4 / _NOISE_PX)).real
    return np.asarray(noise / noise.std(), np.float32)


def stains(rng: np.random.Generator, canvas: Canvas, stretch: float = 1.0) -> Floats:
    """`mottle` for each texel of a canvas, drawn out downward by `stretch`."""
    columns, rows = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in canvas.alpha.shape[::-1]))
    return mottle(columns + rng.uniform(0, _NOISE_PX), rows / stretch + rng.uniform(0, _NOISE_PX))


def age(rng: np.random.Generator, canvas: Canvas) -> None:
    """Fade a wall's colours, streak it with soot, and fill its dark panes with reflections."""
    rgb = canvas.rgb.astype(np.float32) / 255
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
    rgb = (grey + (rgb - grey) * rng.uniform(0.25, 1)) ** rng.uniform(1, 1.8)
    soot = rng.uniform(0.02, 0.2) * stains(rng, canvas, rng.uniform(1, 5))
    reflections = rng.uniform(0, 0.6) * stains(rng, canvas) * (grey[..., 0] < 0.33)
    canvas.rgb[:] = (255 * rgb * np.exp(soot + reflections)[..., None]).clip(0, 255)
