"""Fitting the parts of a head in closed form, with no labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import faiss
import numpy as np
from scipy.linalg import eigh

from panoloc_core.arrays import Array
from panoloc_core.features.head import Head, Projection
from panoloc_core.features.pooling import Gem, NetVlad
from panoloc_core.geometry.grid import NARROW, WIDE
from panoloc_core.maps.index import DESCRIPTOR_WIDTH
from panoloc_core.nets.catalog import Descriptor

TOKEN_WIDTH = 128
CLUSTERS = 64
_SAMPLE_PANORAMAS = 500
_SAMPLE_LOCATIONS = 64_000
_SAMPLE_WINDOWS = 2400
_ASSIGNMENT_SHARPNESS = 100.0
# Full whitening (0.5) magnifies what is rare in this map, and so whatever another camera or season adds.
_WHITENING_POWER = 0.125

Source = Callable[[], Array]  # reads one panorama's features


def sample(sources: Sequence[Source], seed: int, total: int = _SAMPLE_LOCATIONS) -> Array:
    """About `total` of the vectors that are not zero, spread over the panoramas."""
    random, parts = np.random.default_rng(seed), []
    chosen = random.permutation(len(sources))[:_SAMPLE_PANORAMAS]
    for index in chosen:
        vectors = sources[index]()
        present = vectors[vectors.any(axis=-1)]
        parts.append(present[random.permutation(len(present))[: -(-total // len(chosen))]])
    return np.concatenate(parts)


def complete_head(
    descriptor: Descriptor,
    sources: Sequence[Source],
    seed: int,
    local: Projection | None = None,
    reduced: bool = True,
) -> Head:
    """The descriptor's head, with the parts that it lacks fitted to these panoramas."""
    head = Head.from_arrays(descriptor.head, descriptor.pooling)
    head = replace(head, local=head.local or local)
    if descriptor.pooling == "gem" and not head.pooling:
        head = replace(head, pooling=Gem(np.full(1, 3, np.float32)))
    if descriptor.pooling == "netvlad" and not head.pooling:
        locations = sample(sources, seed)
        width = locations.shape[1]
        if descriptor.network.kind == "cnn":  # as in SFRS, each location is only scaled to length one
            local = Projection(np.zeros(width, np.float32), np.eye(width, dtype=np.float32))
        local = head.local or local or fit_whitening(locations, [])
        head = replace(head, local=local, pooling=fit_vocabulary(local(locations), seed))
    return head if head.reduce or not reduced else with_reduction(head, sources, seed)


def with_reduction(head: Head, sources: Sequence[Source], seed: int, windows: int = _SAMPLE_WINDOWS) -> Head:
    def pool(read: Source) -> Array:
        features = read()
        grid = NARROW if features.shape[1] == NARROW.columns else WIDE
        return replace(head, reduce=None).describe_panorama(features, grid)

    descriptors = sample([partial(pool, read) for read in sources], seed, windows)
    return replace(head, reduce=fit_reduction(descriptors))


def can_hold_out(windows: int) -> bool:
    """A small map's PCA has seen every window and set them apart, so one held out matches no other."""
    return windows > 2 * _SAMPLE_WINDOWS


def fit_reduction(descriptors: Array, width: int = DESCRIPTOR_WIDTH) -> Projection:
    """PCA with half whitening, through the Gram matrix because there are fewer samples than dimensions."""
    mean = descriptors.mean(axis=0)
    descriptors -= mean
    width = min(width, *descriptors.shape)
    energies, mixes = np.linalg.eigh(descriptors @ descriptors.T)
    energies, mixes = energies[::-1][:width], mixes[:, ::-1][:, :width]
    matrix = descriptors.T @ (mixes / np.maximum(energies, energies[0] * 1e-3 + 1e-9) ** 0.75)
    return Projection(mean, matrix)


def fit_whitening(vectors: Array, changes: Iterable[Array]) -> Projection:
    """For tokens: the steady directions, with the faint ones made a little louder."""
    variances, directions = steady_directions(vectors, changes, TOKEN_WIDTH, shrinkage=1.0)
    matrix = directions / np.maximum(variances, variances[0] * 1e-4) ** _WHITENING_POWER
    return Projection(vectors.mean(axis=0), np.ascontiguousarray(matrix, np.float32))


def steady_directions(
    vectors: Array, changes: Iterable[Array], count: int, shrinkage: float
) -> tuple[Array, Array]:
    """Variances and directions in which places differ most, measured against the `changes` of one place."""
    size = vectors.shape[1]
    nuisance = sum((change.T @ change for change in changes), np.eye(size) * 1e-12)
    nuisance = nuisance / np.trace(nuisance) + np.eye(size) * shrinkage / size
    variances, directions = eigh(np.cov(vectors.T), nuisance)
    return variances[::-1][:count], directions[:, ::-1][:, :count]


def fit_vocabulary(locations: Array, seed: int) -> NetVlad:
    """NetVLAD's initialization: k-means, with the assignment written as a linear layer."""
    kmeans = faiss.Kmeans(
        locations.shape[1],
        min(CLUSTERS, max(len(locations) // 12, 1)),
        niter=15,
        seed=seed % 2**31,
        min_points_per_centroid=1,
        max_points_per_centroid=len(locations),
    )
    kmeans.train(locations)
    centres = np.asarray(kmeans.centroids)
    return NetVlad(
        centres, 2 * _ASSIGNMENT_SHARPNESS * centres, -_ASSIGNMENT_SHARPNESS * (centres**2).sum(axis=1)
    )
