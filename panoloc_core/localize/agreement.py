"""Token agreement: do a frame's tokens match a panorama's in the same arrangement?"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry import grid
from panoloc_core.localize.retrieve import Candidates, Retrieval
from panoloc_core.maps.places import Places

MARGIN_COLUMNS = 6  # how far beside the retrieved window the frame may lie
TOLERANCE_TOKENS = 1.7  # the parallax of a few metres, and an unreported pitch
_STEPS_PER_COLUMN = 4
_FEW_CANDIDATES = 8
_SHARPNESS = 4
NOISE_SCORE = 1e-3


@dataclass(frozen=True)
class Scored:
    """Parallel arrays, a row for each candidate."""

    panoramas: Array
    ecef_m: Array
    similarities: Array  # of the descriptors
    agreements: Array  # of the tokens
    scores: Array  # those, fused with `scenes`
    azimuths_deg: Array  # where the optical axis points in the panorama
    headings_deg: Array
    expected: Array  # flags for those from where the vehicle is expected
    scenes: dict[str, Array] = field(default_factory=dict)  # semantic and depth similarities

    @cached_property
    def strengths(self) -> Array:
        return np.asarray((self.scores / self.scores.max()) ** _SHARPNESS)


def token_agreement(
    places: Places, retrieval: Retrieval, candidates: Candidates, expected: Array | None = None
) -> Scored:
    """Mutual nearest neighbours vote for a shift round the cylinder.

    A vote counts by how much better the token matches here than in the other candidates, so road and sky,
    which match everywhere, count little.
    """
    width = retrieval.tokens.shape[1]
    rows, columns = np.nonzero(retrieval.tokens.any(axis=-1))
    margin = max(MARGIN_COLUMNS, grid.COLUMNS // places.windows // 2 + 2)
    count, span = len(candidates.panoramas), width + 2 * margin
    first = grid.window_centres(places.windows)[candidates.windows] - (span + 1) // 2
    ours = retrieval.tokens[rows, columns]
    matches = [
        _match(ours, places.tokens(p, f, span)) for p, f in zip(candidates.panoramas, first, strict=True)
    ]
    nearest, best, mutual = map(np.stack, zip(*matches, strict=True))
    usual = best.sum(axis=0) / max(count, _FEW_CANDIDATES)
    their_columns, their_rows = np.divmod(nearest, grid.ROWS)
    votes = np.maximum(best - usual, 0) * mutual * _closeness(their_rows - rows)

    shifts = np.arange(-width, span)
    bins = np.arange(count)[:, None] * len(shifts) + their_columns - columns + width
    histogram = np.bincount(bins.ravel(), votes.ravel(), count * len(shifts)).reshape(count, -1)
    fine_shifts = np.arange(-width, span, 1 / _STEPS_PER_COLUMN)
    support = histogram @ _closeness(shifts[:, None] - fine_shifts)
    middle_column = first + fine_shifts[support.argmax(axis=1)] + width / 2
    panoramas, azimuths_deg = (
        candidates.panoramas,
        middle_column * grid.TOKEN_DEG - 180 - retrieval.centre_deg,
    )
    return Scored(
        panoramas,
        places.ecef_m[panoramas],
        candidates.similarities,
        agreements := support.max(axis=1) / len(rows) + NOISE_SCORE,
        agreements,
        azimuths_deg,
        places.poses["heading_deg"][panoramas] + azimuths_deg,
        np.zeros(count, bool) if expected is None else expected,
    )


def _match(ours: Array, theirs: Array) -> tuple[Array, Array, Array]:
    """Each token's nearest neighbour, their similarity, and whether the choice is mutual.

    One candidate at a time, the similarities stay in the processor's cache.
    """
    similarity = ours @ theirs.reshape(-1, ours.shape[1]).T
    nearest = similarity.argmax(axis=1)
    best = similarity[np.arange(len(ours)), nearest]
    return nearest, best, best >= similarity.max(axis=0)[nearest]


def _closeness(offset_tokens: Array) -> Array:
    return np.asarray(np.exp(-0.5 * (offset_tokens / TOLERANCE_TOKENS) ** 2))
