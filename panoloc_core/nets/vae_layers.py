"""The encoders and decoders of the place models."""

import torch
from torch import Tensor, nn
from torch.nn import functional

POSE_WIDTH = 40
_CHANNELS = (16, 32, 64, 128)
_GRID = 4  # the side of the last feature map


def _block(layer: nn.Conv2d | nn.ConvTranspose2d, slope: float = 0.0) -> nn.Sequential:
    nn.init.normal_(layer.weight, 0, 0.02)
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.LeakyReLU(slope))


class PixelEncoder(nn.Module):
    """Four strided convolutions and a dense layer. A pose joins after the first (Lyu's figure 5.13)."""

    def __init__(self, outputs: int, posed: bool) -> None:
        super().__init__()
        steps = zip((3, *_CHANNELS), _CHANNELS, strict=False)
        self.first, *rest = (_block(nn.Conv2d(*step, 4, 2, 1, bias=False), 0.2) for step in steps)
        self.rest = nn.Sequential(*rest, nn.Flatten(), nn.Linear(_CHANNELS[-1] * _GRID**2, outputs))
        self.pose = nn.Linear(POSE_WIDTH, _CHANNELS[0]) if posed else None

    def forward(self, pixels: Tensor, poses: Tensor | None = None) -> Tensor:
        maps = self.first(pixels.permute(0, 3, 1, 2) / 127.5 - 1)
        encoded: Tensor = self.rest(maps + self.pose(poses)[..., None, None] if self.pose else maps)
        return encoded


class _Residual(nn.Sequential):
    def forward(self, maps: Tensor) -> Tensor:
        return torch.add(maps, super().forward(maps))  # type: ignore[no-untyped-call]


class PixelDecoder(nn.Module):
    """Transposed convolutions (figure 5.1), or 8 residual blocks and 3 pixel shuffles (figure 5.6)."""

    def __init__(self, inputs: int, residual: bool) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, 2048), nn.ReLU()]
        if residual:
            layers += [nn.Unflatten(1, (32, 8, 8))]
            layers += [_Residual(_block(nn.Conv2d(32, 32, 3, padding=1, bias=False))) for _ in range(8)]
            for count, fewer in ((32, 16), (16, 8)):
                layers += [_block(nn.Conv2d(count, 4 * fewer, 3, padding=1, bias=False)), nn.PixelShuffle(2)]
            layers += [nn.Conv2d(8, 12, 3, padding=1), nn.PixelShuffle(2)]
        else:
            layers += [nn.Unflatten(1, (_CHANNELS[-1], _GRID, _GRID))]
            layers += [_block(nn.ConvTranspose2d(2 * n, n, 4, 2, 1, bias=False)) for n in _CHANNELS[-2::-1]]
            layers += [nn.ConvTranspose2d(_CHANNELS[0], 3, 4, 2, 1)]
        self.layers = nn.Sequential(*layers, nn.Tanh())

    def forward(self, codes: Tensor) -> Tensor:
        """RGB from 0 to 255."""
        return (torch.permute(self.layers(codes), (0, 2, 3, 1)) + 1) * 127.5


class FeatureEncoder(nn.Module):
    """One layer of attention. Each key is a typical view; the last is for views that are like none."""

    def __init__(self, width: int, keys: int, outputs: int, posed: bool) -> None:
        super().__init__()
        self.keys = nn.Linear(width, keys).requires_grad_(False)
        self.values = nn.Parameter(torch.zeros(keys, outputs))
        self.pose = nn.Linear(POSE_WIDTH, outputs) if posed else None

    def forward(self, features: Tensor, poses: Tensor | None = None) -> Tensor:
        encoded = functional.softmax(self.keys(features), -1) @ self.values
        return encoded + self.pose.forward(poses) if self.pose and poses is not None else encoded


class FeatureDecoder(nn.Sequential):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, width))

    def forward(self, codes: Tensor) -> Tensor:
        return functional.normalize(super().forward(codes), dim=-1)  # type: ignore[no-untyped-call]
