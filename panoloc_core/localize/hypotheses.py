"""The poses that a frame may have: solved against landmarks, or else taken from the candidates."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.geodesy import distance_m, offsets_enu_m, shifted
from panoloc_core.geometry.rotations import attitudes_deg, enu_from_camera, enu_from_pose, wrap_deg
from panoloc_core.geometry.sphere import rays
from panoloc_core.localize.agreement import Scored
from panoloc_core.localize.matching import guided, likely_matches
from panoloc_core.localize.resection import Solution, Ties, resect
from panoloc_core.localize.retrieve import RIGHT_WITHIN_M, Retrieval
from panoloc_core.maps.landmarks import Landmarks
from panoloc_core.maps.places import Places

_MATCHED = 10  # candidates
_LEAST_SCORES = {False: 0.3, True: 0.6}  # of the best candidate's, by whether a sure track expects the frame
_GROUP_M = 18.0
_PARALLAX_DEG = (70.0, 30.0)  # how far a match may lie from where the tokens put it
_LEAST_SIMILARITY = 0.5
_MOST_TIES = 450
_LEAST_INLIERS = 6
_BLEND_WITHIN_M, _BLEND_WITHIN_DEG = 20.0, 45.0
_GNSS_SIGMA_M, _COMPASS_SIGMA_DEG = 1.5, 3.0
# A hypothesis's merit weighs the logs of its keypoints' support and of its tokens' score.
_BY_SUPPORT, _BY_TOKENS, _UNSOLVED_SUPPORT = 3.9, 1.4, 5.0

RecordsOf = Callable[[int], Array]  # a panorama's landmarks, as stored


@dataclass(frozen=True)
class Hypothesis:
    """A pose of the camera. Its spreads are the errors to expect; calibration scales them."""

    ecef_m: Array
    heading_deg: float
    spread_m: float
    heading_spread_deg: float
    candidate: int  # the one that speaks most for it
    score: float  # of the tokens there
    support: float = 0.0
    inliers: int = 0  # none where no pose was solved

    @property
    def merit(self) -> float:
        support = self.support if self.inliers else _UNSOLVED_SUPPORT
        return _BY_SUPPORT * math.log(support + 3) + _BY_TOKENS * math.log(self.score)


def from_candidates(places: Places, scored: Scored, best: int) -> Hypothesis:
    """A candidate's pose, drawn toward those of its neighbours that agree with it."""
    apart_m, turn_deg = (
        distance_m(scored.ecef_m, scored.ecef_m[best]),
        wrap_deg(scored.headings_deg - scored.headings_deg[best]),
    )
    blend = scored.strengths * (apart_m < _BLEND_WITHIN_M) * (np.abs(turn_deg) < _BLEND_WITHIN_DEG)
    blend /= blend.sum()
    nearby = scored.strengths * (apart_m <= RIGHT_WITHIN_M)
    nearby /= nearby.sum()
    position = blend @ scored.ecef_m
    scatter_m2, spacing_m = (
        nearby @ distance_m(scored.ecef_m, position) ** 2 / 2,
        places.poses["spacing_m"][scored.panoramas[best]],
    )
    return Hypothesis(
        position,
        float(scored.headings_deg[best] + blend @ turn_deg) % 360,
        math.sqrt(scatter_m2 + (spacing_m / 2) ** 2 + _GNSS_SIGMA_M**2),
        math.sqrt(nearby @ turn_deg**2 + _COMPASS_SIGMA_DEG**2),
        best,
        float(scored.scores[best]),
    )


def find_hypotheses(
    places: Places, records_of: RecordsOf | None, retrieval: Retrieval, scored: Scored, tracked: bool = False
) -> list[Hypothesis]:
    """Candidates that lie close together share a pose, and their matches are solved together."""
    order = np.argsort(-scored.scores, kind="stable")
    tried = (np.arange(len(order)) < _MATCHED) & (
        scored.scores[order] >= _LEAST_SCORES[tracked] * scored.scores.max()
    )
    left, found = order[tried | scored.expected[order]], []
    matcher = _Matcher(places, records_of, retrieval, scored) if records_of else None
    while len(left):
        together = distance_m(scored.ecef_m[left], scored.ecef_m[left[0]]) < _GROUP_M
        group, left = left[together], left[~together]
        found.append(from_candidates(places, scored, int(group[0])))
        found += matcher.solve(group) if matcher else []
    return sorted(found, key=lambda one: -one.merit)


