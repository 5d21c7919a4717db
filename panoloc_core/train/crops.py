"""Images with a value for each pixel, cut into the strips that the backbone sees."""

from pathlib import Path

import cv2
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import DEFAULT_MODEL, Backbone, BuildConfig
from panoloc_core.errors import PanolocError, about
from panoloc_core.features.masks import resized_labels
from panoloc_core.features.warp import Strip, shrink
from panoloc_core.geometry import grid
from panoloc_core.inputs.images import read_rgb
from panoloc_core.nets.catalog import find_descriptor
from panoloc_core.train.augment import other_day
from panoloc_core.train.running import Running

_HEIGHT, _WIDTH = grid.ROWS * grid.PATCH_PX, grid.WINDOW_COLUMNS * grid.PATCH_PX
_ZOOMS = (0.7, 1.6)


def default_backbone(config: BuildConfig, name: Backbone = DEFAULT_MODEL) -> Running:
    return Running(find_descriptor(name).network, config, [])


def read_image(path: Path, panoramic: bool) -> Array:
    with about(path):
        rgb = read_rgb(path)
        if panoramic and abs(rgb.shape[1] / len(rgb) - 2) > 0.02:
            raise PanolocError("a whole panorama is twice as wide as it is high")
    return rgb


def check_shapes(path: Path, truth: Array, rgb: Array) -> None:
    if abs(truth.shape[1] * len(rgb) / (len(truth) * rgb.shape[1]) - 1) > 0.02:
        raise PanolocError(f"{path}: it is {truth.shape[1]}x{len(truth)}, which is not its image's shape")


def whole(rgb: Array) -> Strip:
    """A perspective image as one frame's tokens."""
    columns = int(np.clip(round(grid.ROWS * rgb.shape[1] / len(rgb)), 2, grid.MAX_VIEW_COLUMNS))
    return Strip(shrink(rgb, (columns * grid.PATCH_PX, _HEIGHT)), np.ones((grid.ROWS, columns), bool))


def random_crop(
    rgb: Array, truth: Array, unknown: float, panoramic: bool, random: np.random.Generator
) -> tuple[Strip, Array]:
    """A window's strip, and its truth. What lies outside the image is not seen."""
    if panoramic:
        height = round(180 * grid.PX_PER_DEG)
        top = round((90 - grid.TOP_DEG) * grid.PX_PER_DEG)
    else:
        height = round(_HEIGHT * np.exp(random.uniform(*np.log(_ZOOMS))))
        top = round(random.uniform() * (height - _HEIGHT))
    size = max(round(height * rgb.shape[1] / len(rgb)), 4 * grid.PATCH_PX), height
    rows = np.arange(_HEIGHT) + top
    columns = (np.arange(_WIDTH) + round(random.uniform() * (size[0] - _WIDTH)))[:: random.choice([-1, 1])]
    inside = np.outer((rows >= 0) & (rows < height), (columns >= 0) & (columns < size[0]))
    where, seen = np.ix_(rows.clip(0, height - 1), columns.clip(0, size[0] - 1)), grid.seen_tokens(inside)
    pixels = shrink(rgb, size)[where]
    if random.random() < 0.4:
        pixels = cv2.addWeighted(pixels, 0.4, other_day(pixels, random), 0.6, 0)
    inside &= seen.repeat(grid.PATCH_PX, axis=0).repeat(grid.PATCH_PX, axis=1)
    truth = np.where(inside, resized_labels(truth, size)[where], unknown).astype(truth.dtype)
    return Strip(pixels, seen), truth
