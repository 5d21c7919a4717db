"""Which of a frame's measurements becomes its fix, and how sure that is."""

from dataclasses import replace

import numpy as np

from panoloc_core.estimation import estimator
from panoloc_core.estimation.areas import SearchArea
from panoloc_core.estimation.estimator import Estimate, most_likely
from panoloc_core.estimation.measurements import PoseMeasurement
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M
from panoloc_core.tracking.posterior import Posterior

_LEAST_SEEN = 0.01  # if the drive backs no measurement even this much, the best guess is the frame's own


def choose(
    estimate: Estimate, posterior: Posterior | None, allowed: SearchArea | None
) -> tuple[PoseMeasurement, float]:
    """What is not `allowed` is passed over, but makes nothing else likelier: a prior may be wrong."""
    frame, alone = estimate.frame, estimate.shares
    shares = posterior.shares(len(alone)) if posterior else alone
    guide = shares if shares.sum() >= _LEAST_SEEN else alone
    inside = allowed.holds(frame.ecef_m) if allowed else np.ones(len(alone), bool)
    if not inside.any():
        return estimate.measurement(estimate.best, alone), 0.0
    chosen = most_likely(frame, guide)
    if not inside[chosen]:
        chosen = most_likely(frame, (guide + np.finfo(float).tiny) * inside)
    measurement = estimate.measurement(chosen, guide)

    confidence = estimate.confidence
    if frame.apart_m[chosen, estimate.best] > RIGHT_WITHIN_M:
        confidence = min(float(alone @ (frame.apart_m[chosen] <= RIGHT_WITHIN_M)), 1 - confidence)
    if posterior:
        sigma_m = max(measurement.sigma_m, posterior.least_sigma_m(measurement.ecef_m))
        measurement = replace(measurement, sigma_m=sigma_m)
        in_drive = posterior.confidence(measurement.ecef_m)
        # The drive takes no frame for surer than `surest_frame`, which must not lower one that is.
        confidence = (
            max(in_drive, confidence) if in_drive >= 2 * estimator.PARAMS.surest_frame - 1 else in_drive
        )
    if estimate.is_stray[chosen]:
        confidence = min(confidence, estimator.PARAMS.stray_confidence)
    return measurement, confidence
