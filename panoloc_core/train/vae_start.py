"""Where a place model on descriptors starts. This gives most of its accuracy."""

import faiss
import numpy as np
import torch

from panoloc_core.arrays import Array, unit
from panoloc_core.config import PlaceModel
from panoloc_core.nets.vae import Vae
from panoloc_core.nets.vae_layers import FeatureEncoder
from panoloc_core.train.observations import Observations

_VIEWS_A_KEY, _MOST_KEYS = 4, 16_000
_SHARPNESS = 1.6  # logits for each standard deviation of a stranger's similarities
_PROBES = 1000
_START_LOG_VARIANCE = -2.0


def started(kind: PlaceModel, seen: Observations, labels: Array, places: int, seed: int) -> Vae:
    """Each place's typical views become keys, whose values are its mean in the latent space."""
    if seen.inputs.ndim > 2:
        return Vae(kind, places)
    keys, owners = _typical_views(seen.inputs, labels, seed)
    similarities = strangers(seen.inputs, _PROBES, np.random.default_rng(seed)) @ keys.T
    scale = _SHARPNESS / (similarities.std() + 1e-4)
    totals = np.logaddexp.reduce(scale * similarities, axis=1)

    model = Vae(kind, places, keys.shape[1], len(keys) + 1)
    encoder = model.encoder
    assert isinstance(encoder, FeatureEncoder)
    encoder.keys.weight.data = torch.tensor(np.pad(scale * keys, ((0, 1), (0, 0))), dtype=torch.float32)
    encoder.keys.bias.data = torch.tensor([0] * len(keys) + [float(np.median(totals))])
    values, means = encoder.values.data, model.means.data[np.append(owners, places)]
    values[:, model.latent : 2 * model.latent] = _START_LOG_VARIANCE
    values[:, slice(2 * model.latent, None) if kind == "holistic" else slice(model.latent)] = means
    return model


def strangers(descriptors: Array, count: int, random: np.random.Generator) -> Array:
    """Random descriptors that vary as the real ones do. They match the keys as off-map frames do."""
    some = descriptors[random.integers(len(descriptors), size=256)]
    return unit(random.standard_normal((count, len(some)), np.float32) @ (some - some.mean(axis=0)))


def _typical_views(descriptors: Array, labels: Array, seed: int) -> tuple[Array, Array]:
    """Keys, and their places."""
    keys, share = [], min(1 / _VIEWS_A_KEY, _MOST_KEYS / len(descriptors))
    for place in (places := np.unique(labels)):
        views, settings = descriptors[labels == place], {"seed": seed % 2**31, "min_points_per_centroid": 1}
        kmeans = faiss.Kmeans(
            views.shape[1], int(np.ceil(share * len(views))), niter=6, spherical=True, **settings
        )
        kmeans.train(views)
        keys.append(unit(np.asarray(kmeans.centroids)))
    return np.concatenate(keys), places.repeat([len(one) for one in keys])
