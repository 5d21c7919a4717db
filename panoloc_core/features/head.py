"""From a network's feature map to the descriptors that are searched."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from panoloc_core.arrays import Array, library, unit
from panoloc_core.config import PoolingName
from panoloc_core.features.pooling import Gem, NetVlad, Pooling, Rmac
from panoloc_core.features.scene import DepthHead
from panoloc_core.geometry.grid import WIDE, WINDOW_COLUMNS, WINDOWS, Grid

_PROTOTYPE_SHARPNESS = 20.0  # soft enough that a token near a border between kinds does not jump
_PROTOTYPE_SHARE = 0.7  # 0.5 to 0.8 rank alike, and about 0.015 better than 0 on London


@dataclass(frozen=True)
class Projection:
    """Centre, project, shift and scale to length one. Zero vectors stay zero."""

    mean: Array
    matrix: Array
    bias: Array | float = 0.0

    def __call__(self, vectors: Array) -> Array:
        rows = vectors.reshape(-1, vectors.shape[-1])
        projected = unit((rows - self.mean) @ self.matrix + self.bias) * rows.any(-1, keepdims=True)
        return projected.reshape(*vectors.shape[:-1], self.matrix.shape[1])


@dataclass(frozen=True)
class Prototypes:
    """The usual kinds of token, such as a window or a kerb."""

    centres: Array  # (clusters, width)

    def residuals(self, tokens: Array) -> Array:
        """(..., width) tokens less most of their kind, so that a window matches this window and not any."""
        rows = tokens.reshape(-1, tokens.shape[-1])
        logits = _PROTOTYPE_SHARPNESS * (rows @ self.centres.T - (self.centres**2).sum(axis=1) / 2)
        shares = np.exp(logits - logits.max(axis=1, keepdims=True))
        usual = shares @ self.centres / shares.sum(axis=1, keepdims=True)
        return (unit(rows - _PROTOTYPE_SHARE * usual) * rows.any(axis=1, keepdims=True)).reshape(tokens.shape)


@dataclass(frozen=True)
class Head:
    """A projection of each location, the pooling, and a projection of its result. Each may be absent."""

    local: Projection | None = None
    pooling: Pooling | None = None  # none for a model that pools by itself
    reduce: Projection | None = None

    def describe_view(self, features: Array) -> Array:
        return self.describe(features, np.zeros(1), features.shape[1])[0]  # type: ignore[no-any-return]

    def describe_panorama(self, features: Array, grid: Grid = WIDE) -> Array:
        """A descriptor for each sliding window of a cylinder, or for each of a stack of gnomonic views.

        All go through the projection as one matrix, so a large PCA is read once a panorama.
        """
        if features.ndim == 4:
            pooled = [self._pool(view, np.zeros(1), view.shape[1]) for view in features]
            return self._reduce(library(features).concatenate(pooled))
        return self.describe(features, *window_spans(features.shape[1], grid))

    def describe(self, features: Array, starts: Array, width: float) -> Array:
        return self._reduce(self._pool(features, starts, width))

    def _pool(self, features: Array, starts: Array, width: float) -> Array:
        features = self.local(features) if self.local else features
        return self.pooling(features, starts, width) if self.pooling else unit(features[0])

    def _reduce(self, pooled: Array) -> Array:
        return self.reduce(pooled) if self.reduce else pooled

    def to_arrays(self) -> dict[str, Array]:
        pooling = "vlad" if isinstance(self.pooling, NetVlad) else "gem"
        return to_arrays(local=self.local, reduce=self.reduce, **{pooling: self.pooling})

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], pooling: PoolingName | None) -> "Head":
        poolings = {
            "netvlad": part(arrays, "vlad", NetVlad),
            "gem": part(arrays, "gem", Gem),
            "rmac": Rmac(),
            None: None,
        }
        return cls(part(arrays, "local", Projection), poolings[pooling], part(arrays, "reduce", Projection))


@dataclass(frozen=True)
class Heads:
    """All that is fitted between a map's networks and its index."""

    whiten: Projection  # of the backbone's tokens, for verification
    descriptor: Head
    keypoints: Projection | None  # of their descriptors
    depth: DepthHead | None = None
    prototypes: Prototypes | None = None  # of the whitened tokens

    def for_matching(self, tokens: Array) -> Array:
        """The backbone's (..., 384) tokens as the map stores them and verification compares them."""
        whitened = self.whiten(tokens)
        return self.prototypes.residuals(whitened) if self.prototypes else whitened

    def to_arrays(self) -> dict[str, Array]:
        arrays = to_arrays(
            whiten=self.whiten, keypoints=self.keypoints, depth=self.depth, prototypes=self.prototypes
        )
        arrays |= self.descriptor.to_arrays()
        matrix = arrays["reduce.matrix"]
        return arrays | {"reduce.matrix": matrix.astype(np.float16) if abs(matrix).max() < 6e4 else matrix}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], pooling: PoolingName | None) -> "Heads":
        arrays = {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
        return cls(
            part(arrays, "whiten", Projection),
            Head.from_arrays(arrays, pooling),
            part(arrays, "keypoints", Projection),
            part(arrays, "depth", DepthHead),
            part(arrays, "prototypes", Prototypes),
        )


def window_spans(columns: int, grid: Grid = WIDE) -> tuple[Array, float]:
    """The first columns and the width of a grid's sliding windows, on a cylinder with this many columns."""
    return np.arange(WINDOWS) * columns / WINDOWS, WINDOW_COLUMNS * columns / grid.columns


def to_arrays(**parts: object) -> dict[str, Array]:
    """Each part's arrays as `part.field`. A plain number is a field's default."""
    fields = ((f"{p}.{name}", a) for p, one in parts.items() if one for name, a in vars(one).items())
    return {name: array for name, array in fields if not isinstance(array, float)}


def part(arrays: dict[str, Array], name: str, kind: type) -> Any:
    """The inverse of `to_arrays` for one part; None where it is absent."""
    fields = {key.partition(".")[2]: a for key, a in arrays.items() if key.startswith(f"{name}.")}
    return kind(**fields) if fields else None
