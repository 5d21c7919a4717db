"""The poses that a frame may have: each candidate's own, and those solved against landmarks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.areas import SearchArea
from panoloc_core.estimation.correspondences import LandmarkMatcher, RecordsOf
from panoloc_core.estimation.lens import NO_LENS_ERROR, LensMeasurement, measure_lens
from panoloc_core.estimation.measurements import HeightAndTilt
from panoloc_core.estimation.pnp import Correspondences, Solution, solve_pnp
from panoloc_core.estimation.reranking import ScoredCandidates
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M, Retrieval
from panoloc_core.geometry.geodesy import distance_m, offsets_enu_m, shifted
from panoloc_core.geometry.rotations import attitudes_deg, enu_from_camera, wrap_deg
from panoloc_core.maps.database import PanoramaDatabase


@dataclass(frozen=True)
class HypothesisParams:
    matched: int = 10  # candidates, best first
    least_score: float = 0.3  # of the best candidate's; weaker ones are not matched
    group_m: float = 24.0  # candidates this close are solved together: those on both sides of a missing one
    least_inliers: int = 6  # twice what fixes a pose
    # A candidate speaks for a solved pose by a Gaussian of these widths in their distance and turn.
    reach_m: float = 15.0
    reach_deg: float = 30.0
    least_token_score: float = 0.002  # of a pose for which no candidate speaks
    # A frame that matches a panorama, but has no solved pose, is about this far from it and its heading.
    unsolved_spacings: float = 0.65
    unsolved_least_m: float = 5.0  # a view along a street matches panoramas well ahead and behind
    unsolved_deg: float = 12.0
    blend_within_m: float = 20.0
    blend_within_deg: float = 45.0
    gnss_sigma_m: float = 1.5
    compass_sigma_deg: float = 3.0
    # What few matches add to the sigmas of a solved height and tilt, which the solver's priors hold in.
    doubt_up_m: float = 0.5
    doubt_tilt_deg: float = 2.0
    least_up_m: float = 0.35  # right under a panorama, a height leans toward that panorama's


PARAMS = HypothesisParams()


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
    solved_with: tuple[Array, Solution] | None = None  # those candidates, and the pose beside the first


def find_hypotheses(
    database: PanoramaDatabase,
    records_of: RecordsOf,
    retrieval: Retrieval,
    scored: ScoredCandidates,
    areas: Sequence[SearchArea] = (),
) -> tuple[list[Hypothesis], list[Hypothesis]]:
    """The frame's own hypotheses, which are the same whatever the areas, and those that the areas add."""
    matcher, own = LandmarkMatcher(database, records_of, retrieval), scored.only_own()
    order = np.argsort(-own.scores, kind="stable")[: PARAMS.matched]
    matched = order[own.scores[order] >= PARAMS.least_score * own.scores.max()]
    unsolved = [_at_candidate(database, scored, candidate) for candidate in range(len(scored.scores))]
    found = [pose for group in _groups(own, matched) for pose in _solve(database, matcher, own, group)]

    added = []
    for area in areas:
        inside = np.flatnonzero(area.holds(scored.ecef_m, scored.headings_deg))
        if len(inside) and not np.isin(inside, matched).any():
            group = next(_groups(scored, inside[np.argsort(-scored.scores[inside], kind="stable")]))
            added += _solve(database, matcher, scored, group)
            matched = np.append(matched, group)
    return found + unsolved[: scored.own], added + unsolved[scored.own :]


def lens_of(
    database: PanoramaDatabase, retrieval: Retrieval, scored: ScoredCandidates, pose: Hypothesis
) -> LensMeasurement:
    """The lens that fits a solved hypothesis's matches best."""
    assert pose.solved_with
    group, solution = pose.solved_with
    matcher = LandmarkMatcher(database, database.records, replace(retrieval, lens_error=NO_LENS_ERROR))
    matches = _match(database, matcher, scored, group)[0]
    return measure_lens(matches, solution, retrieval.lens_error, retrieval.level_from_camera)


