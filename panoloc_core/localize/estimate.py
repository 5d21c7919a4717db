"""From a frame's hypotheses to its distinct answers, and the evidence for each."""

import math
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.localize.agreement import NOISE_SCORE, Scored
from panoloc_core.localize.hypotheses import Hypothesis
from panoloc_core.localize.retrieve import RIGHT_WITHIN_M, Retrieval
from panoloc_core.maps.places import Places
from panoloc_core.maps.schema import Logistic

CIRCLE_95_SIGMAS = 2.448  # the radius that holds 95% of a round Gaussian
# This evidence compares a place with its rivals. The rest says how well the place matches in itself.
RIVALRY = ("lead", "support", "pose_lead", "inlier_lead")
_SAME_ANSWER_M = 5.0
_MOST_LEAD = 8.0
_FREEDOM = 3


@dataclass(frozen=True)
class Estimate:
    pose: Hypothesis  # with spreads that include its disagreement with the other hypotheses of that place
    evidence: dict[str, float]  # the higher each is, the likelier the guess

    def confidence(self, calibration: Logistic) -> float:
        """That the place is right, and the pose within 25 m. Errors have long tails, as Student's t has."""
        beyond: float = (1 + (RIGHT_WITHIN_M / self.pose.spread_m) ** 2 / _FREEDOM) ** (-_FREEDOM / 2)
        return calibration.probability(self.evidence) * (1 - beyond * ("inliers" in self.evidence))


def estimates(
    places: Places, retrieval: Retrieval, scored: Scored, found: list[Hypothesis]
) -> list[Estimate]:
    """Best first."""
    points, merits = np.array([one.ecef_m for one in found]), np.array([one.merit for one in found])
    headings_deg, answers = np.array([one.heading_deg for one in found]), []
    inliers = np.array([one.inliers for one in found])
    for number, one in enumerate(found):
        apart_m = distance_m(points, one.ecef_m)
        if (apart_m[:number] < _SAME_ANSWER_M).any():
            continue
        here = apart_m <= RIGHT_WITHIN_M
        shares = np.exp(merits - merits[number]) * here * (np.arange(len(found)) >= number)
        shares /= shares.sum()
        pose = replace(
            one,
            spread_m=math.sqrt(one.spread_m**2 + shares @ apart_m**2 / 2),
            heading_spread_deg=math.sqrt(
                one.heading_spread_deg**2 + shares @ wrap_deg(headings_deg - one.heading_deg) ** 2
            ),
        )
        near = (
            distance_m(scored.ecef_m, one.ecef_m if one.inliers else scored.ecef_m[one.candidate])
            <= RIGHT_WITHIN_M
        )
        score = scored.agreements[near].max(initial=NOISE_SCORE)
        evidence = {
            "agreement": math.log(score),
            "lead": math.log(score / scored.agreements[~near].max(initial=NOISE_SCORE)),
            "support": float(scored.strengths[near].sum() / scored.strengths.sum()),
            "similarity": float(scored.similarities[one.candidate]),
            "tokens": math.log(retrieval.tokens.any(axis=-1).sum()),
        }
        if places.has_landmarks:
            evidence |= {
                "inliers": math.log(one.inliers + 3),
                "coverage": math.log(one.support + 3),
                "pose_lead": float(min(merits[number] - merits[~here].max(initial=-np.inf), _MOST_LEAD)),
                "inlier_lead": math.log((one.inliers + 10) / (inliers[~here].max(initial=0) + 10)),
                "closeness": -math.log1p((distance_m(scored.ecef_m, one.ecef_m).min() / 15) ** 2),
                "trusted": float(not places.poses["suspect"][scored.panoramas[one.candidate]]),
            }
        answers.append(Estimate(pose, evidence))
    return answers
