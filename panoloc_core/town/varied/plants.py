"""Trees in leaf and bare, conifers, bushes, hedges and grass."""

from __future__ import annotations

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.town.canvas import Canvas, Colour, hsv
from panoloc_core.town.varied.paints import stains

_TREE_PX = 512


def leaf_colour(rng: np.random.Generator) -> Colour:
    hue = rng.uniform(0.16, 0.33) if rng.random() < 0.8 else rng.uniform(0.04, 0.15)
    return hsv(hue, rng.uniform(0.25, 0.7), rng.uniform(0.16, 0.48))


def paint_tree(rng: np.random.Generator, bare: bool) -> Canvas:
    """A square with the trunk's foot in the middle of its lower edge."""
    bark = hsv(rng.uniform(0.05, 0.16), rng.uniform(0.1, 0.45), rng.uniform(0.12, 0.45))
    canvas = Canvas((1, 1), _TREE_PX, bark, cutout=True)
    limbs = _grow(rng, forks=int(rng.integers(8, 11)) if bare else 7)
    ends = np.concatenate([end for _, end in limbs])
    stretch = 0.45 / np.abs(ends.real).max(), 0.93 / ends.imag.max()

    def pixels(points: Array) -> Array:
        across, down = 0.5 + points.real * stretch[0], 1 - points.imag * stretch[1]
        return np.stack([across * _TREE_PX, down * _TREE_PX], axis=-1)

    trunk_px = rng.uniform(9, 24)
    for fork, limb in enumerate(limbs):
        lines = np.stack([pixels(one) for one in limb], axis=1).astype(np.int32)
        cv2.polylines(canvas.alpha, list(lines), False, (255,), max(1, round(trunk_px * 0.62**fork)))
    canvas.rgb[:] = (canvas.rgb * np.exp(0.3 * stains(rng, canvas, 3))[..., None]).clip(0, 255)
    if not bare:
        tips = pixels(np.concatenate([end for _, end in limbs[3:]]))
        _leaves(rng, canvas, rng.permutation(tips)[:400], rng.uniform(7, 16), int(rng.integers(25, 110)))
    return canvas


def _grow(rng: np.random.Generator, forks: int) -> list[tuple[Array, Array]]:
    """The starts and ends of the limbs after each fork, as complex numbers: across + up * 1j."""
    spread_rad, shrink = rng.uniform(0.3, 0.6), rng.uniform(0.72, 0.86)
    starts, steps = np.zeros(1, complex), np.array([1j * rng.uniform(0.7, 1.6)])
    limbs = [(starts, starts + steps)]
    for fork in range(forks):
        children = 3 if fork < 2 else 2
        turns_rad = np.tile(np.linspace(-1, 1, children), len(steps)) * spread_rad
        starts, steps = np.repeat(starts + steps, children), np.repeat(steps / np.abs(steps), children)
        steps = steps * np.exp(1j * (turns_rad + rng.normal(0, 0.25, len(steps)))) + 0.1j
        steps *= shrink**fork * rng.uniform(0.5, 1.2, len(steps))
        limbs.append((starts, starts + steps))
    return limbs


def paint_bush(rng: np.random.Generator, pointed: bool) -> Canvas:
    """A dome of leaves down to the ground, or a conifer's cone."""
    canvas = Canvas((1, 1), _TREE_PX // 2, leaf_colour(rng), cutout=True)
    up = rng.random(260) ** 1.4
    across = rng.uniform(-1, 1, len(up)) * (1 - up if pointed else np.sqrt(1 - up**2))
    _leaves(rng, canvas, np.column_stack([0.5 + 0.42 * across, 1 - 0.92 * up]) * len(canvas.alpha), 6, 60)
    return canvas


def paint_hedge(rng: np.random.Generator) -> Canvas:
    """Four times as long as it is high."""
    canvas = Canvas((4, 1), 96, leaf_colour(rng), cutout=True)
    _leaves(rng, canvas, rng.uniform((0, 16), (384, 100), (600, 2)), rng.uniform(3, 6), 50)
    return canvas


def paint_grass(rng: np.random.Generator) -> Canvas:
    canvas = Canvas((1, 1), 256, hsv(rng.uniform(0.14, 0.3), rng.uniform(0.35, 0.7), rng.uniform(0.25, 0.5)))
    canvas.rgb[:] = (canvas.rgb * np.exp(stains(rng, canvas)[..., None] * (0.2, 0.12, 0.15))).clip(0, 255)
    return canvas


def _leaves(rng: np.random.Generator, canvas: Canvas, clumps_px: Array, radius_px: float, count: int) -> None:
    """`count` leaves round each of (N, 2) points. Each clump is lit from above, and hides the earlier."""
    offsets = rng.normal(0, 1, (len(clumps_px), count, 2)).clip(-2, 2)
    light = (
        rng.normal(0, 0.25, (len(clumps_px), 1))
        - 0.3 * offsets[..., 1]
        + rng.normal(0, 0.3, offsets.shape[:2])
    )
    colours = (np.exp(light).reshape(-1, 1, 1) * leaf_colour(rng)).clip(0, 255)
    corners_px = (clumps_px[:, None] + radius_px * offsets).reshape(-1, 1, 2)
    leaves_px = (corners_px + np.array([(0, 0), (1, 0), (0, 1), (1, 1), (2, 1)])).astype(int)
    x, y = np.moveaxis(leaves_px.clip(0, np.array(canvas.alpha.shape[::-1]) - 1), -1, 0)
    canvas.rgb[y, x], canvas.alpha[y, x] = colours, 255
