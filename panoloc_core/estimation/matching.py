"""Matching keypoints, guided by the tokens that they lie on."""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.geometry.grid import WIDE, Grid

_TOKEN_SHARE = 0.2


@dataclass(frozen=True)
class Matches:
    ours: Array
    theirs: Array
    similarity: Array

    def __getitem__(self, which: Array) -> "Matches":
        return Matches(self.ours[which], self.theirs[which], self.similarity[which])

    def mutual(self) -> Array:
        """Flags for the matches that are the best of both their keypoints."""
        flags = np.ones(len(self.ours), bool)
        for side in (self.ours, self.theirs):
            best = np.full(int(side.max(initial=0)) + 1, -np.inf, self.similarity.dtype)
            np.maximum.at(best, side, self.similarity)
            flags &= self.similarity >= best[side]
        return flags


def guided(descriptors: Array, angles_deg: Array, tokens: Array, left_deg: float, grid: Grid = WIDE) -> Array:
    """Descriptors joined with the tokens round them. A window corner then matches one of the same house."""
    where = (grid.cells(angles_deg, left_deg) - 0.5).clip(0, np.subtract(tokens.shape[1::-1], 1.001))
    (column, row), (across, down) = where.astype(int).T, (where % 1).astype(np.float32).T[..., None]
    shares = np.hstack([(1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across])
    around = tokens[row[:, None] + (0, 0, 1, 1), column[:, None] + (0, 1, 0, 1)]
    context = unit((shares[:, None] @ around)[:, 0])
    return np.hstack([descriptors * (1 - _TOKEN_SHARE) ** 0.5, context * _TOKEN_SHARE**0.5])


def likely_matches(similarity: Array, least: float, slack: float) -> Matches:
    """Each row's best column and those within `slack` of it, where they reach `least`."""
    floor = np.maximum(similarity.max(axis=1, initial=-1) - slack, least)
    ours, theirs = np.divmod(np.flatnonzero(similarity >= floor[:, None]), max(similarity.shape[1], 1))
    return Matches(ours.astype(np.uint16), theirs.astype(np.uint16), similarity[ours, theirs])
