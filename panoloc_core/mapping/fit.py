"""Fitting the head to a map, with no labels."""

import faiss
import numpy as np
from scipy.linalg import eigh

from panoloc_core.arrays import Array
from panoloc_core.features.head import Head, NetVlad, Projection
from panoloc_core.geometry import grid
from panoloc_core.mapping.extract import Extracted
from panoloc_core.mapping.views import View

TOKEN_WIDTH = 128
CLUSTERS = 64
DESCRIPTOR_WIDTH = 512
_SAMPLE_PANORAMAS = 500
_SAMPLE_TOKENS = 64_000
_SAMPLE_WINDOWS = 2400
_ASSIGNMENT_SHARPNESS = 100.0


def fit_head(items: list[Extracted], views: list[View], seed: int) -> Head:
    random = np.random.default_rng(seed)
    sample = [items[i] for i in random.permutation(len(items))[:_SAMPLE_PANORAMAS]]

    def share(vectors: Array, total: int) -> Array:
        """One panorama's part of a sample of `total` vectors."""
        present = vectors[vectors.any(axis=-1)]
        return np.asarray(present[random.permutation(len(present))[: -(-total // len(sample))]])

    tokens = np.concatenate([share(item.tokens(), _SAMPLE_TOKENS) for item in sample])
    whiten = _fit_whitening(tokens, items, views)
    vlad = _fit_vocabulary(whiten(tokens), seed)
    windows = [share(vlad.pool_windows(whiten(item.tokens())), _SAMPLE_WINDOWS) for item in sample]
    return Head(whiten, vlad, _fit_reduction(np.concatenate(windows)))


def _fit_whitening(tokens: Array, items: list[Extracted], views: list[View]) -> Projection:
    """Keep the directions in which places differ most, measured against how much one place varies.

    A view's token and the panorama's token at the same spot differ only by light, blur and framing.
    """
    width = tokens.shape[1]
    nuisance = np.zeros((width, width))
    for view in views:
        columns = view.first_column + np.arange(view.tokens.shape[1])
        original = items[view.panorama].tokens()[:, columns % grid.COLUMNS]
        changes = (view.tokens - original)[view.tokens.any(axis=-1)]
        nuisance += changes.T @ changes
    nuisance = nuisance / np.trace(nuisance) + np.eye(width) * 0.5 / width
    variances, directions = eigh(np.cov(tokens.T), nuisance)
    variances, directions = variances[::-1][:TOKEN_WIDTH], directions[:, ::-1][:, :TOKEN_WIDTH]
    matrix = directions / np.sqrt(np.maximum(variances, variances[0] * 1e-4))
    return Projection(tokens.mean(axis=0), np.ascontiguousarray(matrix, np.float32))


def _fit_vocabulary(tokens: Array, seed: int) -> NetVlad:
    """NetVLAD's initialization: k-means, with the assignment written as a linear layer."""
    kmeans = faiss.Kmeans(
        tokens.shape[1],
        min(CLUSTERS, len(tokens) // 12),
        niter=15,
        seed=seed % 2**31,
        min_points_per_centroid=1,
        max_points_per_centroid=len(tokens),
    )
    kmeans.train(tokens)
    centres = np.asarray(kmeans.centroids)
    return NetVlad(
        centres, 2 * _ASSIGNMENT_SHARPNESS * centres, -_ASSIGNMENT_SHARPNESS * (centres**2).sum(axis=1)
    )


def _fit_reduction(descriptors: Array) -> Projection:
    """PCA with half whitening, through the Gram matrix because there are fewer samples than dimensions."""
    mean = descriptors.mean(axis=0)
    centred = descriptors - mean
    energies, mixes = np.linalg.eigh(centred @ centred.T)
    energies, mixes = energies[::-1][:DESCRIPTOR_WIDTH], mixes[:, ::-1][:, :DESCRIPTOR_WIDTH]
    matrix = centred.T @ (mixes / np.maximum(energies, energies[0] * 1e-3 + 1e-9) ** 0.75)
    # Rounded as it will be stored, so that map and frames go through the same numbers.
    return Projection(mean, matrix.astype(np.float16).astype(np.float32))
