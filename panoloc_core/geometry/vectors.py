"""Small rotations and directions, many at a time."""

import numpy as np

from panoloc_core.arrays import Array


def dot(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("...i,...i->...", a, b))


def cross(a: Array, b: Array) -> Array:
    """Several times faster than numpy's for small arrays."""
    (ax, ay, az), (bx, by, bz) = ((one[..., 0], one[..., 1], one[..., 2]) for one in (a, b))
    return np.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], axis=-1)


def turned(rotations: Array, vectors: Array) -> Array:
    """Each vector by its own rotation."""
    return np.asarray(np.einsum("...ij,...j->...i", rotations, vectors))


def cross_matrices(vectors: Array) -> Array:
    """M such that M @ w is the cross product of the vector and w."""
    matrices = np.zeros((*vectors.shape, 3))
    matrices[..., (2, 0, 1), (1, 2, 0)] = vectors
    matrices[..., (1, 2, 0), (2, 0, 1)] = -vectors
    return matrices


def rotations_about(axes_rad: Array) -> Array:
    """Rodrigues' formula."""
    angles, matrices = np.linalg.norm(axes_rad, axis=-1)[..., None, None] + 1e-12, cross_matrices(axes_rad)
    return np.asarray(
        np.eye(3)
        + np.sin(angles) / angles * matrices
        + 2 * (np.sin(angles / 2) / angles) ** 2 * matrices @ matrices
    )


def triangulate(here: Array, there: Array, baseline_m: Array) -> tuple[Array, Array, Array]:
    """For rays from two places `baseline_m` apart, in one frame.

    Gives the inverse depth along the first (negative if they part), its change for each radian of error, and
    the angle by which the rays miss each other.
    """
    length_m = np.linalg.norm(baseline_m, axis=-1)
    way = baseline_m / length_m[..., None]
    cos_here, cos_there = dot(here, way), dot(there, way)
    across_here, across_there = here - cos_here[..., None] * way, there - cos_there[..., None] * way
    sin_here, sin_there = (np.sqrt(dot(across, across)) + 1e-6 for across in (across_here, across_there))
    inverse = (cos_here * sin_there - sin_here * cos_there) / (sin_there * length_m)
    slope = np.hypot(sin_here, sin_there) / (sin_there**2 * length_m)
    apart = across_here / sin_here[..., None] - across_there / sin_there[..., None]
    miss = np.sqrt(dot(apart, apart)) * np.sqrt(2) * sin_here * sin_there / np.hypot(sin_here, sin_there)
    return inverse, slope, miss
