"""The relative pose of two upright cameras from three pairs of rays."""

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.geometry.vectors import cross, rotations_about, triangulate

_DOWN = np.array([0.0, 1.0, 0.0])
_TRIED_TURNS_RAD = 2 * np.pi * np.arange(5) / 5  # five values fix a Fourier series of order two


def upright_relative_poses(rays_a: Array, rays_b: Array) -> tuple[Array, Array]:
    """Every solution of S samples of (S, 3, 3) rays: (K, 3, 3) b_from_a, and (K, 3) directions from a to b.

    Each pair of rays spans a plane that holds the baseline. So at the true turn about the vertical, the three
    planes' normals are coplanar. Their determinant is a Fourier series of order two in the turn, which is a
    quartic in exp(i turn), and its roots on the unit circle are the solutions.
    """
    tried = rotations_about(_TRIED_TURNS_RAD[:, None] * _DOWN)
    determinants = np.linalg.det(cross(rays_a[:, None], rays_b[:, None] @ tried))
    quartics = np.fft.fft(determinants)[:, [2, 1, 0, -1, -2]]
    usable = np.flatnonzero(np.abs(quartics[:, 0]) > 1e-9)  # not those with the same pair twice
    companions = np.tile(np.eye(4, k=-1, dtype=complex), (len(usable), 1, 1))
    companions[:, 0] = -quartics[usable, 1:] / quartics[usable, :1]
    roots = np.linalg.eigvals(companions)
    real = np.abs(np.abs(roots) - 1) < 1e-6
    samples = usable[np.nonzero(real)[0]]

    b_from_a = rotations_about(np.angle(roots[real])[:, None] * _DOWN)
    rays_a, rays_b = rays_a[samples], rays_b[samples] @ b_from_a
    normals = cross(rays_a, rays_b)
    directions = unit(cross(normals[:, 0], normals[:, 1]))
    # Of the baseline's two senses, the right one puts the points in front. Those with most parallax decide.
    inverse_depths, per_radian, _ = triangulate(rays_a, rays_b, directions[:, None])
    in_front = (inverse_depths / per_radian).sum(axis=1, keepdims=True) > 0
    return b_from_a, np.where(in_front, directions, -directions)
