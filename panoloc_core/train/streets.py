"""What a descriptor trains on: features of panoramas and of altered views, and where they were taken."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import TrainConfig
from panoloc_core.errors import PanolocError
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M, SAME_SPOT_M
from panoloc_core.features.bands import identity, read_band
from panoloc_core.features.trunks import Trunk
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.inputs.panoramas import Panorama, Skipped
from panoloc_core.train.augment import frame_like
from panoloc_core.train.ranks import shared_parallel
from panoloc_core.train.stash import Stash, halved

_LEFT_OUT = 0.2
_LEAST_TRAINING, _LEAST_LEFT_OUT = 12, 2


@dataclass(frozen=True)
class Streets:
    stashes: list[Stash]  # each holds "cylinder", "view0", "view1" and so on
    ecef_m: Array
    training: Array  # indices of panoramas
    left_out: Array

    def distances_m(self, panorama: int) -> Array:
        return distance_m(self.ecef_m, self.ecef_m[panorama])


def split(ecef_m: Array) -> tuple[Array, Array]:
    """The panoramas at one end of the area are left out, and those within sight of them are not used."""
    centred = ecef_m - ecef_m.mean(axis=0)
    axis = np.linalg.svd(centred, full_matrices=False)[2][0]
    along_m = centred @ axis * np.sign(axis[np.abs(axis).argmax()])
    edge_m = np.quantile(along_m, 1 - _LEFT_OUT)
    training, left_out = np.flatnonzero(along_m < edge_m - RIGHT_WITHIN_M), np.flatnonzero(along_m >= edge_m)
    apart_m = (distance_m(ecef_m, ecef_m[one]) for one in left_out)
    left_out = left_out[[((d > SAME_SPOT_M) & (d <= RIGHT_WITHIN_M)).any() for d in apart_m]]
    if (
        len(training) < _LEAST_TRAINING
        or len(left_out) < _LEAST_LEFT_OUT
        or np.ptp(along_m) < 4 * RIGHT_WITHIN_M
    ):
        raise PanolocError(
            f"too little to train on: that takes about 20 panoramas over at least {4 * RIGHT_WITHIN_M:g} m, "
            f"with neighbours {SAME_SPOT_M:g} to {RIGHT_WITHIN_M:g} m apart"
        )
    return training, left_out


def positions_m(panoramas: list[Panorama]) -> Array:
    return to_ecef(*np.reshape([panorama.position for panorama in panoramas], (-1, 2)).T)


def extract_streets(
    found: list[Panorama], trunk: Trunk, key: str, work: Path, config: TrainConfig
) -> Streets:
    skipped = Skipped()

    def extract(number: int) -> Stash | None:
        stash = Stash(work, key, identity(found[number]), number, config.seed, config.views_per_panorama)
        if not stash.names():
            try:
                band = read_band(found[number])
            except PanolocError as error:
                skipped.add(found[number].name, error)
                return None
            random = np.random.default_rng([config.seed, number])
            views = (trunk.view(frame_like(band, random)[1]) for _ in range(config.views_per_panorama))
            stash.write(
                cylinder=halved(trunk.cylinder(band)), **{f"view{n}": halved(v) for n, v in enumerate(views)}
            )
        return stash

    stashes = shared_parallel(extract, range(len(found)), "Extracting features", config.thread_count)
    ecef_m = positions_m([panorama for panorama, stash in zip(found, stashes, strict=True) if stash])
    return Streets([stash for stash in stashes if stash], ecef_m, *split(ecef_m))
