"""Where a place model on descriptors starts. This gives most of its accuracy."""

import faiss
import numpy as np
import torch

from panoloc_core.arrays import Array, unit
from panoloc_core.config import PlaceModel
from panoloc_core.nets.vae import Vae
from panoloc_core.nets.vae_layers import FeatureEncoder
from panoloc_core.train.observations import Observations

_VIEWS_A_KEY, _MOST_KEYS = 8, 16_000
_SHARPNESS = 1.3  # logits for each standard deviation of the similarities between strangers
_STRANGERS_KEPT_OUT = 0.6
_FAR_M = 50.0
_PROBES = 1000
_START_LOG_VARIANCE = -2.0


def started(kind: PlaceModel, seen: Observations, labels: Array, places: int, seed: int) -> Vae:
    """Each place's typical views become keys, whose values are its mean in the latent space."""
    if seen.inputs.ndim > 2:
        return Vae(kind, places)
    keys, owners, points_m = _typical_views(seen, labels, seed)
    random = np.random.default_rng(seed)
    probes = random.permutation(len(seen))[:_PROBES]
    # To the keys of distant places, a view is what a frame from off the map is to all keys.
    far = labels[probes, None] != owners
    far &= ~(np.linalg.norm(seen.ecef_m[probes, None] - points_m, axis=-1) < _FAR_M)
    if (useful := far.mean(axis=1) > 0.3).sum() >= 20:
        similarities, far = seen.inputs[probes[useful]] @ keys.T, far[useful]
    else:
        similarities, far = (
            strangers(seen.inputs, _PROBES, random) @ keys.T,
            np.ones((_PROBES, len(keys)), bool),
        )
    scale = _SHARPNESS / (similarities[far].std() + 1e-4)
    totals = np.logaddexp.reduce(np.where(far, scale * similarities, -np.inf), axis=1) - np.log(
        far.mean(axis=1)
    )

    model = Vae(kind, places, keys.shape[1], len(keys) + 1)
    encoder = model.encoder
    assert isinstance(encoder, FeatureEncoder)
    encoder.keys.weight.data = torch.tensor(np.pad(scale * keys, ((0, 1), (0, 0))), dtype=torch.float32)
    encoder.keys.bias.data = torch.tensor([0] * len(keys) + [float(np.quantile(totals, _STRANGERS_KEPT_OUT))])
    values, means = encoder.values.data, model.means.data[np.append(owners, places)]
    values[:, model.latent : 2 * model.latent] = _START_LOG_VARIANCE
    values[:, slice(2 * model.latent, None) if kind == "holistic" else slice(model.latent)] = means
    return model


def strangers(descriptors: Array, count: int, random: np.random.Generator) -> Array:
    """Random descriptors that vary as the real ones do."""
    some = descriptors[random.integers(len(descriptors), size=256)]
    return unit(random.standard_normal((count, len(some)), np.float32) @ (some - some.mean(axis=0)))


def _typical_views(seen: Observations, labels: Array, seed: int) -> tuple[Array, Array, Array]:
    """Keys, their places, and about where each was seen."""
    parts, share = [], min(1 / _VIEWS_A_KEY, _MOST_KEYS / len(seen))
    for place in np.unique(labels):
        members = np.flatnonzero(labels == place)
        views, count = seen.inputs[members], int(np.ceil(share * len(members)))
        kmeans = faiss.Kmeans(
            views.shape[1], count, niter=6, spherical=True, seed=seed % 2**31, min_points_per_centroid=1
        )
        kmeans.train(views)
        keys = unit(np.asarray(kmeans.centroids))
        parts.append((keys, np.full(count, place), seen.ecef_m[members[(keys @ views.T).argmax(axis=1)]]))
    keys, owners, points_m = map(np.concatenate, zip(*parts, strict=True))
    return keys, owners, points_m
