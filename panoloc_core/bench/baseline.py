"""The peer, in plain PyTorch: AnyLoc's recipe, which is DINOv2 and VLAD, on eight gnomonic views."""

from functools import lru_cache
from pathlib import Path

import cv2
import faiss
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import Dinov2Model

from panoloc_core.arrays import Array
from panoloc_core.features.warp import shrink
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.rotations import level_from_camera
from panoloc_core.geometry.sphere import Extent
from panoloc_core.inputs.images import read_rgb
from panoloc_core.inputs.panoramas import Panorama
from panoloc_core.nets.imagenet import MEAN, STD
from panoloc_core.progress import track

VIEWS = 8
SIZE = (252, 196)
CLUSTERS = 32
_PX_PER_DEG = 2.8


class Baseline:
    def __init__(self, weights: Path, threads: int) -> None:
        torch.set_num_threads(threads)
        self._network = Dinov2Model.from_pretrained(weights, use_safetensors=True)
        self._centres = self._descriptors = torch.empty(0)

    def build(self, panoramas: list[Panorama]) -> None:
        tokens = [
            self._tokens(_gnomonic_views(p)).half() for p in track(panoramas, "Baseline map", len(panoramas))
        ]
        step = len(tokens) * VIEWS * tokens[0].shape[1] // 50_000 + 1
        kmeans = faiss.Kmeans(tokens[0].shape[-1], CLUSTERS, niter=15, seed=0)
        kmeans.train(torch.cat([views.flatten(0, 1)[::step] for views in tokens]).float().numpy())
        self._centres = torch.from_numpy(kmeans.centroids)
        self._descriptors = torch.cat([self._vlad(views.float()) for views in tokens])

    def localize(self, rgb: Array) -> tuple[int, float]:
        """The best panorama, and the azimuth of its best view."""
        descriptor = self._vlad(self._tokens(shrink(rgb, SIZE)[None]))[0]
        panorama, view = divmod(int((self._descriptors @ descriptor).argmax()), VIEWS)
        return panorama, view * 360 / VIEWS

    @torch.inference_mode()
    def _tokens(self, images: Array) -> Tensor:
        pixels = torch.from_numpy((images - MEAN) / STD)
        return functional.normalize(
            self._network(pixels.permute(0, 3, 1, 2)).last_hidden_state[:, 1:], dim=-1
        )

    def _vlad(self, tokens: Tensor) -> Tensor:
        members = functional.one_hot(torch.cdist(tokens, self._centres[None]).argmin(-1), CLUSTERS).float().mT
        residuals = members @ tokens - members.sum(-1, keepdim=True) * self._centres
        return functional.normalize(functional.normalize(residuals, dim=-1).flatten(1), dim=-1)


def _gnomonic_views(panorama: Panorama) -> Array:
    extent = panorama.extent
    size = round(extent.width_deg * _PX_PER_DEG), round(extent.height_deg * _PX_PER_DEG)
    source_px = _view_pixels(extent, panorama.pitch_deg, panorama.roll_deg, size)
    image = shrink(read_rgb(panorama.path, min(size)), size)
    views = cv2.remap(
        image, source_px[..., 0], source_px[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return views.reshape(VIEWS, SIZE[1], SIZE[0], 3)


@lru_cache(maxsize=2)
def _view_pixels(extent: Extent, pitch_deg: float, roll_deg: float, size: tuple[int, int]) -> Array:
    forward, views = Camera.from_hfov(90).resized(*SIZE).pinhole_rays(), []
    for turn in np.arange(VIEWS) * 2 * np.pi / VIEWS:
        level_from_view = cv2.Rodrigues(np.array([0, turn, 0]))[0]
        views.append(
            extent.project(forward @ level_from_view.T @ level_from_camera(pitch_deg, roll_deg), *size)[0]
        )
    return np.concatenate(views).astype(np.float32)
