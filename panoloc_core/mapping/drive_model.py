"""Fitting the likelihood that the place filter runs on, and how boldly its frames may add up."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.optimize import minimize

from panoloc_core.arrays import Array
from panoloc_core.config import Config
from panoloc_core.estimation.estimator import log_odds, none_weight, usual_errors, weigh
from panoloc_core.estimation.measurements import CIRCLE_95_SIGMAS, ON_MAP_PRIOR, Likelihood
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.mapping.trials import Trial
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.schema import Calibration, DriveModel
from panoloc_core.progress import track
from panoloc_core.tracking.coverage import Coverage
from panoloc_core.tracking.place_filter import FilterSetup
from panoloc_core.tracking.sequence import TrackedSequence

# The pull toward the default weights, which were chosen on real frames of other days and cameras.
_RIDGE = 20.0
_FREEDOM = 5  # of the Student's t under which a true pose is credited to a hypothesis
# Evidence lengths in metres and twin ratios, from bold to cautious. The simulated drives pass with 6 m, but
# with 12 m or less, a real dashcam that was started beside a look-alike got fixes there within 40 m.
_CAUTION = ((15.0, 1.25), (15.0, 4.0), (15.0, 20.0), (20.0, 100.0), (30.0, 500.0))
# Of the highest peak that a frame off the map usually has, about what a hypothesis there gains. With 0.18,
# a dashcam was tracked where it was not; with 0.7, it lost a sixth of the fixes that it has with 0.35.
_LOOK_ALIKE_SHARE = 0.32
_LEAST_LOOK_ALIKE = 30.0  # real frames off the map match better than simulated ones; from the same dashcam
_FEW_WRONG = 0.01  # of the frames, half of which are off the map with nothing to tell them so
_ENOUGH_POSES = 30


def fit_likelihood(database: PanoramaDatabase, trials: list[Trial]) -> DriveModel:
    """The weights under which the trials' true poses, or their being off the map, are likeliest."""
    start, names = DriveModel(), list(trials[0].found.evidence)
    frame_of = np.repeat(np.arange(len(trials)), [len(trial.found.poses) for trial in trials])
    evidence = np.concatenate([np.column_stack([*trial.found.evidence.values()]) for trial in trials])
    inputs = np.column_stack([evidence, np.ones(len(evidence))])
    at_start = np.concatenate([log_odds(database, trial.found, start) for trial in trials])
    # Densities of the true pose, against an even one over the map.
    hits = database.pose_volume * np.concatenate([_densities(trial) for trial in trials])
    off_map, counts = np.array([(trial.off_map, trial.weight) for trial in trials]).T
    missed = ON_MAP_PRIOR * start.miss_ratio / none_weight(start)
    unexplained = np.where(off_map, 1 - missed, missed)

    def loss(changes: Array) -> tuple[float, Array]:
        odds = np.exp((at_start + inputs @ changes).clip(max=50))
        total, explained = 1 + np.bincount(frame_of, odds), unexplained + np.bincount(frame_of, odds * hits)
        slopes = counts[frame_of] * odds * (1 / total[frame_of] - hits / explained[frame_of])
        value = counts @ np.log(total / explained) + _RIDGE * changes[:-1] @ changes[:-1]
        return value, inputs.T @ slopes + 2 * _RIDGE * np.append(changes[:-1], 0)

    # Only the weight of being solved may be negative: more of any other evidence never lowers the odds.
    bounds = [(None if name == "solved" else -start.weights[name], None) for name in names] + [(-10, 10)]
    *changes, bias = minimize(loss, np.zeros(len(names) + 1), jac=True, bounds=bounds).x.tolist()
    weights = {name: start.weights[name] + change for name, change in zip(names, changes, strict=True)}
    return start.model_copy(update={"weights": weights, "bias": start.bias + bias})


def _densities(trial: Trial) -> Array:
    """(M,) of the true pose under each hypothesis, per m² and degree."""
    found = trial.found
    sigma_m, sigma_deg = usual_errors(found).T
    turn_deg = wrap_deg(found.column("heading_deg") - trial.heading_deg)
    mahalanobis2 = (trial.error_m(found.ecef_m) / sigma_m) ** 2 + (turn_deg / sigma_deg) ** 2
    peaks = 1 / ((2 * np.pi) ** 1.5 * sigma_m**2 * sigma_deg)
    return np.asarray(peaks * (1 + mahalanobis2 / _FREEDOM) ** (-(_FREEDOM + 3) / 2) * (not trial.off_map))


def fit_tracking(database: PanoramaDatabase, calibration: Calibration, trials: list[Trial]) -> DriveModel:
    """The boldest setting with which the vehicle's own tracker is seldom sure and wrong on the drives.

    Some frames are sure and wrong on their own, which no setting mends; the most cautious one counts those.
    """
    drives: dict[object, list[tuple[Trial, Likelihood]]] = defaultdict(list)
    for trial in trials:
        likelihood = weigh(database, calibration, trial.found, trial.view.placement).likelihood()
        drives[trial.view.moment.sequence, trial.off_map].append((trial, likelihood))
    coverage = Coverage(database)
    off_map = [frame.peaks.max() for drive in drives.values() for trial, frame in drive if trial.off_map]
    look_alike_ratio = max(_LOOK_ALIKE_SHARE * float(np.median(off_map or [0])), _LEAST_LOOK_ALIKE)

    def model(step: int) -> DriveModel:
        length_m, twin_ratio = _CAUTION[step]
        fitted = {
            "evidence_length_m": length_m,
            "look_alike_ratio": look_alike_ratio,
            "twin_ratio": twin_ratio,
        }
        return calibration.drive.model_copy(update=fitted)

    @cache
    def published(step: int) -> Array:
        """(N, 2): the error and the sigma of each tracked pose that would be published."""
        setup = FilterSetup(coverage, model(step), Config().max_speed_mps)
        replayed = track(drives.values(), "Calibrating the tracker", len(drives))
        return np.reshape([pose for drive in replayed for pose in _replay(drive, setup)], (-1, 2))

    def wrong_share(step: int) -> float:
        return float((published(step)[:, 0] > RIGHT_WITHIN_M).sum() / max(len(trials), 1))

    def is_safe(step: int) -> bool:
        last = len(_CAUTION) - 1
        return wrong_share(step) <= _FEW_WRONG or wrong_share(step) <= wrong_share(last) + _FEW_WRONG

    step = 0 if is_safe(0) else bisect_left(range(len(_CAUTION)), True, 1, key=is_safe)
    errors_m, sigmas_m = published(step)[published(step)[:, 0] <= RIGHT_WITHIN_M].T
    if len(errors_m) < _ENOUGH_POSES:
        return model(step)
    scale = max(np.quantile(errors_m / sigmas_m, 0.95) / CIRCLE_95_SIGMAS, 1)
    return model(step).model_copy(update={"sigma_scale": float(scale)})


def _replay(drive: list[tuple[Trial, Likelihood]], setup: FilterSetup) -> Iterator[tuple[float, float]]:
    sequence, min_confidence = TrackedSequence(setup), Config().min_confidence
    for trial, likelihood in drive:
        prediction = sequence.predict(trial.view.moment, trial.tokens)
        assert prediction  # there is one camera, so none lags
        tracked = sequence.update(prediction, likelihood)[1].tracked()
        if tracked and tracked.probability >= min_confidence:
            yield float(trial.error_m(tracked.ecef_m)), tracked.sigma_m
