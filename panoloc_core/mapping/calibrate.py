"""Calibrating confidence and sigma on views whose own panorama is left out of the map."""

import logging
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from panoloc_core.arrays import Array
from panoloc_core.features.extractor import Features
from panoloc_core.features.head import Heads
from panoloc_core.features.scene import SceneReader
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.localize.agreement import Scored, token_agreement
from panoloc_core.localize.estimate import CIRCLE_95_SIGMAS, RIVALRY, Estimate, estimates
from panoloc_core.localize.fusion import fused, with_scenes
from panoloc_core.localize.hypotheses import find_hypotheses
from panoloc_core.localize.retrieve import CANDIDATES, RIGHT_WITHIN_M, SAME_SPOT_M, Retrieval, search
from panoloc_core.mapping.scenery import choose_weights
from panoloc_core.mapping.survey import Survey
from panoloc_core.mapping.views import NEIGHBOURHOOD_M, View
from panoloc_core.maps.places import Places
from panoloc_core.maps.schema import TRIAL_FIELDS, Calibration, Logistic
from panoloc_core.progress import track_parallel

log = logging.getLogger(__name__)

_ENOUGH_SUCCESSES, _LEAST_FAILURES = 30, 8
_OFF_MAP_WEIGHT = 0.25  # one frame in five is taken to be off the map; with mirrored views, one in two
_RIDGE = 1.0
_LEAST_SCALES = {False: 0.7, True: 0.25}  # by whether the pose was solved
_UNMEASURED_SCALES = {False: (1.0, 5.0), True: (1.5, 1.5)}
_MAP_SIGMA_DEG = 2.0


@dataclass(frozen=True)
class Trial:
    panorama: int
    off_map: bool
    estimate: Estimate
    error_m: float
    heading_error_deg: float
    weight: float


def calibrate(
    places: Places,
    survey: Survey,
    heads: Heads,
    read_scene: SceneReader,
    views: list[View],
    map_sigma_m: float,
    threads: int,
) -> tuple[Calibration, dict[str, float], Array]:
    """Each view is localized twice: without its panorama, and off the map, without its neighbourhood.

    The weights of the semantic and depth scores are chosen first. They come back too, as do the trials.
    """
    tiny = len(places) < CANDIDATES
    if tiny:
        log.warning("With fewer than %d panoramas, few frames will be sure enough for a fix", CANDIDATES)

    def score(features: Features, excluded: Array) -> tuple[Retrieval, Scored]:
        retrieval = search(places, heads, features, 0.0, excluded)
        scored = token_agreement(places, retrieval, retrieval.candidates)
        return retrieval, with_scenes(
            places, read_scene(features.tokens, features.mask).embeddings, scored, 0
        )

    def contest(view: View) -> tuple[Scored, Array]:
        apart_m = distance_m(places.ecef_m, places.ecef_m[view.panorama])
        scored = score(view.features, (apart_m <= SAME_SPOT_M) & (apart_m.max() > SAME_SPOT_M))[1]
        return scored, apart_m[scored.panoramas]

    contests = track_parallel(contest, views, "Weighing the scores", threads)
    names = list(contests[0][0].scenes)
    cases = (([np.log(one.agreements), *one.scenes.values()], apart_m) for one, apart_m in contests)
    weights = dict(zip(names, choose_weights(cases, len(names)), strict=True))

    def trial(view: View, features: Features, without_m: float, weight: float = 1) -> list[Trial]:
        here = places.ecef_m[view.panorama]
        excluded = distance_m(places.ecef_m, here) <= without_m
        if excluded.all():
            return []
        without = set(np.flatnonzero(excluded).tolist())

        def records(panorama: int) -> Array:
            return (
                survey.records(panorama, without)
                if survey.depends(panorama, without)
                else places.records(panorama)
            )

        retrieval, scored = score(features, excluded)
        scored = fused(scored, weights)
        best = estimates(places, retrieval, scored, find_hypotheses(places, records, retrieval, scored))[0]
        error_m = float(distance_m(best.pose.ecef_m, here)) if features is view.features else np.inf
        turn_deg = (
            best.pose.heading_deg - float(places.poses["heading_deg"][view.panorama]) - view.azimuth_deg
        )
        off_map = features is not view.features or without_m > SAME_SPOT_M
        return [Trial(view.panorama, off_map, best, error_m, abs(wrap_deg(turn_deg)), weight)]

    def both(view: View) -> list[Trial]:
        if view.mirrored is None:
            off_map = trial(view, view.features, NEIGHBOURHOOD_M, _OFF_MAP_WEIGHT)
        elif tiny:
            off_map = trial(view, view.mirrored, -1)
        else:  # only the nearer half of a small map can be spared
            half_m = float(np.median(distance_m(places.ecef_m, places.ecef_m[view.panorama])))
            off_map = trial(view, view.mirrored, half_m) or trial(view, view.mirrored, -1)
        return trial(view, view.features, SAME_SPOT_M) + off_map

    trials = [one for pair in track_parallel(both, views, "Calibrating", threads) for one in pair]
    right, fair = [one for one in trials if one.error_m <= RIGHT_WITHIN_M], list(trials)
    if tiny or len(right) < _ENOUGH_SUCCESSES:
        # Too few panoramas see each other. Views against their own panorama show what a match looks like;
        # they are easier than real frames, so such a map answers only when it is very sure.
        trials += [one for view in views for one in trial(view, view.features, -1)]
    fitted = fit_calibration(trials, right, map_sigma_m)
    if not any(fitted.weights.values()):
        log.warning(
            "The map cannot tell its own places from others, so no frame will get a fix; add panoramas"
        )
    rows = [(t.panorama, t.off_map, t.error_m, t.estimate.confidence(fitted)) for t in fair]
    return fitted, weights, np.array(rows, TRIAL_FIELDS)


