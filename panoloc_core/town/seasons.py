"""Turns a town's summer into a wet late autumn."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from panoloc_core.labels import Category
from panoloc_core.town.canvas import Canvas, smooth_noise
from panoloc_core.town.light import Light
from panoloc_core.town.surfaces import Quad, Vec2

DULL = Light(
    sun_azimuth_deg=230,
    sun_elevation_deg=14,
    sun=(0, 0, 0),  # behind cloud, so the survey's shadows are gone
    ambient=(0.6, 0.62, 0.68),  # about half of noon's light, and bluer
    zenith=(122, 128, 140),
    horizon=(186, 184, 182),
    cloud=(166, 168, 174),
    cloud_cover=0.85,
)

_FELLED_ODDS = 0.25  # enough to change most streets
_DEAD_LEAF_GAIN = (1.35, 0.85, 0.45)  # from grey to brown
_LEAVES_LEFT = (0.1, 0.6)  # from nearly bare to thinned
_WET_GAIN = (0.62, 0.64, 0.7)  # water darkens asphalt and mirrors the sky


def fell_trees(rng: np.random.Generator, quads: Sequence[Quad]) -> list[Quad]:
    """The quads without those of some whole trees."""
    trunks = sorted({_centre_m(quad) for quad in quads if quad.category == Category.NATURE})
    felled = {trunk for trunk in trunks if rng.random() < _FELLED_ODDS}
    return [quad for quad in quads if quad.category != Category.NATURE or _centre_m(quad) not in felled]


def wither_leaves(rng: np.random.Generator, quads: Sequence[Quad], canvases: Sequence[Canvas]) -> None:
    """Repaint the crowns' textures brown, and drop most of their leaves."""
    crowns = {quad.texture for quad in quads if quad.category == Category.NATURE and quad.corner_m[2] > 0}
    for texture in sorted(crowns):
        canvas = canvases[texture]
        grey = cv2.cvtColor(canvas.rgb, cv2.COLOR_RGB2GRAY)
        canvas.rgb[:] = np.minimum(grey[..., None] * np.array(_DEAD_LEAF_GAIN), 255)
        clumps = smooth_noise(rng, canvas.alpha.shape, cell_px=6)
        canvas.alpha[clumps > np.quantile(clumps, rng.uniform(*_LEAVES_LEFT))] = 0


def wet_ground(ground: Canvas) -> None:
    ground.rgb[:] = cv2.transform(ground.rgb, np.diag(_WET_GAIN))


def _centre_m(quad: Quad) -> Vec2:
    """East and north to the centimetre. All the cards of a tree are centred on its trunk."""
    east_m, north_m, _ = np.add(quad.corner_m, np.add(quad.right_m, quad.up_m) / 2).round(2).tolist()
    return east_m, north_m
