"""The batches that a place model trains on."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from panoloc_core.arrays import Array, unit
from panoloc_core.config import PlaceConfig
from panoloc_core.geometry.geodesy import offsets_enu_m
from panoloc_core.runtime.pytorch import choose_device
from panoloc_core.train.division import Division
from panoloc_core.train.observations import Observations
from panoloc_core.train.vae_start import strangers

BATCH = 128
_POSITION_SIGMA_M = 3.0
_STRANGERS = 0.2  # of a batch of descriptors
_LIKENESS = (0.3, 0.9)  # of a frame's descriptor to its window's
_LEAST_CROP = 0.75  # of a side
_NEARBY = 36  # observations, which come in the order in which they were taken
_POSE_SCALES_M = (200.0, 100.0, 50.0, 25.0)


@dataclass(frozen=True)
class Batch:
    inputs: Tensor
    targets: Tensor  # what the decoder is to give
    labels: Tensor  # the background's is the number of places
    apart_m: Tensor
    poses: Tensor | None


class Batches:
    def __init__(self, seen: Observations, division: Division, config: PlaceConfig) -> None:
        self._seen, self._division, self._kind = seen, division, config.kind
        self.labels = division.of[seen.items] % (len(division.names) + 1)
        self._tree = KDTree(division.centres_m) if division.weak else None
        self.device = choose_device(config.device)

    def __call__(self, random: np.random.Generator) -> Batch:
        chosen = random.integers(len(self._seen), size=BATCH)
        if self._tree or self._kind == "triplet":  # these need pairs, which chance gives only on a small map
            chosen[1::2] = (chosen[::2] + random.integers(-_NEARBY, _NEARBY, BATCH // 2)) % len(self._seen)
        seen, labels, poses = self._seen[chosen], self.labels[chosen], None
        inputs = targets = seen.inputs.astype(np.float32)
        points_m = seen.ecef_m - self._seen.ecef_m[0]
        if self._tree:  # a position says only which places are likely
            labels = self._tree.query(seen.ecef_m + random.normal(0, _POSITION_SIGMA_M, (BATCH, 3)))[1]
        if self._kind == "holistic":
            poses = self._tensor(
                pose_features(self._division.centres_m[labels], seen.ecef_m, seen.headings_deg)
            )
        elif inputs.ndim > 2:
            inputs = targets = _jittered(inputs, random)
        else:
            likeness = random.uniform(*_LIKENESS, (BATCH, 1)).astype(np.float32)
            off = slice(int(_STRANGERS * BATCH))
            likeness[off], labels[off], points_m[off] = 0, len(self._division.names), np.nan
            inputs = unit(
                likeness * inputs + np.sqrt(1 - likeness**2) * strangers(self._seen.inputs, BATCH, random)
            )
            targets[off] = inputs[off]
        apart_m = np.linalg.norm(points_m - points_m[:, None], axis=-1)
        tensor = self._tensor
        return Batch(tensor(inputs), tensor(targets), tensor(labels.astype(np.int64)), tensor(apart_m), poses)

    def _tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, device=self.device)


def _jittered(pixels: Array, random: np.random.Generator) -> Array:
    """From a little nearer and to one side, and a little brighter or darker."""
    side, cut = pixels.shape[1], []
    for one in pixels:
        size = int(side * random.uniform(_LEAST_CROP, 1))
        y, x = random.integers(side - size + 1, size=2)
        cut.append(
            cv2.resize(one[y : y + size, x : x + size], (side, side)) * np.float32(random.uniform(0.7, 1.3))
        )
    return np.asarray(np.stack(cut).clip(0, 255))


def pose_features(centres_m: Array, ecef_m: Array, headings_deg: Array) -> Array:
    """Waves of the position in its place and of the heading, which unlike a quaternion have no jump."""
    across = offsets_enu_m(centres_m, ecef_m)[:, :2, None] * np.pi / _POSE_SCALES_M
    phases = np.column_stack(
        [across.reshape(len(across), -1), np.radians(headings_deg)[:, None] * np.arange(1, 13)]
    )
    return np.hstack([np.sin(phases), np.cos(phases)]).astype(np.float32)
