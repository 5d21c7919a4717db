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


class Baseline:
    def __init__(self, weights: Path, threads: int) -> None:
        torch.set_num_threads(threads)
        self._network = Dinov2Model.from_pretrained(weights, use_safetensors=True)
        self._centres = self._descriptors = torch.empty(0)

    def build(self, panoramas: list[Panorama]) -> None:
        tokens = [
            self._tokens(gnomonic_views(p, SIZE)).half()
            for p in track(panoramas, "Baseline map", len(panoramas))
        ]
        step = len(tokens) * VIEWS * tokens[0].shape[1] // 50_000 + 1
        kmeans = faiss.Kmeans(tokens[0].shape[-1], CLUSTERS, niter=15, seed=0)
        kmeans.train(torch.cat([views.flatten(0, 1)[::step] for views in tokens]).float().numpy())
        self._centres = torch.from_numpy(kmeans.centroids)
        self._descriptors = torch.cat([self._vlad(views.float()) for views in tokens])

    def search(self, rgb: Array, count: int) -> list[tuple[int, int]]:
        """The best panoramas, each with its best view."""
        descriptor = self._vlad(self._tokens(shrink(rgb, SIZE)[None]))[0]
        scores, views = (self._descriptors @ descriptor).reshape(-1, VIEWS).max(1)
        return [(one, int(views[one])) for one in scores.topk(min(count, len(scores))).indices.tolist()]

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


def gnomonic_views(panorama: Panorama, view_size: tuple[int, int]) -> Array:
    extent, px_per_deg = panorama.extent, view_size[0] / 90
    size = round(extent.width_deg * px_per_deg), round(extent.height_deg * px_per_deg)
    source_px = _view_pixels(extent, panorama.pitch_deg, panorama.roll_deg, size, view_size)
    image = shrink(read_rgb(panorama.path, min(size)), size)
    views = cv2.remap(
        image, source_px[..., 0], source_px[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return views.reshape(VIEWS, *view_size[::-1], 3)


@lru_cache(maxsize=2)
def view_rays(view_size: tuple[int, int]) -> Array:
    """(VIEWS, height, width, 3), in the levelled panorama."""
    forward, turns = (
        Camera.from_hfov(90).resized(*view_size).pinhole_rays(),
        np.arange(VIEWS) * 2 * np.pi / VIEWS,
    )
    return np.stack([forward @ cv2.Rodrigues(np.array([0, turn, 0]))[0].T for turn in turns])


@lru_cache(maxsize=2)
def _view_pixels(
    extent: Extent, pitch_deg: float, roll_deg: float, size: tuple[int, int], view_size: tuple[int, int]
) -> Array:
    rays = np.concatenate(view_rays(view_size)) @ level_from_camera(pitch_deg, roll_deg)
    return np.asarray(extent.project(rays, *size)[0], np.float32)
