"""A map's place cells: the places, and the Gaussian mixture that tells them apart in the latent space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from panoloc_core.arrays import Array

NOWHERE = "none"  # the name of "none of these"


def density_terms(means: Array, log_variances: Array) -> tuple[Array, Array, Array]:
    """What multiplies a code's squares, the code, and one. Like the next, it takes numpy or torch."""
    precisions = np.e**-log_variances
    return -0.5 * precisions.T, (means * precisions).T, -0.5 * (means**2 * precisions + log_variances).sum(-1)


def log_densities(codes: Array, terms: tuple[Array, Array, Array]) -> Array:
    """(codes, components), up to a constant."""
    densities: Array = codes**2 @ terms[0] + codes @ terms[1] + terms[2]
    return densities


@dataclass(frozen=True)
class Mixture:
    """A row for each place, and a last one for the background."""

    means: Array
    log_variances: Array
    calibration: Array  # an inverse temperature, and the log of the background's prior against a place's

    @cached_property
    def _terms(self) -> tuple[Array, Array, Array]:
        return density_terms(self.means.astype(float), self.log_variances.astype(float))

    def logits(self, codes: Array) -> Array:
        logits = self.calibration[0] * log_densities(codes.astype(float), self._terms)
        logits[:, -1] += self.calibration[1]
        return np.asarray(logits)

    def probabilities(self, codes: Array) -> Array:
        """Lyu's equation 4.18."""
        logits = self.logits(codes)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Cells:
    names: list[str]
    mixture: Mixture
    centres_m: Array  # Earth-centred; NaN for a place that was given without a position
    of_panorama: Array  # each panorama's place, or -1

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def probabilities(self, code: Array) -> Array:
        """For each place, and last for none of them, from one frame's code."""
        return np.asarray(self.mixture.probabilities(code[None])[0])

    def most_likely(self, chances: Array, count: int) -> dict[str, float]:
        """Best first. NOWHERE is always among them."""
        nowhere = len(self.names)
        order = np.argsort(-chances, kind="stable")
        order = order[(np.arange(len(order)) < count) | (order == nowhere)]
        return {
            self.names[place] if place < nowhere else NOWHERE: round(float(chances[place]), 6)
            for place in order
        }
