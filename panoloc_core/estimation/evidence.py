"""What speaks for each of a frame's hypotheses, as numbers that a map's calibration weighs.

Each is compared only with the frame's own candidates and hypotheses. So what a tracker asks to be looked at
changes the evidence for nothing else.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.hypotheses import Hypothesis
from panoloc_core.estimation.reranking import NOISE_SCORE, ScoredCandidates
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.maps.database import PanoramaDatabase

_USUAL_SCORE = 0.02  # the logs of scores and counts are taken against what a fair match has
_USUAL_COUNT = 8.0
_USUAL_WIDTH_DEG = 13.5
_USUAL_SHARE = 0.22
_CHANCE_COUNT = 3.0  # added to inliers and support, as so many agree with any pose
_UNSOLVED_SUPPORT = 5.0  # what a pose that was not solved is taken to have
_BY_SUPPORT, _BY_TOKENS = 3.9, 1.4  # the weights of their logs in `pose_lead`
_MOST_LEAD = 8.0


@dataclass(frozen=True)
class FrameHypotheses:
    """M poses of one frame's camera. Its own come first, then those that search areas added."""

    poses: list[Hypothesis]
    own: int
    scored: ScoredCandidates
    token_count: int

    def column(self, name: str) -> Array:
        return np.array([getattr(pose, name) for pose in self.poses])

    @cached_property
    def ecef_m(self) -> Array:
        return self.column("ecef_m")

    @cached_property
    def solved(self) -> Array:
        return np.asarray(self.column("inliers") > 0)

    @cached_property
    def apart_m(self) -> Array:
        """(M, M)."""
        return distance_m(self.ecef_m[:, None], self.ecef_m)

    @cached_property
    def evidence(self) -> dict[str, Array]:
        """(M,) arrays. The higher each is, the likelier that this hypothesis is the right one."""
        scored, candidates = self.scored, self.column("candidate")
        tokens = np.log(self.column("score") / _USUAL_SCORE)
        inliers, support = (
            self.solved * np.log((self.column(name) + _CHANCE_COUNT) / _USUAL_COUNT)
            for name in ("inliers", "support")
        )
        elsewhere = self.apart_m[:, : self.own] > RIGHT_WITHIN_M
        floor = math.log(NOISE_SCORE / _USUAL_SCORE)
        return {
            "tokens": tokens,
            "solved": self.solved.astype(float),
            "inliers": inliers,
            "support": support,
            # The next house of a terrace fits the terrace, but not what stands beside it or across the road.
            "width": self._log_of_solved("width_deg", _USUAL_WIDTH_DEG),
            "inlier_share": self._log_of_solved("inlier_share", _USUAL_SHARE),
            # A frame that fits several places of the map fits places off it as well.
            "no_rival_tokens": -np.where(elsewhere, tokens[: self.own], floor).max(axis=1),
            "no_rival_inliers": -np.where(elsewhere, inliers[: self.own], 0).max(axis=1),
            **{name: _standardized(values, scored.own)[candidates] for name, values in scored.scenes.items()},
        }

    def _log_of_solved(self, name: str, usual: float) -> Array:
        """(M,) of a field of each hypothesis's PnP solution, against its usual value. Zero without one."""
        values = [getattr(pose.solved_with[1], name) if pose.solved_with else usual for pose in self.poses]
        return np.asarray(np.log(0.9 * np.array(values) / usual + 0.1))


def _standardized(values: Array, own: int) -> Array:
    return np.asarray(((values - values[:own].mean()) / (values[:own].std() + 1e-3)).clip(-4, 4))


def answer_evidence(database: PanoramaDatabase, frame: FrameHypotheses, best: int) -> dict[str, float]:
    """For the frame's best hypothesis. The higher each is, the likelier that it is within 25 m."""
    answer, scored = frame.poses[best], frame.scored.only_own()
    candidates_m = distance_m(scored.ecef_m, answer.ecef_m)
    near = candidates_m <= RIGHT_WITHIN_M
    score = scored.agreements[near].max(initial=NOISE_SCORE)
    rivals = np.flatnonzero(frame.apart_m[best, : frame.own] > RIGHT_WITHIN_M)
    supports = np.where(frame.solved, frame.column("support"), _UNSOLVED_SUPPORT)
    merits = _BY_SUPPORT * np.log(supports + _CHANCE_COUNT) + _BY_TOKENS * np.log(frame.column("score"))
    return {
        "agreement": math.log(score),
        "lead": math.log(score / scored.agreements[~near].max(initial=NOISE_SCORE)),
        "support": float(scored.strengths[near].sum() / scored.strengths.sum()),
        "similarity": float(scored.similarities[answer.candidate]),
        "tokens": math.log(frame.token_count),
        "inliers": math.log(answer.inliers + _CHANCE_COUNT),
        "coverage": math.log(answer.support + _CHANCE_COUNT),
        "width": float(frame.evidence["width"][best]),
        "in_order": math.log(score / scored.mirrored_agreement),
        "pose_lead": float(min(merits[best] - merits[rivals].max(initial=-np.inf), _MOST_LEAD)),
        "inlier_lead": math.log(
            (answer.inliers + 10) / (frame.column("inliers")[rivals].max(initial=0) + 10)
        ),
        "closeness": -math.log1p((candidates_m.min() / 15) ** 2),
        "trusted": float(not database.poses["suspect"][scored.panoramas[answer.candidate]]),
    }
