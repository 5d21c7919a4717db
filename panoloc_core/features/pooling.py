"""Three ways to pool a feature map over spans of its columns. They take numpy arrays or torch tensors.

Each is called with (rows, columns, channels) features, which are zero where nothing was seen, and with the
spans' first columns and their width. Spans may be fractional and wrap round the seam.
"""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array, library, unit

_RMAC_SCALES = 3


def _members(features: Array, starts: Array, width: float) -> Array:
    """(spans, columns): the share of each column that lies in each span."""
    columns = features.shape[1]
    left = (np.arange(columns) - starts[:, None]) % columns
    shares = (width - left).clip(0, 1) + (left + 1 - columns).clip(0, 1)
    if library(features) is np:
        return np.asarray(shares, np.float32)
    return features.new_tensor(shares)  # type: ignore[attr-defined, no-any-return]


@dataclass(frozen=True)
class NetVlad:
    """Soft assignment to clusters, sums of residuals, length one per cluster and then overall."""

    centres: Array  # (clusters, channels)
    weight: Array  # (clusters, channels)
    bias: Array  # (clusters,)
    # Logits this far below the best count as nothing, or a mere trace would be scaled to length one.
    reach: Array | float = 5.0

    def __call__(self, features: Array, starts: Array, width: float) -> Array:
        xp, by_column = library(features), features.swapaxes(0, 1)
        logits = by_column @ self.weight.T + self.bias
        logits = logits - xp.amax(logits, -1)[..., None]
        shares = xp.exp(logits.clip(min=-40)) * (logits > -self.reach)
        shares = shares * (by_column.any(-1) / shares.sum(-1))[..., None]
        members = _members(features, starts, width)
        if len(starts) == 1:
            weighted = (shares * members[0, :, None, None]).reshape(-1, len(self.centres))
            sums = (weighted.T @ by_column.reshape(len(weighted), -1))[None]
        else:  # summed once a column, which the spans share
            sums = xp.tensordot(members, shares.swapaxes(1, 2) @ by_column, 1)
        residuals = sums - (members @ shares.sum(1))[..., None] * self.centres
        return unit(unit(residuals).reshape(len(starts), -1))


@dataclass(frozen=True)
class Gem:
    """The generalized mean of each channel."""

    p: Array

    def __call__(self, features: Array, starts: Array, width: float) -> Array:
        powers = (features.clip(min=1e-6) ** self.p).sum(0)
        return unit((_members(features, starts, width) @ powers) ** (1 / self.p))


@dataclass(frozen=True)
class Rmac:
    """The sum of each channel's maxima over overlapping squares of three sizes, each scaled to length one."""

    def __call__(self, features: Array, starts: Array, width: float) -> Array:
        xp, features = library(features), features[features.any(-1).any(-1)]
        rows, columns = len(features), max(round(width), 1)
        shorter, total = min(rows, columns), 0
        for scale in range(1, _RMAC_SCALES + 1):
            side = max(2 * shorter // (scale + 1), 1)
            for top in _offsets(rows, shorter, side, scale):
                tallest = xp.amax(features[top : top + side], 0)
                lefts = np.add.outer(np.rint(starts).astype(int), _offsets(columns, shorter, side, scale))
                squares = tallest[(lefts[..., None] + np.arange(side)) % len(tallest)]
                total = total + unit(xp.amax(squares, 2)).sum(1)
        return unit(total)  # type: ignore[arg-type]


def _offsets(length: int, shorter: int, side: int, scale: int) -> list[int]:
    """The longer side has as many more squares as bring the largest ones nearest to 40% overlap."""
    more = 0 if length == shorter else max(round((length - shorter) / (0.6 * shorter)), 1)
    return np.linspace(0, length - side, scale + more).astype(int).tolist()  # type: ignore[no-any-return]


Pooling = NetVlad | Gem | Rmac