class _Matcher:
    def __init__(self, places: Places, records_of: RecordsOf, retrieval: Retrieval, scored: Scored) -> None:
        assert retrieval.keypoints
        self._places, self._records_of, self._scored = places, records_of, scored
        self._angles_deg = retrieval.keypoints.angles_deg
        self._rays = rays(*self._angles_deg.T.astype(float))
        self._descriptors = guided(
            retrieval.keypoints.descriptors, self._angles_deg, retrieval.tokens, retrieval.left_deg
        )

    def solve(self, group: Array) -> list[Hypothesis]:
        scored, home_m = self._scored, self._scored.ecef_m[group[0]]
        origins_m = offsets_enu_m(home_m, scored.ecef_m[group])
        origins_m[:, 2] = self._places.poses["up_m"][scored.panoramas[group]]
        parts = [
            self._ties(candidate, origin_m) for candidate, origin_m in zip(group, origins_m, strict=True)
        ]
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        rows = np.argsort(-columns[-1], kind="stable")[:_MOST_TIES]
        if len(rows) < _LEAST_INLIERS:
            return []
        rows = rows[np.argsort(columns[0][rows], kind="stable")]
        starts = [
            (origin_m, enu_from_camera(scored.headings_deg[one]))
            for origin_m, one in zip(origins_m[:2], group, strict=False)
        ]
        solutions = resect(Ties(*(column[rows] for column in columns)), starts)
        return [self._hypothesis(home_m, one) for one in solutions if one.inliers >= _LEAST_INLIERS]

    def _ties(self, candidate: int, origin_m: Array) -> tuple[Array, ...]:
        panorama, azimuth_deg = self._scored.panoramas[candidate], self._scored.azimuths_deg[candidate]
        within_deg = np.abs(self._angles_deg[:, 0]).max(initial=0) + 0.7 * _PARALLAX_DEG[0]
        landmarks = Landmarks.facing(self._records_of(panorama), azimuth_deg, within_deg)
        theirs = guided(landmarks.descriptors, landmarks.angles_deg, self._places.cylinder(panorama), -180)
        matches = likely_matches(self._descriptors @ theirs.T, _LEAST_SIMILARITY, 0)
        moved_deg = landmarks.angles_deg[matches.theirs] - self._angles_deg[matches.ours] - (azimuth_deg, 0)
        matches = matches[matches.mutual() & (np.abs(wrap_deg(moved_deg)) < _PARALLAX_DEG).all(axis=1)]
        pose, ours, hit = self._places.poses[panorama], matches.ours.astype(int), matches.theirs
        turn = enu_from_pose(pose)
        return (
            ours,
            self._rays[ours],
            np.tile(origin_m, (len(ours), 1)),
            rays(*landmarks.angles_deg[hit].T) @ turn.T,
            landmarks.inverse[hit],
            landmarks.sigma[hit],
            matches.similarity,
        )

    def _hypothesis(self, home_m: Array, solution: Solution) -> Hypothesis:
        scored, position = self._scored, shifted(home_m, solution.position_m)
        heading_deg = float(attitudes_deg(solution.enu_from_level)[0])
        apart_m, turn_deg = distance_m(scored.ecef_m, position), wrap_deg(scored.headings_deg - heading_deg)
        scores = scored.scores * np.exp(-((apart_m / 15) ** 2 + (turn_deg / 30) ** 2) / 2)
        variances = solution.covariance.diagonal()
        # The fewer the matches, the likelier that they lie on a wall with a wrong depth.
        doubt = (20 / (solution.support + 3)) ** 1.5
        return Hypothesis(
            position,
            heading_deg,
            math.sqrt(variances[:2].mean() + (3 * doubt) ** 2),
            math.sqrt(np.degrees(np.degrees(variances[5])) + (6 * doubt) ** 2),
            int(scores.argmax()),
            float(scores.max()) + 0.002,
            solution.support,
            solution.inliers,
        )
