"""Lyu's three place models (chapter 4), on 64x64 pixels or on descriptors."""

import torch
from torch import Tensor, nn

from panoloc_core.config import PlaceModel
from panoloc_core.geometry.grid import OBSERVED_PX
from panoloc_core.nets.vae_layers import (
    POSE_WIDTH,
    FeatureDecoder,
    FeatureEncoder,
    PixelDecoder,
    PixelEncoder,
)

LATENT = 64
CONDITIONS, PLACE = 8, 16  # the holistic model's two latent variables


class Vae(nn.Module):
    """Each place has a Gaussian in the latent space, and the last one is the background's.

    The holistic model keeps only each place's representation r, as its mean.
    """

    def __init__(self, kind: PlaceModel, places: int, width: int = 0, keys: int = 0) -> None:
        """`width` and `keys` are for descriptors."""
        super().__init__()
        self.settings = {"kind": kind, "places": places, "width": width, "keys": keys}
        self.shape = (width,) if width else (OBSERVED_PX, OBSERVED_PX, 3)
        posed = kind == "holistic"
        self.latent = CONDITIONS if posed else LATENT
        outputs, inputs = 2 * self.latent + PLACE * posed, self.latent + (PLACE + POSE_WIDTH) * posed
        self.encoder = FeatureEncoder(width, keys, outputs, posed) if width else PixelEncoder(outputs, posed)
        self.decoder = FeatureDecoder(inputs, width) if width else PixelDecoder(inputs, kind == "mixture")
        self.means = nn.Parameter(nn.init.orthogonal_(torch.empty(places + 1, PLACE if posed else LATENT)))
        self.means.data *= 3 / self.means.data.norm(dim=1, keepdim=True)
        self.log_variances = nn.Parameter(torch.zeros_like(self.means))

    def forward(self, observation: Tensor) -> Tensor:
        """What the vehicle runs: one observation's (1, LATENT) code."""
        return self.encode(observation[None])[0]

    def encode(self, observations: Tensor, poses: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The mean and log variance of z, and the holistic model's r."""
        encoded, size = self.encoder(observations, poses), self.latent
        return encoded[:, :size], encoded[:, size : 2 * size].clamp(-8, 4), encoded[:, 2 * size :]

    def render(self, places: Tensor, poses: Tensor, conditions: Tensor | None = None) -> Tensor:
        """What the holistic model expects to see, by default under the usual conditions."""
        conditions = poses.new_zeros(len(poses), CONDITIONS) if conditions is None else conditions
        return self.decoder.forward(torch.cat([conditions, self.means[places], poses], 1))
