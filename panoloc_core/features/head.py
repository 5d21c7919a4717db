"""From tokens to what is searched: whitened tokens, and NetVLAD descriptors of frames and windows."""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.geometry import grid


@dataclass(frozen=True)
class Projection:
    """Centre, project and scale to length one. Zero vectors stay zero."""

    mean: Array
    matrix: Array

    def __call__(self, vectors: Array) -> Array:
        rows = vectors.reshape(-1, vectors.shape[-1])
        projected = unit((rows - self.mean) @ self.matrix) * rows.any(axis=1, keepdims=True)
        return np.asarray(projected, np.float32).reshape(*vectors.shape[:-1], -1)


@dataclass(frozen=True)
class NetVlad:
    """Soft assignment to clusters, sums of residuals, length one per cluster and then overall."""

    centres: Array  # (clusters, width)
    weight: Array  # (clusters, width)
    bias: Array  # (clusters,)

    def pool_view(self, tokens: Array) -> Array:
        return self._normalize(self._residuals(tokens.reshape(-1, tokens.shape[-1])))

    def pool_windows(self, cylinder: Array) -> Array:
        """(WINDOWS, clusters * width): residuals are summed once a column, and the windows share them."""
        per_column = self._residuals(cylinder.swapaxes(0, 1))
        starts = np.arange(0, grid.COLUMNS, grid.WINDOW_STRIDE)[:, None]
        members = ((np.arange(grid.COLUMNS) - starts) % grid.COLUMNS < grid.WINDOW_COLUMNS).astype(np.float32)
        return self._normalize(np.tensordot(members, per_column, axes=1))

    def _residuals(self, tokens: Array) -> Array:
        """(..., n, width) to (..., clusters, width)."""
        logits = tokens @ self.weight.T + self.bias
        logits -= logits.max(axis=-1, keepdims=True)
        shares = np.exp(np.maximum(logits, -20)) * (logits > -5)  # or a trace would be scaled to length one
        shares *= tokens.any(axis=-1, keepdims=True) / shares.sum(axis=-1, keepdims=True)
        return np.asarray(shares.swapaxes(-1, -2) @ tokens - shares.sum(axis=-2)[..., None] * self.centres)

    @staticmethod
    def _normalize(residuals: Array) -> Array:
        return unit(unit(residuals).reshape(*residuals.shape[:-2], -1))


@dataclass(frozen=True)
class Head:
    """Everything between the backbone and the index, all of it fitted to one map."""

    whiten: Projection
    vlad: NetVlad
    reduce: Projection

    def describe_view(self, whitened: Array) -> Array:
        return self.reduce(self.vlad.pool_view(whitened))

    def describe_windows(self, whitened_cylinder: Array) -> Array:
        return self.reduce(self.vlad.pool_windows(whitened_cylinder))

    def to_arrays(self) -> dict[str, Array]:
        parts = vars(self).items()
        return {f"{part}.{name}": array for part, fields in parts for name, array in vars(fields).items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Head":
        def part(prefix: str) -> dict[str, Array]:
            named = ((name.removeprefix(prefix), a) for name, a in arrays.items() if name.startswith(prefix))
            return {name: array.astype(np.float32) for name, array in named}

        return cls(Projection(**part("whiten.")), NetVlad(**part("vlad.")), Projection(**part("reduce.")))
