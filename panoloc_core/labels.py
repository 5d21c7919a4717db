"""What the pixels of a mask, and of a quantized depth image, mean."""

from enum import IntEnum

import numpy as np

from panoloc_core.arrays import Array

UNKNOWN = 255  # not seen, or not labelled
DEPTH_EDGES_M = (4.0, 6.5, 10.0, 16.0, 25.0, 40.0, 80.0)  # the last bin has the sky
LABELS = len(DEPTH_EDGES_M) + 1  # no image of labels has more values


class Category(IntEnum):
    """The seven categories of table 3.1 in Orhan's thesis."""

    CONSTRUCTION = 0
    SKY = 1
    OBJECT = 2
    PERSON = 3
    NATURE = 4
    VEHICLE = 5
    FLAT = 6


PASSING = [Category.PERSON, Category.VEHICLE]
MASK_COLOURS = np.zeros((256, 3), np.uint8)
MASK_COLOURS[: len(Category)] = [
    (150, 140, 130),
    (130, 190, 240),
    (250, 210, 40),
    (220, 20, 60),
    (70, 150, 60),
    (30, 50, 170),
    (120, 70, 130),
]
DEPTH_COLOURS = np.zeros((256, 3), np.uint8)
DEPTH_COLOURS[:LABELS] = np.linspace((255, 235, 150), (30, 30, 90), LABELS)


def depth_bins(depth_m: Array) -> Array:
    """Bins that widen with distance, as a step sideways changes what is near the most. NaN is UNKNOWN."""
    bins = sum((depth_m >= edge).view(np.uint8) for edge in DEPTH_EDGES_M)
    return np.where(np.isnan(depth_m), np.uint8(UNKNOWN), bins)


def pack_labels(mask: Array, bins: Array) -> Array:
    """Both in one byte, of which UNKNOWN fills its half."""
    return np.asarray(mask & 15 | bins << 4)


def unpack_labels(packed: Array) -> tuple[Array, Array]:
    mask, bins = (np.where(half < LABELS, half, np.uint8(UNKNOWN)) for half in (packed & 15, packed >> 4))
    return mask, bins
