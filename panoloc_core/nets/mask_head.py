"""The default segmenter: a light head on the backbone's tokens, whose edges the pixels sharpen."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from panoloc_core.geometry import grid
from panoloc_core.geometry.grid import BACKBONE_WIDTH
from panoloc_core.labels import Category

_WIDE, _THIN = 96, 12


class MaskHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Dropout(0.15), nn.Conv2d(BACKBONE_WIDTH, _WIDE, 1), nn.GELU())
        self.around = nn.Sequential(nn.Conv2d(_WIDE, _WIDE, 3, padding=1), nn.GELU())
        self.smooth = nn.Sequential(
            nn.Conv2d(_WIDE, _THIN, 1), nn.Upsample(scale_factor=grid.MASK_PX, mode="bilinear")
        )
        self.inside = nn.Sequential(
            nn.Conv2d(_WIDE, _THIN * grid.MASK_PX**2, 1), nn.PixelShuffle(grid.MASK_PX)
        )
        self.edges = nn.Sequential(nn.Conv2d(3, _THIN, 4, 2, 1, bias=False), nn.BatchNorm2d(_THIN), nn.ReLU())
        self.refine = nn.Sequential(
            nn.Conv2d(2 * _THIN, 16, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, _THIN, 3, padding=2, dilation=2),
        )
        self.classify = nn.Conv2d(_THIN, len(Category), 1)

    def forward(self, tokens: Tensor, pixels: Tensor) -> Tensor:
        """(rows, columns, channels) tokens and their RGB bytes to (height, width, 7) logits at half size."""
        return self.logits(tokens[None], pixels.float()[None])[0].permute(1, 2, 0)

    def logits(self, tokens: Tensor, pixels: Tensor) -> Tensor:
        coarse = self.embed(tokens.permute(0, 3, 1, 2) * BACKBONE_WIDTH**0.5)
        coarse = coarse + self.around(coarse)
        fine = self.smooth(coarse) + 0.3 * self.inside(coarse)
        both = torch.cat([fine, self.edges(pixels.permute(0, 3, 1, 2) / 64 - 2)], 1)
        return self.classify.forward(functional.leaky_relu(fine + self.refine(both), 0.2))
