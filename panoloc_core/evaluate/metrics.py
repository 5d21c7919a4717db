"""Fixes against the truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.measurements import CIRCLE_95_SIGMAS
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M
from panoloc_core.fix import Fix, Tracked
from panoloc_core.geometry.ellipses import mahalanobis
from panoloc_core.geometry.geodesy import distance_m, offsets_enu_m, to_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.frame import Truth
from panoloc_core.maps.map import Map
from panoloc_core.outputs.result import Result

DISTANCES_M = (1, 2, 5, 10, 25)
RANKS = (1, 5, 10, 20)
CONFIDENCE_EDGES = (0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
PERCENTILES = (25, 50, 75, 90, 95, 99)
_HARMLESS_M = 8.0
_CIRCLE_999_SIGMAS = 3.717  # the radius that holds 99.9% of a round Gaussian


@dataclass(frozen=True)
class Outcome:
    result: Result
    truth: Truth
    error_m: float  # infinite for a frame that could not be read
    heading_error_deg: float | None
    candidate_errors_m: Array
    nearest: int = 0  # the panorama nearest the truth

    @property
    def answered(self) -> bool:
        return answered(self.result)

    @property
    def wrong_fix(self) -> bool:
        return self.answered and self.error_m > RIGHT_WITHIN_M


def answered(result: Result) -> bool:
    return result.fix is not None and result.fix.status == "fix"


def compare(map_: Map, result: Result, truth: Truth) -> Outcome:
    if not (fix := result.fix):
        return Outcome(result, truth, np.inf, None, np.array([np.inf]))
    true_ecef = to_ecef(truth.latitude, truth.longitude)
    return Outcome(
        result,
        truth,
        float(distance_m(to_ecef(fix.latitude, fix.longitude), true_ecef)),
        None if truth.heading_deg is None else abs(wrap_deg(fix.heading_deg - truth.heading_deg)),
        distance_m(map_.database.ecef_m[list(fix.ranked)], true_ecef),
        int(distance_m(map_.database.ecef_m, true_ecef).argmin()),
    )


def shares_within(errors_m: list[float]) -> dict[str, float]:
    return {str(limit): float(np.mean(np.array(errors_m) <= limit)) for limit in DISTANCES_M}


def percentiles(values: list[float]) -> dict[str, float] | None:
    finite = [value for value in values if np.isfinite(value)]
    return {f"p{rank}": float(np.percentile(finite, rank)) for rank in PERCENTILES} if finite else None


def reliability(outcomes: list[Outcome], off_map: list[Result]) -> list[dict[str, float]]:
    """For each band of confidence that has guesses: its mean, and the share that is right."""
    guesses = [(one.result.fix, one.error_m <= RIGHT_WITHIN_M) for one in outcomes] + [
        (one.fix, False) for one in off_map
    ]
    confidence, right = np.reshape([(fix.confidence, ok) for fix, ok in guesses if fix], (-1, 2)).T
    bands = np.digitize(confidence, CONFIDENCE_EDGES)
    return [
        {
            "guesses": int(inside.sum()),
            "confidence": float(confidence[inside].mean()),
            "right": float(right[inside].mean()),
        }
        for inside in (bands == band for band in np.unique(bands))
    ]


def published(kind: str, result: Result) -> Fix | Tracked | None:
    """A frame's "fix", or its "tracked" or "smoothed" pose."""
    if kind == "smoothed":
        return result.smoothed
    if kind == "tracked":
        return result.fix.tracked if result.fix else None
    return result.fix if answered(result) else None


def error_m(pose: Fix | Tracked, truth: Truth) -> float:
    return float(distance_m(to_ecef(pose.latitude, pose.longitude), to_ecef(truth.latitude, truth.longitude)))


def in_95_ellipse(pose: Fix | Tracked, truth: Truth) -> bool:
    ends_m = to_ecef(pose.latitude, pose.longitude), to_ecef(truth.latitude, truth.longitude)
    return mahalanobis(offsets_enu_m(*ends_m)[:2], pose.covariance_m2) <= CIRCLE_95_SIGMAS


def misleads(pose: Fix | Tracked, truth: Truth) -> bool:
    """Whether it is over 8 m off and outside its own 99.9% circle, or is a fix over 25 m off."""
    limit_m = max(_HARMLESS_M, _CIRCLE_999_SIGMAS * pose.sigma_m)
    return error_m(pose, truth) > (min(limit_m, RIGHT_WITHIN_M) if isinstance(pose, Fix) else limit_m)


def _of_poses(kind: str, outcomes: list[Outcome], off_map: list[Result]) -> dict[str, Any]:
    given = [(pose, outcome.truth) for outcome in outcomes if (pose := published(kind, outcome.result))]
    return {
        f"{kind}_error_m": percentiles([error_m(*pair) for pair in given]),
        f"{kind}_poses": {
            "share": len(given) / len(outcomes),
            "misleading": sum(misleads(*pair) for pair in given),
            "off_map": sum(published(kind, result) is not None for result in off_map),
        },
    }


def summarize(outcomes: list[Outcome], off_map: list[Result], smoothed: bool = False) -> dict[str, Any]:
    """The figures of metrics.json. Shares count every query, with or without a fix."""
    kinds = ("fix", "tracked", "smoothed") if smoothed else ("fix", "tracked")
    fixes = [one for one in outcomes if one.answered]
    in_circle = [one.error_m <= CIRCLE_95_SIGMAS * one.result.fix.sigma_m for one in fixes if one.result.fix]
    in_ellipse = [in_95_ellipse(one.result.fix, one.truth) for one in fixes if one.result.fix]
    in_interval = [
        one.heading_error_deg <= 1.96 * one.result.fix.heading_sigma_deg
        for one in fixes
        if one.result.fix and one.heading_error_deg is not None
    ]
    times = [one.result.ms | {"total": sum(one.result.ms.values())} for one in outcomes if one.result.ms]
    return {
        "queries": len(outcomes),
        "unreadable": sum(one.result.fix is None for one in outcomes),
        "within_m": shares_within([one.error_m for one in outcomes]),
        "recall_at": {
            str(rank): shares_within([one.candidate_errors_m[:rank].min() for one in outcomes])
            for rank in RANKS
        },
        "error_m": percentiles([one.error_m for one in outcomes]),
        "heading_error_deg": percentiles(
            [one.heading_error_deg for one in outcomes if one.heading_error_deg is not None]
        ),
        "fixes": len(fixes),
        "share_answered": len(fixes) / len(outcomes),
        "wrong_fixes": sum(one.wrong_fix for one in fixes),
        **{name: value for kind in kinds for name, value in _of_poses(kind, outcomes, off_map).items()},
        "share_solved": float(np.mean([bool(one.result.fix and one.result.fix.inliers) for one in outcomes])),
        "reliability": reliability(outcomes, off_map),
        "fixes_in_95_circle": float(np.mean(in_circle)) if in_circle else None,
        "fixes_in_95_ellipse": float(np.mean(in_ellipse)) if in_ellipse else None,
        "headings_in_95_interval": float(np.mean(in_interval)) if in_interval else None,
        "off_map": {"views": sum(r.fix is not None for r in off_map), "fixes": sum(map(answered, off_map))}
        if off_map
        else None,
        "time_ms": {
            stage: percentiles([one[stage] for one in times]) for stage in (times[0] if times else ())
        },
    }
