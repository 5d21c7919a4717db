"""The SimCLR encoders, from a window's mask or depth bins to a vector of length one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from panoloc_core.config import EncoderPreset
from panoloc_core.labels import LABELS


def _slim() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs, size, stride in ((LABELS, 24, 4, 4), (24, 48, 3, 2), (48, 64, 3, 1), (64, 64, 3, 2)):
        layers += [nn.Conv2d(inputs, outputs, size, stride, size % 2, bias=False)]
        layers += [nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 5, 64))


class _Resnet18(nn.Module):
    def __init__(self) -> None:
        from transformers import ResNetConfig, ResNetModel

        super().__init__()
        sizes = {"depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
        self.body = ResNetModel(ResNetConfig(num_channels=LABELS, layer_type="basic", **sizes))

    def forward(self, images: Tensor) -> Tensor:
        return torch.flatten(self.body(images).pooler_output, 1)


class Encoder(nn.Module):
    def __init__(self, preset: EncoderPreset) -> None:
        super().__init__()
        self.body = _slim() if preset == "slim" else _Resnet18()
        # Only the loss sees the thesis's projection. The slim encoder's last layer is its own.
        self.projection = (
            nn.Identity()
            if preset == "slim"
            else nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 2048))
        )

    def forward(self, labels: Tensor) -> Tensor:
        """(64, 80) labels, as floats, to (1, width)."""
        return functional.normalize(self._represent(labels[None]), dim=-1)

    def project(self, labels: Tensor) -> Tensor:
        return functional.normalize(self.projection(self._represent(labels)), dim=-1)

    def _represent(self, labels: Tensor) -> Tensor:
        """An unknown pixel is zero in every channel."""
        one_hot = labels[..., None] == torch.arange(LABELS, dtype=labels.dtype, device=labels.device)
        represented: Tensor = self.body(one_hot.float().permute(0, 3, 1, 2))
        return represented
