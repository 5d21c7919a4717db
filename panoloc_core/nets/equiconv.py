"""Equirectangular convolution (Orhan's section 3.1.1): a 3x3 kernel that lies on the sphere."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from panoloc_core.arrays import Array


@lru_cache
def kernel_pixels(height: int, width: int) -> Array:
    """(9, height, width, 2): the x and y that each tap reads. Pixel centres are whole numbers.

    The taps lie on the tangent plane, a pixel of the equator apart. Equation 3.4 swaps its two angles: the
    kernel is lifted to its latitude about x, and then turned to its longitude about y.
    """
    down, right = np.mgrid[-1:2, -1:2].reshape(2, 9, 1, 1)
    x, y = right * np.tan(2 * np.pi / width), -down * np.tan(np.pi / height)
    latitude = np.pi * (0.5 - (np.arange(height)[:, None] + 0.5) / height)
    up, ahead = np.sin(latitude) + y * np.cos(latitude), np.cos(latitude) - y * np.sin(latitude)
    columns = (np.arange(width) + np.arctan2(x, ahead) * width / (2 * np.pi) + 0.5) % width - 0.5
    rows = (0.5 - np.arctan2(up, np.hypot(x, ahead)) / np.pi) * height - 0.5
    return np.stack(np.broadcast_arrays(columns, rows), axis=-1)


def pad_sphere(images: Tensor) -> Tensor:
    """A pixel all round. Past the seam lies the other edge, and past a pole the same row, half a turn on."""
    half = images.shape[3] // 2
    top, bottom = (
        torch.cat([r[..., half:], r[..., :half]], 3) for r in (images[:, :, :1], images[:, :, -1:])
    )
    images = torch.cat([top, images, bottom], 2)
    return torch.cat([images[..., -1:], images, images[..., :1]], 3)


class EquiConv(nn.Conv2d):
    """It has the weights of a standard convolution, which it equals at the equator."""

    taps: Tensor

    def __init__(self, inputs: int, outputs: int, height: int) -> None:
        super().__init__(inputs, outputs, 3, bias=False)
        size = np.array([2 * height, height])
        taps = (2 * kernel_pixels(height, 2 * height) + 1 - size) / (size + 2)
        self.register_buffer(
            "taps", torch.tensor(taps.reshape(1, -1, 2 * height, 2)).float(), persistent=False
        )

    def forward(self, images: Tensor) -> Tensor:
        count, _, height, width = images.shape
        taps = functional.grid_sample(
            pad_sphere(images), self.taps.expand(count, -1, -1, -1), align_corners=False
        )
        return (self.weight.flatten(1) @ taps.reshape(count, -1, height * width)).reshape(
            count, -1, height, width
        )
