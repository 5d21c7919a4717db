"""A map's place cells: fitted to its descriptors and calibrated on views left out, or taken from a file."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import save
from scipy.spatial import KDTree

from panoloc_core.arrays import Array, unit
from panoloc_core.config import Backbone, BuildConfig, PlaceConfig
from panoloc_core.errors import PanolocError
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M, SAME_SPOT_M
from panoloc_core.features.head import Heads
from panoloc_core.geometry.nearness import cover
from panoloc_core.mapping.drives import NEIGHBOURHOOD_M, DriveFrame
from panoloc_core.maps import schema
from panoloc_core.maps.cells import Cells
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.nets.catalog import Network
from panoloc_core.nets.trained import check_backbone
from panoloc_core.nets.vae import Vae
from panoloc_core.train.division import Division, extended
from panoloc_core.train.export import export_uncached
from panoloc_core.train.fit import can_hold_out
from panoloc_core.train.observations import Observations, windows_of
from panoloc_core.train.place_file import PlaceFile, descriptor_digest
from panoloc_core.train.vae import calibrated, encoded, fit_vae, mixture_of, uncalibrated
from panoloc_core.train.vae_start import strangers

log = logging.getLogger(__name__)

_STEPS = 100
_FOLDS = 4
_OFF_MAP_SHARE = 0.2
_LEAST_ON_MAP, _LEAST_OFF_MAP = 10, 10  # in all, and in each fold


def given_model(config: BuildConfig) -> PlaceFile | None:
    if not config.place_model:
        return None
    if config.places:
        raise PanolocError("a --place-model has its own places, so it takes no --places")
    if (file := PlaceFile.read(config.place_model)).vae.settings["kind"] == "holistic":
        raise PanolocError(
            f"{config.place_model}: a holistic model needs the pose, so it cannot find the place"
        )
    return file


def for_this_map(file: PlaceFile, heads: Heads, backbone: Backbone, config: BuildConfig) -> PlaceFile:
    """A model that knows another map's descriptors makes them itself, from the tokens."""
    if file.head and config.place_model:
        check_backbone(config.place_model, file.backbone, backbone)
    if not file.descriptor:
        return file
    if file.descriptor == descriptor_digest(heads.to_arrays()):
        return replace(file, head={})
    if not file.head:
        raise PanolocError(
            f"{config.place_model}: it was trained on another map's descriptors; build with that map's "
            "panoramas and settings, or train it on images"
        )
    return replace(file, placing=file.placing.model_copy(update={"observes": "tokens"}))


def fit_cells(
    database: PanoramaDatabase,
    division: Division,
    heads: Heads,
    views: list[DriveFrame],
    config: BuildConfig,
    work: Path,
) -> PlaceFile:
    seen, fit = windows_of(database), partial(_fit, division, config.seed, work)
    vae, calibration = fit(seen), None
    if can_hold_out(len(seen) // len(database.layers)):
        asked = np.array([heads.descriptor.describe_view(view.features.pooled) for view in views])
        taken_at = np.array([view.panorama for view in views])
        calibration = cross_calibrated(
            fit, seen, division, folds(database.ecef_m, database.poses["spacing_m"]), asked, taken_at
        )
    if calibration is None:
        log.info("The map is too small or too sparse to calibrate the places' probabilities on it")
        calibration = uncalibrated(vae)
    placing = schema.Placing(names=division.names, grows=division.weak)
    return PlaceFile(vae, placing, calibration, division.centres_m, database.ecef_m, division.of)


def grown_cells(database: PanoramaDatabase, cells: Cells, of: Array, seed: int, work: Path) -> PlaceFile:
    """With places for the panoramas that have none in `of`. The calibration stays."""
    division = extended(cells.names, of, database.ecef_m)
    vae = _fit(division, seed, work, windows_of(database))
    placing = schema.Placing(names=division.names, grows=True)
    return PlaceFile(
        vae, placing, cells.mixture.calibration, division.centres_m, database.ecef_m, division.of
    )


def _fit(division: Division, seed: int, work: Path, seen: Observations) -> Vae:
    settings = PlaceConfig(steps=_STEPS, seed=seed, threads=1, device="cpu")  # too small to share
    return fit_vae(seen, division, settings, work)


def cross_calibrated(
    fit: Callable[[Observations], Vae],
    seen: Observations,
    division: Division,
    parts: Iterable[tuple[Array, Array, Array]],
    asked: Array,
    taken_at: Array,
) -> Array | None:
    """From descriptors that are `asked` of models which lack the panoramas that they were `taken_at`."""
    trials, nowhere, random = [], len(division.names), np.random.default_rng(0)
    for kept, on_map, off_map in parts:
        model, on_map, off_map = fit(seen[kept[seen.items]]), on_map[taken_at], off_map[taken_at]
        made_up = strangers(seen.inputs, max(_LEAST_OFF_MAP - off_map.sum(), 0), random)
        codes = encoded(model, np.concatenate([asked[on_map], asked[off_map], made_up]))
        labels = np.full(len(codes), nowhere)
        labels[: on_map.sum()] = division.of[taken_at[on_map]] % (nowhere + 1)
        trials.append((mixture_of(model).logits(codes), labels, np.arange(len(codes)) < on_map.sum()))
    if sum(on_map.sum() for *_, on_map in trials) < _LEAST_ON_MAP:
        return None
    logits, labels, on_map = map(np.concatenate, zip(*trials, strict=True))
    weight = _OFF_MAP_SHARE / (1 - _OFF_MAP_SHARE) * on_map.sum() / (~on_map).sum()
    return calibrated(logits, labels, np.where(on_map, 1, weight))


def folds(ecef_m: Array, spacing_m: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Each lacks a quarter of the panoramas and one end of the map.

    Flags for those that stay, for those left out among them, and for those far from them.
    """
    points_m = ecef_m - ecef_m.mean(axis=0)
    spots = KDTree(points_m[cover(points_m, 2 * SAME_SPOT_M)]).query(points_m)[1]
    axes = np.linalg.eigh(points_m.T @ points_m)[1].T[::-1]
    near_m = max(RIGHT_WITHIN_M / 2, 1.5 * float(np.median(spacing_m)))
    for fold in range(_FOLDS):
        along_m, scattered = points_m @ axes[fold // 2] * (-1) ** fold, spots % _FOLDS == fold
        if (kept := ~scattered & (along_m <= np.quantile(along_m, 0.8))).any():
            apart_m = KDTree(points_m[kept]).query(points_m)[0]
            yield kept, scattered & (apart_m <= near_m), apart_m > NEIGHBOURHOOD_M


def write_cells(folder: Path, file: PlaceFile, database: PanoramaDatabase) -> dict[str, Array]:
    """Gives inputs on which to check its engine."""
    full, half = (folder / f"{schema.PLACES}.{suffix}" for suffix in ("onnx", "fp16.onnx"))
    export_uncached(Network("vae", file.vae, file.vae.shape), full, half)
    own = file.points_m is database.ecef_m
    of_panorama = file.labels if own else file.places_at(database.ecef_m)
    arrays = vars(mixture_of(file.vae, file.calibration)) | {
        "centres_m": file.centres_m,
        "of_panorama": of_panorama,
    }
    arrays |= file.head
    (folder / schema.CELLS).write_bytes(save({name: np.ascontiguousarray(a) for name, a in arrays.items()}))
    noise = np.random.default_rng(0).random(file.vae.shape, np.float32)
    if file.placing.observes == "descriptor":
        return {"observation": database.wide.index.descriptors(np.arange(1))[0]}
    return {"observation": unit(noise - 0.5) if noise.ndim == 1 else 255 * noise}
