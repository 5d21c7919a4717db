"""Updating the candidates' scores with semantic and depth similarity (Orhan's equations 5.3 to 5.5)."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import Config
from panoloc_core.errors import PanolocError
from panoloc_core.estimation.reranking import ScoredCandidates
from panoloc_core.estimation.retrieval import Retrieval
from panoloc_core.geometry import grid
from panoloc_core.labels import UNKNOWN
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.schema import Meta

NEIGHBOURS = np.arange(-1, 2)  # windows


def scene_weights(meta: Meta, config: Config) -> dict[str, float]:
    """The map's weights of the semantic and depth scores, unless the settings give others."""
    asked = {"semantic": config.semantic_weight, "depth": config.depth_weight}
    own = meta.scenery.weights if meta.scenery else {}
    if lacking := [name for name, weight in asked.items() if weight > 0 and name not in own]:
        raise PanolocError(f"bad setting: {lacking[0]}_weight: the map was built without that score")
    return {name: weight if asked[name] < 0 else asked[name] for name, weight in own.items()}


def normalized(scores: Array, own: int | None = None) -> Array:
    """From -1 to 1 over a frame's own candidates, which are the first."""
    return np.asarray(2 * (scores - scores[:own].min()) / (np.ptp(scores[:own]) + 1e-6) - 1)


def updated(
    rgb: Array, others: Mapping[str, Array], weights: Mapping[str, float], own: int | None = None
) -> Array:
    """Equation 5.5, put back on the scale of `rgb` with its best score kept."""
    spread = np.ptp(rgb[:own]) / 2
    shares = (weights[name] * normalized(scores, own).clip(-1, 1) for name, scores in others.items())
    fused = rgb + spread * sum(shares)
    return np.asarray(fused + rgb[:own].max() - fused[:own].max())


def with_scenes(
    database: PanoramaDatabase, retrieval: Retrieval, scored: ScoredCandidates
) -> ScoredCandidates:
    """Each modality's best similarity in the window where the tokens put the frame, and in its neighbours."""
    middles = (scored.azimuths_deg + retrieval.centre_deg + 180) / grid.TOKEN_DEG
    nearest = np.rint((middles - grid.WINDOW_COLUMNS / 2) / grid.WINDOW_STRIDE).astype(int)
    windows = nearest[:, None] + NEIGHBOURS
    similarities = {
        name: (database.embeddings(name, scored.panoramas[:, None], windows) @ ours[0]).max(axis=1)
        for name, ours in retrieval.embeddings.items()
    }
    return replace(scored, scenes=similarities)


def fused(scored: ScoredCandidates, weights: Mapping[str, float]) -> ScoredCandidates:
    """The log of the token agreement is the RGB score."""
    log_scores = updated(np.log(scored.agreements), scored.scenes, weights, scored.own)
    return replace(scored, scores=np.exp(log_scores))


def pixelwise_similarity(ours: Array, theirs: Array) -> float:
    """Equation 5.1, over the pixels that both masks know. The thesis compares SimCLR with it."""
    known = (ours != UNKNOWN) & (theirs != UNKNOWN)
    return float((known & (ours == theirs)).sum() / max(known.sum(), 1))
