"""Calibrating confidence and sigma on views whose own panorama is left out of the map."""

import logging
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from panoloc_core.arrays import Array
from panoloc_core.features.head import Head
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.localize.estimate import CIRCLE_95_SIGMAS, Estimate, estimate_pose
from panoloc_core.localize.retrieve import CANDIDATES, RIGHT_WITHIN_M, SAME_SPOT_M, Retrieval, find_candidates
from panoloc_core.mapping.views import NEIGHBOURHOOD_M, View
from panoloc_core.maps.map import Places
from panoloc_core.maps.schema import Calibration
from panoloc_core.progress import track_parallel

log = logging.getLogger(__name__)

_ENOUGH_SUCCESSES = 30
_RIDGE = 1.0
_LEAST_SCALE = 0.7
_UNMEASURED_HEADING_SCALE = 5.0


@dataclass(frozen=True)
class Trial:
    estimate: Estimate
    error_m: float
    heading_error_deg: float


def calibrate(places: Places, head: Head, views: list[View], threads: int) -> Calibration:
    """Each view is localized twice: without its panorama, and off the map, without its neighbourhood."""

    tiny = len(places) < CANDIDATES
    if tiny:
        log.warning("With fewer than %d panoramas, few frames will be sure enough for a fix", CANDIDATES)

    def trial(view: View, raw: Array, without_m: float) -> list[Trial]:
        here = places.ecef_m[view.panorama]
        excluded = distance_m(places.ecef_m, here) <= without_m
        if excluded.all():
            return []
        tokens = head.whiten(raw)
        candidates = find_candidates(places, head.describe_view(tokens), excluded)
        estimate = estimate_pose(places, Retrieval(tokens, 0.0, candidates))
        error_m = float(distance_m(estimate.ecef_m, here)) if raw is view.tokens else np.inf
        turn_deg = estimate.heading_deg - float(places.poses["heading_deg"][view.panorama]) - view.azimuth_deg
        return [Trial(estimate, error_m, abs(wrap_deg(turn_deg)))]

    def both(view: View) -> list[Trial]:
        if view.mirrored is None:
            off_map = trial(view, view.tokens, NEIGHBOURHOOD_M)
        elif tiny:
            off_map = trial(view, view.mirrored, -1)
        else:  # only the nearer half of a small map can be spared
            half_m = float(np.median(distance_m(places.ecef_m, places.ecef_m[view.panorama])))
            off_map = trial(view, view.mirrored, half_m) or trial(view, view.mirrored, -1)
        return trial(view, view.tokens, SAME_SPOT_M) + off_map

    trials = [one for pair in track_parallel(both, views, "Calibrating", threads) for one in pair]
    right = [one for one in trials if one.error_m <= RIGHT_WITHIN_M]
    if tiny or len(right) < _ENOUGH_SUCCESSES:
        # Too few panoramas see each other. Views against their own panorama show what a match looks like;
        # they are easier than real frames, so such a map answers only when it is very sure.
        trials += [one for view in views for one in trial(view, view.tokens, -1)]
    weights, bias = _fit_logistic(trials)
    if len(right) < _ENOUGH_SUCCESSES:
        return Calibration(
            weights=weights, bias=bias, sigma_scale=1.0, heading_sigma_scale=_UNMEASURED_HEADING_SCALE
        )

    # Sigma must hold for the answers that are given, so it is fitted on the more confident half.
    right.sort(key=lambda one: -sum(weights[name] * value for name, value in one.estimate.evidence.items()))
    confident = right[: max(len(right) // 2, _ENOUGH_SUCCESSES)]
    radius = np.quantile([one.error_m / one.estimate.spread_m for one in confident], 0.95)
    turn = np.quantile([one.heading_error_deg / one.estimate.heading_spread_deg for one in confident], 0.95)
    return Calibration(
        weights=weights,
        bias=bias,
        sigma_scale=max(float(radius) / CIRCLE_95_SIGMAS, _LEAST_SCALE),
        heading_sigma_scale=max(float(turn) / 1.96, _LEAST_SCALE),
    )


def _fit_logistic(trials: list[Trial]) -> tuple[dict[str, float], float]:
    """Ridge logistic regression. Weights are not negative, so more evidence never lowers confidence."""
    names = list(trials[0].estimate.evidence)
    evidence = np.array([list(one.estimate.evidence.values()) for one in trials])
    right = np.array([one.error_m <= RIGHT_WITHIN_M for one in trials])
    mean, deviation = evidence.mean(axis=0), evidence.std(axis=0) + 1e-2
    inputs = np.column_stack([(evidence - mean) / deviation, np.ones(len(trials))])
    ridge = np.append(np.full(len(names), _RIDGE), 1e-3)

    def loss(weights: Array) -> tuple[float, Array]:
        logits = inputs @ weights
        value = (np.logaddexp(0, logits) - right * logits).sum() + ridge @ weights**2
        return value, inputs.T @ (expit(logits) - right) + 2 * ridge * weights

    bounds = [(0, None)] * len(names) + [(None, None)]
    *scaled, bias = minimize(loss, np.zeros(len(names) + 1), jac=True, bounds=bounds).x
    weights = np.array(scaled) / deviation
    return dict(zip(names, weights.tolist(), strict=True)), float(bias - weights @ mean)
