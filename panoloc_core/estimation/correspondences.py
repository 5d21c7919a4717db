"""Matching a frame's keypoints with the landmarks of its candidates."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.lens import NO_LENS_ERROR
from panoloc_core.estimation.matching import guided, likely_matches
from panoloc_core.estimation.pnp import Correspondences
from panoloc_core.estimation.retrieval import SAME_SPOT_M, Retrieval
from panoloc_core.geometry.rotations import enu_from_pose, wrap_deg
from panoloc_core.geometry.sphere import rays
from panoloc_core.geometry.vectors import triangulate
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.landmarks import MISS_RAD, NEAREST_M, Landmarks, inverse_depth_sigma

_PARALLAX_DEG = (70.0, 30.0)  # how far a match may lie from where the tokens put it, across and up
_LEAST_SIMILARITY = 0.5
_MOST_MATCHES = 450  # more cost time, and change no pose
_AGREES_WITHIN_SIGMAS = 3.0

RecordsOf = Callable[[int], Array]  # a panorama's landmarks, as stored


class LandmarkMatcher:
    """Of one frame."""

    def __init__(self, database: PanoramaDatabase, records_of: RecordsOf, retrieval: Retrieval) -> None:
        assert retrieval.keypoints
        self._poses, self._layer, self._records_of = (
            database.poses,
            database.layers[retrieval.grid],
            records_of,
        )
        self._angles_deg = angles_deg = retrieval.keypoints.angles_deg
        self._bearings = rays(*angles_deg.T.astype(float))
        if retrieval.lens_error != NO_LENS_ERROR:
            self._bearings = retrieval.lens_error.corrected(self._bearings, retrieval.level_from_camera)
        self._descriptors = guided(
            retrieval.keypoints.descriptors, angles_deg, retrieval.tokens, retrieval.left_deg, retrieval.grid
        )

    def match(self, panoramas: Array, azimuths_deg: Array, origins_m: Array) -> Correspondences:
        """With several panoramas, at (P, 3) positions, in which the frame faces those azimuths."""
        parts = [
            vars(self._match_one(*view)).values()
            for view in zip(panoramas, azimuths_deg, origins_m, strict=True)
        ]
        matches = Correspondences(*map(np.concatenate, zip(*parts, strict=True)))
        best = np.argsort(-matches.similarity, kind="stable")[:_MOST_MATCHES]
        return with_shared_depths(matches[best[np.argsort(matches.keypoint[best], kind="stable")]])

    def _match_one(self, panorama: int, azimuth_deg: float, origin_m: Array) -> Correspondences:
        within_deg = np.abs(self._angles_deg[:, 0]).max(initial=0) + 0.7 * _PARALLAX_DEG[0]
        landmarks = Landmarks.facing(self._records_of(panorama), azimuth_deg, within_deg)
        tokens = self._layer.cylinder(panorama)
        theirs = guided(landmarks.descriptors, landmarks.angles_deg, tokens, -180, self._layer.grid)
        matches = likely_matches(self._descriptors @ theirs.T, _LEAST_SIMILARITY, 0)
        moved_deg = landmarks.angles_deg[matches.theirs] - self._angles_deg[matches.ours] - (azimuth_deg, 0)
        matches = matches[matches.mutual() & (np.abs(wrap_deg(moved_deg)) < _PARALLAX_DEG).all(axis=1)]
        keypoints, matched = matches.ours.astype(int), matches.theirs
        return Correspondences(
            keypoints,
            self._bearings[keypoints],
            np.tile(origin_m, (len(keypoints), 1)),
            rays(*landmarks.angles_deg[matched].T) @ enu_from_pose(self._poses[panorama]).T,
            landmarks.inverse[matched],
            landmarks.sigma[matched],
            matches.similarity,
        )


def with_shared_depths(matches: Correspondences) -> Correspondences:
    """Triangulate the landmarks of two panoramas that match the same keypoint.

    Panoramas on either side of the frame may be too far apart to have matched each other, so that their
    depths are guesses, and a pose from guessed depths leans toward a panorama. The frame links the two.
    """
    apart_m = np.linalg.norm(np.diff(matches.origin_m, axis=0), axis=1)
    first = np.flatnonzero((np.diff(matches.keypoint) == 0) & (apart_m > SAME_SPOT_M))
    here, there = np.append(first, first + 1), np.append(first + 1, first)
    baseline_m = matches.origin_m[there] - matches.origin_m[here]
    found, slope, miss_rad = triangulate(matches.ray[here], matches.ray[there], baseline_m)
    found_sigma = inverse_depth_sigma(found, slope)

    inverse_depth, sigma = matches.inverse_depth.copy(), matches.sigma.copy()
    meet = (miss_rad < MISS_RAD) & (found > 0) & (found < 1 / NEAREST_M)
    agree = np.abs(found - inverse_depth[here]) < _AGREES_WITHIN_SIGMAS * sigma[here]
    better = meet & agree & (found_sigma < sigma[here] / 2)
    inverse_depth[here[better]], sigma[here[better]] = found[better], found_sigma[better]
    return replace(matches, inverse_depth=inverse_depth, sigma=sigma)
