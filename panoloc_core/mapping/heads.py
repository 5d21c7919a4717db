"""Fitting to a map what lies between its networks and its index."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.extractor import Features
from panoloc_core.features.head import Heads, Projection, Prototypes
from panoloc_core.features.pooling import NetVlad
from panoloc_core.geometry.grid import Grid
from panoloc_core.mapping.extract import Extracted
from panoloc_core.mapping.networks import Networks
from panoloc_core.mapping.views import View
from panoloc_core.maps import landmarks
from panoloc_core.train.fit import (
    Source,
    complete_head,
    fit_vocabulary,
    fit_whitening,
    sample,
    steady_directions,
)


def fit_heads(networks: Networks, items: list[Extracted], views: list[View], seed: int) -> Heads:
    """`views` are aligned with their panoramas' tokens. One set of heads serves all the map's grids."""
    grids = items[0].grids()

    def sources(read: Callable[[Extracted, Grid], Array]) -> list[Source]:
        return [partial(read, item, grid) for item in items for grid in grids]

    def whitening(
        of_panorama: Callable[[Extracted, Grid], Array], of_view: Callable[[Features], Array]
    ) -> Projection:
        def changes() -> Iterator[Array]:
            """A view's token and the panorama's at the same spot differ only by light, blur and framing."""
            for view in views:
                grid, tokens = view.features.grid, of_view(view.features)
                middle = (view.azimuth_deg + view.features.centre_deg + 180) / grid.token_deg
                columns = round(middle - tokens.shape[1] / 2) + np.arange(tokens.shape[1])
                theirs = of_panorama(items[view.panorama], grid)[:, columns % grid.columns]
                yield (tokens - theirs)[tokens.any(axis=-1) & theirs.any(axis=-1)]

        return fit_whitening(sample(sources(of_panorama), seed), changes())

    retrieving, whiten = networks.retrieving, whitening(Extracted.tokens, lambda features: features.tokens)
    local = None
    if retrieving.pooling == "netvlad" and not retrieving.network:
        local = whiten
    elif retrieving.pooling == "netvlad" and retrieving.network == "dinov2" and not retrieving.views:
        local = whitening(Extracted.pooled, lambda features: features.pooled)
    head = complete_head(networks.descriptor, sources(Extracted.pooled), seed, local)
    if head.local is whiten and isinstance(head.pooling, NetVlad):
        vocabulary = head.pooling
    else:
        vocabulary = fit_vocabulary(whiten(sample(sources(Extracted.tokens), seed)), seed)
    descriptors = sample([lambda item=item: item.keypoints().descriptors for item in items], seed)
    heads = Heads(whiten, head, _compress(descriptors), prototypes=Prototypes(vocabulary.centres))
    # As they will be stored, so that map and frames go through the same numbers.
    return Heads.from_arrays(heads.to_arrays(), retrieving.pooling)


def _compress(descriptors: Array) -> Projection:
    """PCA, slightly whitened. It also centres SIFT, whose similarities then mean what ALIKED's do."""
    if len(descriptors) < 2 * descriptors.shape[1]:
        return Projection(np.zeros(descriptors.shape[1]), np.eye(descriptors.shape[1], landmarks.WIDTH))
    variances, directions = steady_directions(descriptors, [], landmarks.WIDTH, shrinkage=0)
    return Projection(
        descriptors.mean(axis=0), directions / np.maximum(variances, variances[0] * 1e-3) ** 0.15
    )
