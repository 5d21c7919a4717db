"""The part of a descriptor that training changes."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from panoloc_core.arrays import Array
from panoloc_core.config import PoolingName
from panoloc_core.features.head import Head, window_spans
from panoloc_core.nets.cnn import Cnn

_FIXED = ("vlad.reach",)


class Student(nn.Module):
    """The head that the vehicle runs, with tensors for its arrays; before it, perhaps a CNN's last stage."""

    def __init__(self, head: Head, pooling: PoolingName | None, cnn: Cnn | None) -> None:
        super().__init__()
        self.pooling, self.cnn, arrays = pooling, copy.deepcopy(cnn), head.to_arrays()
        self.names, self.anchor = list(arrays), nn.Buffer(torch.zeros(1))  # it tells the device
        self.arrays = nn.ParameterList(
            nn.Parameter(torch.tensor(np.asarray(array, np.float32)), name not in _FIXED)
            for name, array in arrays.items()
        )
        if self.cnn:
            self.cnn.early_stages.requires_grad_(False)

    def head(self) -> Head:
        return Head.from_arrays(dict(zip(self.names, self.arrays, strict=True)), self.pooling)

    def head_arrays(self) -> dict[str, Array]:
        return {
            name: a.detach().cpu().numpy().copy() for name, a in zip(self.names, self.arrays, strict=True)
        }

    def features(self, stored: Array) -> Tensor:
        tensor = torch.from_numpy(stored).to(self.anchor.device)
        if not self.cnn:
            return tensor
        features = self.cnn.finish(tensor)
        seen = nn.functional.adaptive_max_pool2d(tensor.any(-1).float()[None], features.shape[:2])
        return features * seen[0, ..., None]

    def similarities(self, view: Array, windows: list[Array], regions: bool) -> Tensor:
        """(windows, 9) for the whole, halves and quarters of each window; or (windows, 1) for the whole."""
        head: Any = self.head()  # its types say numpy, but it takes tensors too
        stack = [self.features(window) for window in windows]
        query = head.describe_view(self.features(view))
        if self.pooling == "rmac":
            return torch.stack([head.describe_view(one) @ query for one in stack])[:, None]
        local = head.local(torch.stack(stack)) if head.local else torch.stack(stack)
        pool: Any = torch.vmap(Head(None, head.pooling, head.reduce).describe_view)
        parts = [_halves(length) if regions else [slice(None)] for length in local.shape[1:3]]
        return torch.stack(
            [pool(local[:, rows, columns]) @ query for rows in parts[0] for columns in parts[1]], 1
        )


def _halves(length: int) -> list[slice]:
    return [slice(None), slice((length + 1) // 2), slice(length // 2, None)]


def cut_window(cylinder: Array, window: int) -> Array:
    starts, width = window_spans(cylinder.shape[1])
    return cylinder[:, (round(float(starts[window])) + np.arange(round(width))) % cylinder.shape[1]]
