"""A panorama's landmarks, and how they are stored."""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array, unit

MOST = 1000  # of one panorama
WIDTH = 48
_STEPS_PER_DEG = 100
RECORD = np.dtype([("angles", "<i2", 2), ("inverse", "<f2"), ("sigma", "<f2"), ("descriptor", "i1", WIDTH)])
MISS_RAD = np.radians(0.7)  # two rays that pass farther apart are not of one landmark
NEAREST_M = 1.5
RAY_SIGMA_RAD = np.radians(0.25)  # about a pixel
_SCALE_SIGMA = 0.03  # of the distance between two panoramas


def inverse_depth_sigma(inverse_depth: Array, slope: Array) -> Array:
    """Of a triangulated landmark. `slope` is its inverse depth's change for each radian of error."""
    return np.asarray(np.hypot(RAY_SIGMA_RAD * slope, _SCALE_SIGMA * inverse_depth))


def quantize(vectors: Array) -> Array:
    """Each vector fills int8's range. Its scale need not be kept: they have length one."""
    peak = np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), 1e-9)
    return np.asarray(np.rint(vectors * (127 / peak)), np.int8)


@dataclass(frozen=True)
class Landmarks:
    angles_deg: Array  # azimuth and elevation in the panorama's band
    inverse: Array  # of the distance along that ray, in 1/m
    sigma: Array  # of `inverse`
    descriptors: Array

    def pack(self) -> Array:
        """MOST records, the unused ones zero."""
        records = np.zeros(MOST, RECORD)
        used = records[: len(self.inverse)]
        used["angles"], used["descriptor"] = (
            np.rint(self.angles_deg * _STEPS_PER_DEG),
            quantize(self.descriptors),
        )
        used["inverse"], used["sigma"] = self.inverse, self.sigma.clip(1e-4)
        return records

    @classmethod
    def facing(cls, records: Array, azimuth_deg: float = 0, within_deg: float = 180) -> "Landmarks":
        away_deg = (records["angles"][:, 0] / _STEPS_PER_DEG - azimuth_deg + 180) % 360 - 180
        records = records[(np.abs(away_deg) <= within_deg) & (records["sigma"] > 0)]
        inverse, sigma, descriptors = (records[name].astype("f4") for name in RECORD.names[1:])  # type: ignore[index]
        return cls(records["angles"] / _STEPS_PER_DEG, inverse, sigma, unit(descriptors))
