"""ALIKED (Zhao et al. 2023), from an image to its best keypoints in one graph of standard operators.

The published network enlarges four feature maps to the image's size and joins them. This one never makes that
map: the scores need only 8 channels of it, and the descriptors only some points. It also enlarges in steps,
and reads the finest map at whole pixels. 99% of the keypoints stay, with all but the same descriptors.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from panoloc_core.nets.cnn import Weights, convolution

KEYPOINTS = 512
_RADIUS = 2
_TEMPERATURE = 0.1


Points = tuple[Tensor, Tensor]  # x and y apart: ONNX Runtime is slow to broadcast over a short last axis


def _square(radius: int) -> Tensor:
    """(2, n, 1): x and y of each pixel of a square, row by row."""
    steps = torch.arange(-radius, radius + 1.0)
    return torch.cartesian_prod(steps, steps).flip(1).T[..., None].contiguous()


class _Table:
    """A feature map, a row to a pixel. On a CPU, looking up rows is three times faster than GridSample."""

    def __init__(self, channels_last: Tensor) -> None:
        self._rows = channels_last.flatten(0, 2)
        self.bottom, self.right = (
            torch.scalar_tensor(size, device=channels_last.device) - 1 for size in channels_last.shape[1:3]
        )

    def _at(self, index: Tensor) -> Tensor:
        return functional.embedding(index.long(), self._rows)

    def _inside(self, x: Tensor, y: Tensor) -> Points:
        return x.relu().minimum(self.right), y.relu().minimum(self.bottom)

    def nearest(self, x: Tensor, y: Tensor) -> Tensor:
        x, y = self._inside(x, y)
        return self._at((y + 0.5).floor() * (self.right + 1) + (x + 0.5).floor())

    def between(self, x: Tensor, y: Tensor) -> Tensor:
        x, y = self._inside(x, y)
        left, top = x.floor().minimum(self.right - 1), y.floor().minimum(self.bottom - 1)
        across, down, first = (x - left)[..., None], (y - top)[..., None], top * (self.right + 1) + left
        a, b, c, d = (self._at(first + step) for step in (0, 1, self.right + 1, self.right + 2))
        upper, lower = a + (b - a) * across, c + (d - c) * across
        return torch.add(upper, (lower - upper) * down)


def _enlarged(image: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(image, like.shape[2:], mode="bilinear", align_corners=True)


class _Deformable(nn.Module):
    def __init__(self, weights: Weights, name: str, norm: str) -> None:
        super().__init__()
        self.offsets = convolution(weights, f"{name}.offset_conv")
        self.taps = convolution(weights, f"{name}.regular_conv", norm)
        self.square = nn.Buffer(_square(1))

    def forward(self, image: Tensor) -> Tensor:
        table, (height, width) = (
            _Table(functional.pad(image, (1, 1, 1, 1)).permute(0, 2, 3, 1)),
            image.shape[2:],
        )
        y, x = torch.meshgrid(*(torch.arange(n, device=image.device) for n in (height, width)), indexing="ij")
        reach = (table.right.maximum(table.bottom) - 1) / 4
        down, across = self.offsets(image).clamp(-reach, reach).reshape(9, 2, -1).unbind(1)
        x, y = x.flatten().float() + self.square[0] + across, y.flatten().float() + self.square[1] + down
        kernel = self.taps.weight.permute(0, 2, 3, 1).flatten(1)
        taps = table.between(x.T + 1, y.T + 1).flatten(1)
        return functional.linear(taps, kernel, self.taps.bias).T.reshape(1, -1, height, width)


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
        *shares, total = (share(level) for share, level in zip(self.shares, levels, strict=True))
        for share in shares[::-1]:
            total = share + _enlarged(total, share)
        scores = self.score(total)
        table = _Table(scores.reshape(1, *scores.shape[2:], 1))
        (x, y), strengths = self._peaks(scores, table)
        found = torch.stack([x / table.right, y / table.bottom, strengths], 1)
        return torch.cat([found, self._describe(levels, x, y)], 1)

    def _peaks(self, scores: Tensor, table: _Table) -> tuple[Points, Tensor]:
        side, width = 2 * _RADIUS + 1, scores.shape[3]
        highest = functional.max_pool2d(scores, (side, 1), 1, (_RADIUS, 0))
        highest = functional.max_pool2d(highest, (1, side), 1, (0, _RADIUS))
        strengths, index = torch.where(scores >= highest, scores, 0).flatten().topk(KEYPOINTS)
        y = torch.floor((index.float() + 0.5) / width)
        x = index - y * width
        shares = torch.softmax(
            table.nearest(x + self.window[0], y + self.window[1])[..., 0] / _TEMPERATURE, 0
        )
        return (x + (shares * self.window[0]).sum(0), y + (shares * self.window[1]).sum(0)), strengths

    def _describe(self, levels: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
        coarse = torch.cat([levels[2], _enlarged(levels[3], levels[2])], 1)
        full, half, eighth = (_Table(level.permute(0, 2, 3, 1)) for level in (*levels[:2], coarse))

        def features(x: Tensor, y: Tensor) -> Tensor:
            """(KEYPOINTS, n, channels) at (n, KEYPOINTS) points."""
            x, y = x.T, y.T
            parts = [
                t.between(x * (t.right / full.right), y * (t.bottom / full.bottom)) for t in (half, eighth)
            ]
            joined = torch.cat([full.nearest(x, y), *parts], 2)
            return joined * ((joined * joined).sum(2, keepdim=True) + 1e-12).rsqrt()

        patches = features(x.floor() + self.patch[0], y.floor() + self.patch[1]).flatten(1)
        hidden = functional.linear(patches, self.look.weight.permute(0, 2, 3, 1).flatten(1), self.look.bias)
        offsets = functional.linear(functional.selu(hidden), self.aim.weight.flatten(1), self.aim.bias)
        across, down = offsets.T.chunk(2)
        mixed = functional.selu(features(x + across, y + down) @ self.mix.weight.flatten(1).T)
        return functional.normalize(mixed.flatten(1) @ self.gather, dim=-1)
