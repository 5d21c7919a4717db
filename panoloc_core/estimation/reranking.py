"""Token agreement: do a frame's tokens match a panorama's in the same arrangement?"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.areas import SearchArea, area_candidates
from panoloc_core.estimation.retrieval import CANDIDATES, Candidates, Retrieval
from panoloc_core.geometry.grid import ROWS
from panoloc_core.maps.database import PanoramaDatabase

NOISE_SCORE = 1e-3  # added to every agreement, whose logarithm is taken
_MARGIN_COLUMNS = 6  # how far beside the retrieved window the frame may lie
_TOLERANCE_TOKENS = 2.2  # the parallax of a few metres, and an unreported pitch
_STEPS_PER_COLUMN = 4
_FEW_CANDIDATES = 8  # with fewer, their mean would be mostly the right one's own score
_SHARPNESS = 4
# Where a street has been rebuilt, the descriptor often ranks the right panorama 20th to 40th, and the tokens
# still find it. Three quarters of the dashcam's frames agree less than this, and a third of London's.
_WEAK_AGREEMENT = 0.03


@dataclass(frozen=True)
class ScoredCandidates:
    """Parallel arrays, a row for each candidate. The frame's own come first, then those of the areas."""

    own: int  # how many the search of the whole map gave
    panoramas: Array
    ecef_m: Array
    similarities: Array  # of the descriptors
    agreements: Array  # of the tokens
    scores: Array  # those, fused with `scenes`
    azimuths_deg: Array  # where the optical axis points in the panorama
    headings_deg: Array
    scenes: dict[str, Array] = field(default_factory=dict)  # semantic and depth similarities
    mirrored_agreement: float = NOISE_SCORE  # the best that the frame would have with left and right swapped

    @cached_property
    def strengths(self) -> Array:
        """Weights under which little but the best candidates counts."""
        return np.asarray((self.scores / self.scores[: self.own].max()) ** _SHARPNESS)

    def only_own(self) -> "ScoredCandidates":
        rows = {name: array[: self.own] for name, array in vars(self).items() if name in _ARRAYS}
        return replace(self, **rows, scenes={name: row[: self.own] for name, row in self.scenes.items()})


_ARRAYS = ("panoramas", "ecef_m", "similarities", "agreements", "scores", "azimuths_deg", "headings_deg")


def token_agreement(
    database: PanoramaDatabase, retrieval: Retrieval, areas: Sequence[SearchArea] = ()
) -> ScoredCandidates:
    """Score the frame's candidates, its spare ones if those are all weak, and the best of each area."""
    own, spare = retrieval.candidates[:CANDIDATES], retrieval.candidates[CANDIDATES:]
    voter = _Voter(database, retrieval, len(own))
    parts = [voter.score(own)]
    if spare and parts[0].agreements.max() < _WEAK_AGREEMENT:
        own = retrieval.candidates
        parts.append(voter.score(spare))
    mirrored = max(part.mirrored_agreement for part in parts)
    if added := area_candidates(database, retrieval, own, areas):
        parts.append(voter.score(added))
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
    return ScoredCandidates(len(own), **columns, scenes={}, mirrored_agreement=mirrored)


class _Voter:
    """A frame's tokens. Those that are mutual nearest neighbours of a panorama's vote for a shift in azimuth.

    A vote counts by how much better the token matches there than in the candidates that were scored first.
    So road and sky, which match everywhere, count little, and no score depends on what is scored later.
    """

    def __init__(self, database: PanoramaDatabase, retrieval: Retrieval, first_count: int) -> None:
        self._database, self._retrieval = database, retrieval
        self._layer = layer = database.layers[retrieval.grid]
        self._rows, self._columns = np.nonzero(retrieval.tokens.any(axis=-1))
        self._width = width = retrieval.tokens.shape[1]
        span = width + 2 * max(_MARGIN_COLUMNS, layer.grid.columns // layer.windows // 2 + 2)
        # The time that a small map saves goes into searching farther round each panorama, which also mends
        # the wrong windows that a descriptor fitted to so few gives.
        self._span = max(span, min(span * CANDIDATES // first_count, layer.grid.columns + width))
        self._usual: Array | None = None  # (T,) each token's mean similarity in the first candidates

    def score(self, candidates: Candidates) -> ScoredCandidates:
        layer, width, span, columns = self._layer, self._width, self._span, self._columns
        firsts = layer.grid.window_centres(layer.windows)[candidates.windows] - (span + 1) // 2
        their_columns, votes = self._votes(candidates.panoramas, firsts)

        fine_shifts, support = _support(their_columns - columns, votes, width, span)
        # The backbone gives a mirrored picture much the same tokens, so they match, but in the reverse order.
        _, mirrored = _support(their_columns - (width - 1 - columns), votes, width, span)
        middle_columns = firsts + fine_shifts[support.argmax(axis=1)] + width / 2
        azimuths_deg = middle_columns * layer.grid.token_deg - 180 - self._retrieval.centre_deg
        agreements = support.max(axis=1) / len(columns) + NOISE_SCORE
        return ScoredCandidates(
            len(candidates),
            candidates.panoramas,
            self._database.ecef_m[candidates.panoramas],
            candidates.similarities,
            agreements,
            agreements,
            azimuths_deg,
            self._database.poses["heading_deg"][candidates.panoramas] + azimuths_deg,
            mirrored_agreement=float(mirrored.max()) / len(columns) + NOISE_SCORE,
        )

    def _votes(self, panoramas: Array, firsts: Array) -> tuple[Array, Array]:
        """(C, T) each: the column of each token's match, counted from `firsts` (C,), and its vote."""
        ours = self._retrieval.tokens[self._rows, self._columns]
        windows = zip(panoramas, firsts, strict=True)
        matches = [_match(ours, self._layer.tokens(*window, self._span)) for window in windows]
        nearest, best, mutual = map(np.stack, zip(*matches, strict=True))
        if self._usual is None:
            self._usual = best.sum(axis=0) / max(len(best), _FEW_CANDIDATES)
        their_columns, their_rows = np.divmod(nearest, ROWS)
        return their_columns, np.maximum(best - self._usual, 0) * mutual * _closeness(their_rows - self._rows)


def _support(shifts: Array, votes: Array, width: int, span: int) -> tuple[Array, Array]:
    """Shifts (S,) in fractions of a column, and each candidate's votes for them (C, S).

    `shifts` (C, T) are from each token's column to its match's, and `votes` (C, T) their weights.
    """
    whole_shifts = np.arange(-width, span)
    bins = np.arange(len(shifts))[:, None] * len(whole_shifts) + shifts + width
    histogram = np.bincount(bins.ravel(), votes.ravel(), len(shifts) * len(whole_shifts))
    fine_shifts = np.arange(-width, span, 1 / _STEPS_PER_COLUMN)
    return fine_shifts, histogram.reshape(len(shifts), -1) @ _closeness(whole_shifts[:, None] - fine_shifts)


def _match(ours: Array, theirs: Array) -> tuple[Array, Array, Array]:
    """Each token's nearest neighbour, their similarity, and whether the choice is mutual.

    One candidate at a time, the similarities stay in the processor's cache.
    """
    similarity = ours @ theirs.reshape(-1, ours.shape[1]).T
    nearest = similarity.argmax(axis=1)
    best = similarity[np.arange(len(ours)), nearest]
    return nearest, best, best >= similarity.max(axis=0)[nearest]


def _closeness(offset_tokens: Array) -> Array:
    return np.asarray(np.exp(-0.5 * (offset_tokens / _TOLERANCE_TOKENS) ** 2))