def fit_calibration(trials: list[Trial], right: list[Trial], map_sigma_m: float) -> Calibration:
    names = list(trials[0].estimate.evidence)
    confidence = _fit_logistic(trials, names)
    # Sigma must hold for the answers that are given, so it is fitted on the more confident ones.
    right = sorted(right, key=lambda one: -confidence.probability(one.estimate.evidence))
    right = right[: max(3 * len(right) // 4, _ENOUGH_SUCCESSES)]
    (sigma_scale, heading_sigma_scale), solved_scales = (
        _fit_scales(right, solved) for solved in (False, True)
    )
    return Calibration(
        **confidence.model_dump(),
        match=_fit_logistic(trials, [name for name in names if name not in RIVALRY]),
        sigma_scale=sigma_scale,
        heading_sigma_scale=heading_sigma_scale,
        solved_scales=solved_scales,
        map_sigmas=(map_sigma_m, _MAP_SIGMA_DEG),
    )


def _fit_scales(right: list[Trial], solved: bool) -> tuple[float, float]:
    poses = [(one, one.estimate.pose) for one in right if bool(one.estimate.pose.inliers) == solved]
    if len(poses) < _ENOUGH_SUCCESSES:
        return _UNMEASURED_SCALES[solved]
    ratios = [
        (one.error_m / pose.spread_m, one.heading_error_deg / pose.heading_spread_deg) for one, pose in poses
    ]
    scales = np.quantile(ratios, 0.95, axis=0) / (CIRCLE_95_SIGMAS, 1.96)
    return tuple(np.maximum(scales, _LEAST_SCALES[solved]).tolist())


def _fit_logistic(trials: list[Trial], names: list[str]) -> Logistic:
    """Ridge logistic regression. Weights are not negative, so more evidence never lowers confidence."""
    evidence = np.array([[one.estimate.evidence[name] for name in names] for one in trials])
    right, counts = np.array([(one.error_m <= RIGHT_WITHIN_M, one.weight) for one in trials]).T
    if (right == 0).sum() < _LEAST_FAILURES:  # it would learn that everything is right
        return Logistic(weights=dict.fromkeys(names, 0.0), bias=0.0)
    mean, deviation = evidence.mean(axis=0), evidence.std(axis=0) + 1e-2
    inputs = np.column_stack([(evidence - mean) / deviation, np.ones(len(trials))])
    ridge = np.append(np.full(len(names), _RIDGE), 1e-3)

    def loss(weights: Array) -> tuple[float, Array]:
        logits = inputs @ weights
        value = counts @ (np.logaddexp(0, logits) - right * logits) + ridge @ weights**2
        return value, inputs.T @ (counts * (expit(logits) - right)) + 2 * ridge * weights

    bounds = [(0, None)] * len(names) + [(None, None)]
    *scaled, bias = minimize(loss, np.zeros(len(names) + 1), jac=True, bounds=bounds).x
    weights = np.array(scaled) / deviation
    return Logistic(
        weights=dict(zip(names, weights.tolist(), strict=True)), bias=float(bias - weights @ mean)
    )