def blended(database: PanoramaDatabase, scored: ScoredCandidates, best: int) -> Hypothesis:
    """A candidate's pose, drawn toward those of its neighbours that agree with it."""
    apart_m = distance_m(scored.ecef_m, scored.ecef_m[best])
    turn_deg = wrap_deg(scored.headings_deg - scored.headings_deg[best])
    blend = (
        scored.strengths * (apart_m < PARAMS.blend_within_m) * (np.abs(turn_deg) < PARAMS.blend_within_deg)
    )
    blend /= blend.sum()
    nearby = scored.strengths * (apart_m <= RIGHT_WITHIN_M)
    nearby /= nearby.sum()
    position_m = blend @ scored.ecef_m
    scatter_m2 = nearby @ distance_m(scored.ecef_m, position_m) ** 2 / 2
    spacing_m = database.poses["spacing_m"][scored.panoramas[best]]
    return Hypothesis(
        position_m,
        float(scored.headings_deg[best] + blend @ turn_deg) % 360,
        math.sqrt(scatter_m2 + (spacing_m / 2) ** 2 + PARAMS.gnss_sigma_m**2),
        math.sqrt(nearby @ turn_deg**2 + PARAMS.compass_sigma_deg**2),
        best,
        float(scored.scores[best]),
    )


def _at_candidate(database: PanoramaDatabase, scored: ScoredCandidates, candidate: int) -> Hypothesis:
    spacing_m = float(database.poses["spacing_m"][scored.panoramas[candidate]])
    return Hypothesis(
        scored.ecef_m[candidate],
        float(scored.headings_deg[candidate]) % 360,
        max(PARAMS.unsolved_spacings * spacing_m, PARAMS.unsolved_least_m),
        PARAMS.unsolved_deg,
        candidate,
        float(scored.scores[candidate]) + PARAMS.least_token_score,
    )


def _groups(scored: ScoredCandidates, candidates: Array) -> Iterator[Array]:
    """Each is the best candidate that is left, and those near it. `candidates` come best first."""
    while len(candidates):
        together = distance_m(scored.ecef_m[candidates], scored.ecef_m[candidates[0]]) < PARAMS.group_m
        yield candidates[together]
        candidates = candidates[~together]


def _match(
    database: PanoramaDatabase, matcher: LandmarkMatcher, scored: ScoredCandidates, group: Array
) -> tuple[Correspondences, Array]:
    """With a group of G candidates; and their (G, 3) positions, east and north of the first."""
    panoramas = scored.panoramas[group]
    origins_m = offsets_enu_m(scored.ecef_m[group[0]], scored.ecef_m[group])
    origins_m[:, 2] = database.poses["up_m"][panoramas]
    return matcher.match(panoramas, scored.azimuths_deg[group], origins_m), origins_m


def _solve(
    database: PanoramaDatabase, matcher: LandmarkMatcher, scored: ScoredCandidates, group: Array
) -> list[Hypothesis]:
    matches, origins_m = _match(database, matcher, scored, group)
    if len(matches.keypoint) < PARAMS.least_inliers:
        return []
    rotations = map(enu_from_camera, scored.headings_deg[group[:2]])
    solutions = solve_pnp(matches, list(zip(origins_m, rotations, strict=False)))
    return [
        _of_solution(scored, group, found) for found in solutions if found.inliers >= PARAMS.least_inliers
    ]


def height_and_tilt(pose: Hypothesis) -> HeightAndTilt | None:
    if not pose.solved_with:
        return None
    solution = pose.solved_with[1]
    variances, doubt = solution.covariance.diagonal(), _doubt(solution)
    return HeightAndTilt(
        float(solution.position_m[2]),
        math.hypot(math.sqrt(variances[2]), PARAMS.doubt_up_m * doubt, PARAMS.least_up_m),
        solution.enu_from_level,
        math.hypot(math.degrees(math.sqrt(variances[3:5].max())), PARAMS.doubt_tilt_deg * doubt),
    )


def _doubt(solution: Solution) -> float:
    """The fewer the matches, the likelier that they lie on a wall with a wrong depth."""
    return float((20 / (solution.support + 3)) ** 1.5)


def _of_solution(scored: ScoredCandidates, group: Array, solution: Solution) -> Hypothesis:
    position_m = shifted(scored.ecef_m[group[0]], solution.position_m)
    heading_deg = float(attitudes_deg(solution.enu_from_level)[0])
    apart = distance_m(scored.ecef_m, position_m) / PARAMS.reach_m
    turned = wrap_deg(scored.headings_deg - heading_deg) / PARAMS.reach_deg
    scores = scored.scores * np.exp(-(apart**2 + turned**2) / 2)
    variances = solution.covariance.diagonal()
    doubt = _doubt(solution)
    return Hypothesis(
        position_m,
        heading_deg,
        math.sqrt(variances[:2].mean() + (3 * doubt) ** 2),
        math.sqrt(np.degrees(np.degrees(variances[5])) + (6 * doubt) ** 2),
        int(scores.argmax()),
        float(scores.max()) + PARAMS.least_token_score,
        solution.support,
        solution.inliers,
        (group, solution),
    )
