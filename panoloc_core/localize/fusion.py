"""Updating the candidates' scores with semantic and depth similarity (Orhan's equations 5.3 to 5.5)."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry import grid
from panoloc_core.labels import UNKNOWN
from panoloc_core.localize.agreement import Scored
from panoloc_core.maps.places import Places

NEIGHBOURS = np.arange(-1, 2)  # windows


def normalized(scores: Array) -> Array:
    """From -1 to 1 over a frame's candidates."""
    return np.asarray(2 * (scores - scores.min()) / (np.ptp(scores) + 1e-6) - 1)


def updated(rgb: Array, others: Mapping[str, Array], weights: Mapping[str, float]) -> Array:
    """Equation 5.5, put back on the scale of `rgb` with its best score kept."""
    fused = normalized(rgb) + sum(weights[name] * normalized(scores) for name, scores in others.items())
    return np.asarray(rgb.max() + (fused - fused.max()) * np.ptp(rgb) / 2)


def with_scenes(places: Places, embeddings: Mapping[str, Array], scored: Scored, centre_deg: float) -> Scored:
    """Each modality's best similarity in the window where the tokens put the frame, and in its neighbours."""
    middles = (scored.azimuths_deg + centre_deg + 180) / grid.TOKEN_DEG
    windows = (
        np.rint((middles - grid.WINDOW_COLUMNS / 2) / grid.WINDOW_STRIDE).astype(int)[:, None] + NEIGHBOURS
    )
    similarities = {
        name: (places.embeddings(name, scored.panoramas[:, None], windows) @ ours[0]).max(axis=1)
        for name, ours in embeddings.items()
    }
    return replace(scored, scenes=similarities)


def fused(scored: Scored, weights: Mapping[str, float]) -> Scored:
    """The log of the token agreement is the RGB score."""
    return replace(scored, scores=np.exp(updated(np.log(scored.agreements), scored.scenes, weights)))


def pixelwise_similarity(ours: Array, theirs: Array) -> float:
    """Equation 5.1, over the pixels that both masks know. The thesis compares SimCLR with it."""
    known = (ours != UNKNOWN) & (theirs != UNKNOWN)
    return float((known & (ours == theirs)).sum() / max(known.sum(), 1))
