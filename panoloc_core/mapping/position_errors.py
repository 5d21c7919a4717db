"""How far the refined positions may still be off, panorama by panorama.

The adjustment removes what the pictures contradict. An error that a whole neighbourhood shares stays, and
two things tell of it: the accuracy that the positions came with, and the part of their drift that did show.
"""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.vectors import dot
from panoloc_core.mapping.adjust import LEAST_GNSS_SIGMA_M
from panoloc_core.mapping.pairs import Pair, ends_of, neighbourhood_mean

DEFAULT_GNSS_SIGMA_M = 2.0  # of a consumer's receiver


@dataclass(frozen=True)
class ErrorParams:
    accuracy_rounds: int = 2  # from pair to pair: about 30 m, over which a good position holds its neighbours
    drift_rounds: int = 20  # about 100 m each way, so as to reach over where the drift passes through 0
    least_drift_m: float = 0.15  # surveys whose poses are right show up to 0.1
    # The variance that is left, in m² for each metre of drift that showed. Little shows on a short street,
    # where much is left, so sigma grows with the root. Chosen on surveys with 8 m of made-up drift.
    hidden_variance_m: float = 16.0
    most_hidden_m: float = 7.0  # where more showed, the adjustment had a hold, and less is left than showed
    largest_fit_m: float = 15.0  # beyond this the panoramas are strays, and give no fix anyway


PARAMS = ErrorParams()


def stated_sigmas_m(recorded_sigmas_m: Array, gnss_sigma_m: float | None) -> Array:
    """(P,) from the recorded accuracies, which are NaN where unknown, and the least that the user allows."""
    if gnss_sigma_m is None:
        return np.nan_to_num(recorded_sigmas_m, nan=DEFAULT_GNSS_SIGMA_M)
    return np.asarray(np.fmax(recorded_sigmas_m, gnss_sigma_m))


def revealed_drift_m(shifts_m: Array, pairs: list[Pair]) -> Array:
    """(P,) along one axis, the part of the adjustment's (P, 2) shifts that neighbours share.

    Noise is independent from one panorama to the next, so it averages out of their shifts' products.
    """
    a, b = ends_of(pairs)
    ends, count = np.append(a, b), len(shifts_m)
    products_m2 = np.bincount(ends, np.tile(dot(shifts_m[a], shifts_m[b]) / 2, 2), count)
    total_m2, weight = (
        neighbourhood_mean(values, a, b, PARAMS.drift_rounds)
        for values in (products_m2, np.bincount(ends, minlength=count))
    )
    return np.asarray(np.sqrt(total_m2.clip(0) / weight.clip(1e-9)))


def map_sigmas_m(poses: Array, pairs: list[Pair]) -> Array:
    """(P,) of the refined positions along one axis, from their `stated_sigma_m`, `drift_m` and `fit_m`."""
    # The adjustment weighs positions by their inverse variances, and neighbours' errors are taken as one.
    weights = poses["stated_sigma_m"].clip(LEAST_GNSS_SIGMA_M) ** -2
    weighted, weight = (
        neighbourhood_mean(values, *ends_of(pairs), PARAMS.accuracy_rounds)
        for values in (weights * poses["stated_sigma_m"], weights)
    )
    stated_m, drift_m = weighted / weight, poses["drift_m"]
    hidden_m2 = PARAMS.hidden_variance_m * (drift_m - PARAMS.least_drift_m).clip(0)
    hidden_m2 = np.maximum(hidden_m2.clip(max=PARAMS.most_hidden_m**2), drift_m**2)
    # An accuracy that is stated to be poor allows for drift already.
    shared_m2 = np.maximum(stated_m**2, stated_m.clip(max=DEFAULT_GNSS_SIGMA_M) ** 2 + hidden_m2)
    # Of the moves that are no drift but noise, refining leaves about half.
    noise_m2 = (poses["fit_m"].clip(max=PARAMS.largest_fit_m) ** 2 - 2 * drift_m**2).clip(0) / 4
    return np.asarray(np.sqrt(shared_m2 + noise_m2))
