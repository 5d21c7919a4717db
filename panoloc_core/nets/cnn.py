"""VGG16 and the ResNets up to their last feature map, built from whatever weights are given."""

from collections.abc import Sequence
from itertools import count, takewhile

import torch
from torch import Tensor, nn
from torch.nn import functional

Weights = dict[str, Tensor]

_VGG_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
_NORM_EPS = 1e-5


def convolution(weights: Weights, name: str, norm: str | None = None, stride: int = 1) -> nn.Conv2d:
    """A convolution with its batch norm folded in, which also freezes the norm's statistics for training."""
    kernel = weights[f"{name}.weight"]
    bias = weights.get(f"{name}.bias", torch.zeros(len(kernel)))
    if norm and f"{norm}.running_var" in weights:
        scale = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + _NORM_EPS).sqrt()
        kernel = kernel * scale[:, None, None, None]
        bias = (bias - weights[f"{norm}.running_mean"]) * scale + weights[f"{norm}.bias"]
    outputs, inputs, size, _ = kernel.shape
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, device="meta")
    layer.load_state_dict({"weight": kernel.clone(), "bias": bias.clone()}, assign=True)
    layer.published_name = name  # type: ignore[assignment]
    return layer


class _Residual(nn.Module):
    def __init__(self, weights: Weights, name: str, stride: int) -> None:
        super().__init__()
        strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
        layers: list[nn.Module] = []
        for number, step in enumerate(strides, 1):
            layers += [convolution(weights, f"{name}.conv{number}", f"{name}.bn{number}", step), nn.ReLU()]
        self.path = nn.Sequential(*layers[:-1])
        self.shortcut = (
            convolution(weights, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            if f"{name}.downsample.0.weight" in weights
            else nn.Identity()
        )

    def forward(self, image: Tensor) -> Tensor:
        return functional.relu(self.path(image) + self.shortcut(image))


def _vgg_stages(weights: Weights) -> list[nn.Sequential]:
    stages = []
    for numbers in _VGG_STAGES:
        layers = [layer for n in numbers for layer in (convolution(weights, f"features.{n}"), nn.ReLU())]
        stages.append(nn.Sequential(*layers, nn.MaxPool2d(2)))
    return [*stages[:-1], stages[-1][:-2]]  # type: ignore[list-item]


def _resnet_stages(weights: Weights) -> list[nn.Sequential]:
    stages = [nn.Sequential(convolution(weights, "conv1", "bn1", 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))]
    for stage in range(1, 5):
        names = (f"layer{stage}.{block}" for block in count(1))
        rest = takewhile(lambda name: f"{name}.conv1.weight" in weights, names)
        first = _Residual(weights, f"layer{stage}.0", min(stage, 2))
        stages.append(nn.Sequential(first, *(_Residual(weights, name, 1) for name in rest)))
    return stages


class Cnn(nn.Module):
    """Takes weights under torchvision's names. `mean` and `std` apply to RGB values from 0 to 255."""

    mean: Tensor
    std: Tensor

    def __init__(self, weights: Weights, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        *early, self.last_stage = (_resnet_stages if "conv1.weight" in weights else _vgg_stages)(weights)
        self.early_stages = nn.Sequential(*early)
        self.register_buffer("mean", torch.tensor(mean))
        self.register_buffer("std", torch.tensor(std))

    def forward(self, pixels: Tensor) -> Tensor:
        """(height, width, 3) RGB bytes to (rows, columns, channels)."""
        return self.finish(self.begin(pixels))

    def begin(self, pixels: Tensor) -> Tensor:
        """The part that training leaves as it is."""
        image = ((pixels.float() - self.mean) / self.std).permute(2, 0, 1)[None]
        return torch.permute(self.early_stages(image)[0], (1, 2, 0))

    def finish(self, begun: Tensor) -> Tensor:
        return torch.permute(self.last_stage(begun.permute(2, 0, 1)[None])[0], (1, 2, 0))

    def weights(self) -> Weights:
        """What would build this network again."""
        convolutions = (layer for layer in self.modules() if isinstance(layer, nn.Conv2d))
        return {
            f"{layer.published_name}.{name}": value
            for layer in convolutions
            for name, value in layer.state_dict().items()
        }
