"""Calibrating a map's confidences, sigmas and tracker on drives that are simulated from it."""

import logging
import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from panoloc_core.arrays import Array
from panoloc_core.estimation.estimator import answer, log_odds, most_likely, own_shares, weigh
from panoloc_core.estimation.evidence import answer_evidence
from panoloc_core.estimation.hypotheses import Hypothesis
from panoloc_core.estimation.measurements import CIRCLE_95_SIGMAS
from panoloc_core.estimation.retrieval import CANDIDATES, RIGHT_WITHIN_M
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.mapping.drive_model import fit_likelihood, fit_tracking
from panoloc_core.mapping.trial_views import TrialView
from panoloc_core.mapping.trials import Trial, TrialRunner
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.schema import TRIAL_FIELDS, Calibration, DriveModel, Logistic

log = logging.getLogger(__name__)

_ENOUGH_SUCCESSES, _LEAST_FAILURES = 30, 8
_RIDGE = 1.0
_NEVER = -20.0  # log odds so low that no drive adds them up to a fix
_LEAST_SCALES = {False: 0.7, True: 0.25}  # by whether the pose was solved
_UNMEASURED_SCALES = {False: (1.0, 5.0), True: (1.5, 1.5)}
_MAP_SIGMA_DEG = 2.0
# Fitted to real frames on and round three parts of London, of 20 to 40 panoramas and up to 300 m of street.
_SMALL_MAP_CEILING = Logistic(weights={"agreement": 1.1, "inliers": 1.9, "lead": 1.8}, bias=-3.9)
_SMALL_STREET_M, _LARGE_STREET_M = 400.0, 2000.0
_RELIEF = 3.0  # in log odds, for each factor of e in length; at 2 km the ceiling then costs no fixes


@dataclass(frozen=True)
class _Answer:
    """A trial's best guess."""

    trial: Trial
    pose: Hypothesis
    evidence: dict[str, float]

    @property
    def error_m(self) -> float:
        return float(self.trial.error_m(self.pose.ecef_m))

    @property
    def heading_error_deg(self) -> float:
        return abs(wrap_deg(self.pose.heading_deg - self.trial.heading_deg))


def calibrate(runner: TrialRunner, views: list[TrialView]) -> tuple[Calibration, dict[str, float], Array]:
    """The calibration, the weights of the semantic and depth scores, and how each trial went."""
    database = runner.database
    if tiny := len(database) < CANDIDATES:
        log.warning("With fewer than %d panoramas, few frames will be sure enough for a fix", CANDIDATES)
    scene_weights = runner.scene_weights(views)
    trials, easy = runner.left_out(views, scene_weights), []
    if tiny or len(_right(_answers(database, trials, DriveModel()))) < _ENOUGH_SUCCESSES:
        # Too few panoramas see each other. Views against their own panorama show what a match looks like;
        # they are easier than real frames, so such a map answers only when it is very sure.
        easy = runner.on_whole_map(views, scene_weights)
    map_sigma_m = float(np.median(database.poses["sigma_m"]))
    calibration = fit_calibration(database, trials, easy, map_sigma_m)
    if not any(calibration.weights.values()):
        log.warning(
            "The map cannot tell its own places from others, so no frame will get a fix; add panoramas"
        )
    rows = [
        (
            trial.view.panorama,
            trial.off_map,
            best.error_m,
            weigh(database, calibration, trial.found, None).confidence,
        )
        for trial, best in zip(trials, _answers(database, trials, calibration.drive), strict=True)
    ]
    return calibration, scene_weights, np.array(rows, TRIAL_FIELDS)


def fit_calibration(
    database: PanoramaDatabase, trials: list[Trial], easy: list[Trial], map_sigma_m: float
) -> Calibration:
    """Each part rests on the last: which hypothesis is best, how sure that is, and how frames add up."""
    drive = fit_likelihood(database, trials + easy)
    answers = _answers(database, trials + easy, drive)
    confidence = _fit_logistic(answers)
    # Sigma must hold for the answers that are given, so it is fitted on the more confident ones.
    right = sorted(_right(answers[: len(trials)]), key=lambda best: -confidence.probability(best.evidence))
    right = right[: max(3 * len(right) // 4, _ENOUGH_SUCCESSES)]
    sigma_scale, heading_sigma_scale = _fit_scales(right, solved=False)
    calibration = Calibration(
        **confidence.model_dump(),
        drive=drive,
        sigma_scale=sigma_scale,
        heading_sigma_scale=heading_sigma_scale,
        solved_scales=_fit_scales(right, solved=True),
        map_sigmas=(map_sigma_m, _MAP_SIGMA_DEG),
        ceiling=small_map_ceiling(float(database.poses["spacing_m"].sum())),
    )
    return calibration.model_copy(update={"drive": fit_tracking(database, calibration, trials)})


def small_map_ceiling(street_m: float) -> Logistic | None:
    """The most confidence that a map with this length of street may give.

    A large map holds the look-alikes of its streets: its trials meet them, and they compete with a wrong
    answer. A small map's lie outside it, and it would take the next terrace for its own.
    """
    if street_m >= _LARGE_STREET_M:
        return None
    relief = _RELIEF * math.log(max(street_m / _SMALL_STREET_M, 1))
    return _SMALL_MAP_CEILING.model_copy(update={"bias": _SMALL_MAP_CEILING.bias + relief})


def _answers(database: PanoramaDatabase, trials: list[Trial], drive: DriveModel) -> list[_Answer]:
    answers = []
    for trial in trials:
        shares = own_shares(trial.found, log_odds(database, trial.found, drive))
        best = most_likely(trial.found, shares)
        pose, _ = answer(database, trial.found, best, shares)
        answers.append(_Answer(trial, pose, answer_evidence(database, trial.found, best)))
    return answers


def _right(answers: list[_Answer]) -> list[_Answer]:
    return [best for best in answers if best.error_m <= RIGHT_WITHIN_M]


def _fit_scales(right: list[_Answer], solved: bool) -> tuple[float, float]:
    ratios = [
        (best.error_m / best.pose.spread_m, best.heading_error_deg / best.pose.heading_spread_deg)
        for best in right
        if bool(best.pose.inliers) == solved
    ]
    if len(ratios) < _ENOUGH_SUCCESSES:
        return _UNMEASURED_SCALES[solved]
    scales = np.quantile(ratios, 0.95, axis=0) / (CIRCLE_95_SIGMAS, 1.96)
    return tuple(np.maximum(scales, _LEAST_SCALES[solved]).tolist())


def _fit_logistic(answers: list[_Answer]) -> Logistic:
    """Ridge logistic regression. Weights are not negative, so more evidence never lowers confidence."""
    names = list(answers[0].evidence)
    evidence = np.array([[best.evidence[name] for name in names] for best in answers])
    right, counts = np.array([(best.error_m <= RIGHT_WITHIN_M, best.trial.weight) for best in answers]).T
    if (right == 0).sum() < _LEAST_FAILURES:  # it would learn that everything is right
        return Logistic(weights=dict.fromkeys(names, 0.0), bias=_NEVER)
    mean, deviation = evidence.mean(axis=0), evidence.std(axis=0) + 1e-2
    inputs = np.column_stack([(evidence - mean) / deviation, np.ones(len(answers))])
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
