"""Fitting to a map what lies between its networks and its index."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.extractor import Features
from panoloc_core.features.head import Heads, Projection
from panoloc_core.geometry import grid
from panoloc_core.mapping.extract import Extracted
from panoloc_core.mapping.networks import Networks
from panoloc_core.mapping.views import View
from panoloc_core.maps import landmarks
from panoloc_core.train.fit import complete_head, fit_whitening, sample, steady_directions


def fit_heads(networks: Networks, items: list[Extracted], views: list[View], seed: int) -> Heads:
    def whitening(
        of_panorama: Callable[[Extracted], Array], of_view: Callable[[Features], Array]
    ) -> Projection:
        def changes() -> Iterator[Array]:
            """A view's token and the panorama's at the same spot differ only by light, blur and framing."""
            for view in views:
                tokens = of_view(view.features)
                columns = (view.first_column + np.arange(tokens.shape[1])) % grid.COLUMNS
                yield (tokens - of_panorama(items[view.panorama])[:, columns])[tokens.any(axis=-1)]

        return fit_whitening(sample([partial(of_panorama, item) for item in items], seed), changes())

    retrieving, whiten = networks.retrieving, whitening(Extracted.tokens, lambda one: one.tokens)
    local = None
    if retrieving.pooling == "netvlad" and not retrieving.network:
        local = whiten
    elif retrieving.pooling == "netvlad" and retrieving.network == "dinov2" and not retrieving.views:
        local = whitening(Extracted.pooled, lambda one: one.pooled)
    head = complete_head(networks.descriptor, [item.pooled for item in items], seed, local)
    descriptors = sample([lambda item=item: item.keypoints().descriptors for item in items], seed)
    # As they will be stored, so that map and frames go through the same numbers.
    return Heads.from_arrays(Heads(whiten, head, _compress(descriptors)).to_arrays(), retrieving.pooling)


def _compress(descriptors: Array) -> Projection:
    """PCA, slightly whitened. It also centres SIFT, whose similarities then mean what ALIKED's do."""
    if len(descriptors) < 2 * descriptors.shape[1]:
        return Projection(np.zeros(descriptors.shape[1]), np.eye(descriptors.shape[1], landmarks.WIDTH))
    variances, directions = steady_directions(descriptors, [], landmarks.WIDTH, shrinkage=0)
    return Projection(
        descriptors.mean(axis=0), directions / np.maximum(variances, variances[0] * 1e-3) ** 0.15
    )
