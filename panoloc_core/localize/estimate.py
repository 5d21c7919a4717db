"""From scored candidates to one pose, and the evidence for it."""

import math
from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.localize.agreement import token_agreement
from panoloc_core.localize.retrieve import RIGHT_WITHIN_M, Retrieval
from panoloc_core.maps.map import Places

CIRCLE_95_SIGMAS = 2.448  # the radius that holds 95% of a round Gaussian
_BLEND_WITHIN_M = 20.0
_BLEND_WITHIN_DEG = 45.0
_SHARPNESS = 4
_NOISE_SCORE = 1e-3
_GNSS_SIGMA_M = 1.5  # no fix is better than the poses of the panoramas
_COMPASS_SIGMA_DEG = 3.0


@dataclass(frozen=True)
class Estimate:
    ecef_m: Array
    heading_deg: float
    spread_m: float  # the error to expect from the map's layout alone; calibration scales it
    heading_spread_deg: float  # likewise, from the parallax between the candidates
    evidence: dict[str, float]  # the higher each is, the likelier the guess
    ranked: Array  # the candidates' panoramas, best first
    azimuth_deg: float  # where the optical axis points in the best one


def estimate_pose(places: Places, retrieval: Retrieval) -> Estimate:
    """The best candidate's pose, drawn toward those of its neighbours that agree with it."""
    scores, azimuths_deg = token_agreement(places, retrieval)
    scores = scores + _NOISE_SCORE
    panoramas, best = retrieval.candidates.panoramas, int(scores.argmax())
    points, poses = places.ecef_m[panoramas], places.poses[panoramas]
    headings_deg = poses["heading_deg"] + azimuths_deg
    apart_m, turn_deg = distance_m(points, points[best]), wrap_deg(headings_deg - headings_deg[best])

    strength = (scores / scores[best]) ** _SHARPNESS
    blend = strength * (apart_m < _BLEND_WITHIN_M) * (np.abs(turn_deg) < _BLEND_WITHIN_DEG)
    blend /= blend.sum()
    position = blend @ points

    rivals = apart_m > RIGHT_WITHIN_M
    nearby = strength * ~rivals / strength[~rivals].sum()
    scatter_m2 = nearby @ distance_m(points, position) ** 2 / 2
    evidence = {
        "agreement": math.log(scores[best]),
        "lead": math.log(scores[best] / scores[rivals].max(initial=_NOISE_SCORE)),
        "support": float(strength[~rivals].sum() / strength.sum()),
        "similarity": float(retrieval.candidates.similarities[best]),
        "tokens": math.log(retrieval.tokens.any(axis=-1).sum()),
    }
    return Estimate(
        ecef_m=position,
        heading_deg=float(headings_deg[best] + blend @ turn_deg) % 360,
        spread_m=math.sqrt(scatter_m2 + (poses["spacing_m"][best] / 2) ** 2 + _GNSS_SIGMA_M**2),
        heading_spread_deg=math.sqrt(nearby @ turn_deg**2 + _COMPASS_SIGMA_DEG**2),
        evidence=evidence,
        ranked=panoramas[np.argsort(-scores, kind="stable")],
        azimuth_deg=float(wrap_deg(azimuths_deg[best])),
    )
