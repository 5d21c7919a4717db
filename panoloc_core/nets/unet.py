"""UNet-stdconv and UNet-equiconv (Orhan's chapter 3). Each loads the other's weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from panoloc_core.geometry.grid import UNET_STRIDE_PX
from panoloc_core.labels import Category
from panoloc_core.nets.equiconv import EquiConv

_LEVELS = UNET_STRIDE_PX.bit_length()


class Unet(nn.Module):
    def __init__(self, width: int, height: int, equiconv: bool, panoramic: bool = True) -> None:
        """`width` is the first level's channels, and `height` that of the images that it trains on."""
        super().__init__()
        self.height, self.panoramic = height, panoramic

        def twice(level: int, inputs: int, outputs: int) -> nn.Sequential:
            layers: list[nn.Module] = []
            for count in (inputs, outputs):
                flat = nn.Conv2d(count, outputs, 3, padding=1, bias=False)
                layers += [EquiConv(count, outputs, height >> level) if equiconv else flat]
                layers += [nn.BatchNorm2d(outputs), nn.ReLU()]
            return nn.Sequential(*layers)

        widths = [3, *(width * min(2**level, 8) for level in range(_LEVELS))]
        self.down = nn.ModuleList(twice(level, *widths[level : level + 2]) for level in range(_LEVELS))
        self.up = nn.ModuleList(
            twice(level, 2 * widths[level + 1], widths[max(level, 1)])
            for level in reversed(range(_LEVELS - 1))
        )
        self.classify = nn.Conv2d(width, len(Category), 1)

    def forward(self, pixels: Tensor) -> Tensor:
        """(height, width, 3) RGB bytes to (height, width, 7) logits."""
        return self.logits(pixels.float()[None])[0].permute(1, 2, 0)

    def logits(self, pixels: Tensor) -> Tensor:
        images, skipped = pixels.permute(0, 3, 1, 2) / 64 - 2, []
        for level, block in enumerate(self.down):
            images = block(functional.max_pool2d(images, 2) if level else images)
            skipped.append(images)
        for block, across in zip(self.up, skipped[-2::-1], strict=True):
            images = block(torch.cat([across, functional.interpolate(images, scale_factor=2.0)], 1))
        return self.classify.forward(images)

    def flat(self) -> "Unet":
        """The same weights with standard convolutions, for frames."""
        twin = Unet(self.classify.in_channels, self.height, equiconv=False)
        twin.load_state_dict(self.state_dict())
        return twin.eval()
