"""ALIKED (Zhao et al. 2023), from an image to its best keypoints in one graph of standard operators.

The published network enlarges four feature maps to the image's size and joins them. This one never makes that
map: the scores need only 8 channels of it, and the descriptors only some points.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from panoloc_core.nets.cnn import Weights, convolution

KEYPOINTS = 512
_RADIUS = 2
_TEMPERATURE = 0.1


def _square(radius: int) -> Tensor:
    """(x, y) of each pixel of a square, row by row."""
    steps = torch.arange(-radius, radius + 1.0)
    return torch.cartesian_prod(steps, steps).flip(1)


def _size(image: Tensor) -> Tensor:
    return torch.stack([torch.scalar_tensor(image.shape[axis], device=image.device) for axis in (3, 2)])


def _sample(image: Tensor, where: Tensor) -> Tensor:
    """(n, channels) at (n, 2) places, which run from 0 at the first pixel to 1 at the last.

    On a CPU, looking up whole rows is three times faster than GridSample.
    """
    table, size = image[0].flatten(1).T, _size(image)
    pixels = where.clamp(0.0, 1.0) * (size - 1)
    corner = torch.minimum(pixels.floor(), size - 2)
    across, down = (pixels - corner).chunk(2, 1)
    first = corner[:, 1] * size[0] + corner[:, 0]
    a, b, c, d = (functional.embedding((first + step).long(), table) for step in (0, 1, size[0], size[0] + 1))
    upper, lower = a + (b - a) * across, c + (d - c) * across
    return torch.add(upper, (lower - upper) * down)


class _Deformable(nn.Module):
    def __init__(self, weights: Weights, name: str, norm: str) -> None:
        super().__init__()
        self.offsets = convolution(weights, f"{name}.offset_conv")
        self.taps = convolution(weights, f"{name}.regular_conv", norm)
        self.square = nn.Buffer(_square(1))

    def forward(self, image: Tensor) -> Tensor:
        size, (height, width) = _size(image), image.shape[2:]
        down, across = torch.meshgrid(
            *(torch.arange(n, device=image.device) for n in (height, width)), indexing="ij"
        )
        pixels = torch.stack([across, down], -1).reshape(-1, 1, 2).float()
        offsets = self.offsets(image)[0].flatten(1).T.reshape(-1, 9, 2).flip(2)
        where = pixels + self.square + offsets.clamp(-size.max() / 4, size.max() / 4)
        taps = _sample(functional.pad(image, (1, 1, 1, 1)), (where.flatten(0, 1) + 1) / (size + 1))
        kernel = self.taps.weight.permute(0, 2, 3, 1).flatten(1)
        return functional.linear(taps.reshape(-1, kernel.shape[1]), kernel, self.taps.bias).T.reshape(
            1, -1, height, width
        )


class _Block(nn.Module):
    def __init__(self, weights: Weights, name: str) -> None:
        super().__init__()
        kind = convolution if f"{name}.conv1.weight" in weights else _Deformable
        self.first, self.second = (kind(weights, f"{name}.conv{n}", f"{name}.bn{n}") for n in (1, 2))
        has_shortcut = f"{name}.downsample.weight" in weights
        self.shortcut = convolution(weights, f"{name}.downsample") if has_shortcut else None

    def forward(self, image: Tensor) -> Tensor:
        path = self.second(functional.selu(self.first(image)))
        return functional.selu(path + self.shortcut(image) if self.shortcut else path)


class Aliked(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        levels = range(1, 5)
        self.blocks = nn.ModuleList(_Block(weights, f"block{n}") for n in levels)
        self.narrow = nn.ModuleList(convolution(weights, f"conv{n}") for n in levels)
        shares = weights["score_head.0.weight"].chunk(len(levels), 1)
        self.shares = nn.ModuleList(convolution({"share.weight": share}, "share") for share in shares)
        later = (convolution(weights, f"score_head.{n}") for n in (2, 4, 6))
        self.score = nn.Sequential(*(layer for one in later for layer in (nn.SELU(), one)), nn.Sigmoid())
        self.look, self.aim, self.mix = (
            convolution(weights, f"desc_head.{name}")
            for name in ("offset_conv.0", "offset_conv.2", "sf_conv")
        )
        self.gather = nn.Parameter(weights["desc_head.agg_weights"].flatten(0, 1))
        self.window, self.patch = nn.Buffer(_square(_RADIUS)), nn.Buffer(_square(1))

    def forward(self, pixels: Tensor) -> Tensor:
        """(height, width, 3) RGB bytes, both multiples of 32, to rows of x, y, score and descriptor.

        x and y run from 0 at the first pixel to 1 at the last.
        """
        image, levels = (pixels.float() / 255).permute(2, 0, 1)[None], []
        for block, narrow, pool in zip(self.blocks, self.narrow, (1, 2, 4, 4), strict=True):
            image = block(functional.avg_pool2d(image, pool) if pool > 1 else image)
            levels.append(functional.selu(narrow(image)))
        total, *coarser = (share(level) for share, level in zip(self.shares, levels, strict=True))
        for one in coarser:
            total = total + functional.interpolate(one, total.shape[2:], mode="bilinear", align_corners=True)
        scores = self.score(total)
        scale = 1 / (_size(scores) - 1)
        points, strengths = self._peaks(scores, scale)
        return torch.cat([points * scale, strengths[:, None], self._describe(levels, points, scale)], 1)

    def _peaks(self, scores: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        side, width = 2 * _RADIUS + 1, scores.shape[3]
        highest = functional.max_pool2d(scores, (side, 1), 1, (_RADIUS, 0))
        highest = functional.max_pool2d(highest, (1, side), 1, (0, _RADIUS))
        strengths, index = torch.where(scores >= highest, scores, 0).flatten().topk(KEYPOINTS)
        row = torch.floor((index.float() + 0.5) / width)
        peaks = torch.stack([index - row * width, row], 1)
        around = _sample(scores, (peaks[:, None] + self.window).flatten(0, 1) * scale).reshape(KEYPOINTS, -1)
        shift = (torch.softmax(around / _TEMPERATURE, 1)[..., None] * self.window).sum(1)
        return peaks + shift, strengths

    def _describe(self, levels: list[Tensor], points: Tensor, scale: Tensor) -> Tensor:
        def features(where: Tensor) -> Tensor:
            joined = torch.cat([_sample(level, where.flatten(0, 1) * scale) for level in levels], 1)
            return functional.normalize(joined, dim=-1).reshape(KEYPOINTS, where.shape[1], -1)

        patches = features(points.floor()[:, None] + self.patch).flatten(1)
        hidden = functional.linear(patches, self.look.weight.permute(0, 2, 3, 1).flatten(1), self.look.bias)
        offsets = functional.linear(functional.selu(hidden), self.aim.weight.flatten(1), self.aim.bias)
        found = features(points[:, None] + offsets.reshape(KEYPOINTS, 2, -1).transpose(1, 2))
        mixed = functional.selu(found @ self.mix.weight.flatten(1).T)
        return functional.normalize(mixed.flatten(1) @ self.gather, dim=-1)
