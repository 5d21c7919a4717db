"""A map's place cells: fitted to its descriptors and calibrated on views left out, or taken from a file."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save
from scipy.spatial import KDTree

from panoloc_core.arrays import Array, unit
from panoloc_core.config import BuildConfig, PlaceConfig
from panoloc_core.errors import PanolocError
from panoloc_core.features.head import Heads
from panoloc_core.localize.retrieve import RIGHT_WITHIN_M, SAME_SPOT_M
from panoloc_core.mapping.views import NEIGHBOURHOOD_M, View
from panoloc_core.maps import schema
from panoloc_core.maps.map import Places
from panoloc_core.nets.catalog import Network
from panoloc_core.train.division import Division
from panoloc_core.train.export import export_uncached
from panoloc_core.train.observations import Observations, windows_of
from panoloc_core.train.place_file import PlaceFile, descriptor_digest
from panoloc_core.train.vae import calibrated, encoded, fit_vae, mixture_of

_STEPS = 100
_FOLDS = 4
_OFF_MAP_SHARE = 0.2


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


def check_descriptor(file: PlaceFile, heads: Heads, config: BuildConfig) -> None:
    if file.descriptor not in ("", descriptor_digest(heads.to_arrays())):
        raise PanolocError(
            f"{config.place_model}: it was trained on another map's descriptors; build with that map's "
            "panoramas and settings, or train it on images"
        )


def fit_cells(
    places: Places, division: Division, heads: Heads, views: list[View], config: BuildConfig, work: Path
) -> PlaceFile:
    settings = PlaceConfig(steps=_STEPS, seed=config.seed, threads=1, device="cpu")  # too small to share
    seen = windows_of(places)
    trials = [_trials(places, seen, division, heads, views, settings, work, fold) for fold in range(_FOLDS)]
    logits, labels, off_map = map(np.concatenate, zip(*trials, strict=True))
    weight = _OFF_MAP_SHARE / (1 - _OFF_MAP_SHARE) * (~off_map).sum() / max(off_map.sum(), 1)
    calibration = calibrated(logits, labels, np.where(off_map, weight, 1))
    vae, placing = fit_vae(seen, division, settings, work), schema.Placing(names=division.names)
    return PlaceFile(vae, placing, calibration, division.centres_m, places.ecef_m, division.of)


def _trials(
    places: Places,
    seen: Observations,
    division: Division,
    heads: Heads,
    views: list[View],
    config: PlaceConfig,
    work: Path,
    fold: int,
) -> tuple[Array, Array, Array]:
    """Logits, true places and flags for "off the map", from a model that lacks some panoramas and one end."""
    points_m, count = places.ecef_m - places.ecef_m.mean(axis=0), len(division.names)
    along_m = points_m @ np.linalg.svd(points_m[:: -(-len(points_m) // 500)])[2][fold // 2] * (-1) ** fold
    scattered = KDTree(points_m[fold % len(places) :: _FOLDS]).query(points_m)[0] <= SAME_SPOT_M
    gone = scattered | (along_m > np.quantile(along_m, 0.8))
    if gone.all():
        return np.zeros((0, count + 1)), np.zeros(0, int), np.zeros(0, bool)
    model = fit_vae(seen[~gone[seen.items]], division, config, work)
    apart_m = KDTree(points_m[~gone]).query(points_m)[0]
    cases = []
    for view in views:
        if apart_m[view.panorama] > NEIGHBOURHOOD_M:
            cases.append((view.features, count, True))
        elif scattered[view.panorama] and apart_m[view.panorama] <= RIGHT_WITHIN_M / 2:
            cases.append((view.features, division.of[view.panorama] % (count + 1), False))
    if not cases:
        return np.zeros((0, count + 1)), np.zeros(0, int), np.zeros(0, bool)
    features, labels, off_map = zip(*cases, strict=True)
    descriptors = np.array([heads.descriptor.describe_view(one.pooled) for one in features])
    return mixture_of(model).logits(encoded(model, descriptors)), np.array(labels), np.array(off_map)


def write_cells(folder: Path, file: PlaceFile, places: Places) -> dict[str, Array]:
    """Gives inputs on which to check its engine."""
    full, half = (folder / f"{schema.PLACES}.{suffix}" for suffix in ("onnx", "fp16.onnx"))
    export_uncached(Network("vae", file.vae, file.vae.shape), full, half)
    own = file.points_m is places.ecef_m
    of_panorama = file.labels if own else np.array([file.place_at(point) for point in places.ecef_m])
    arrays = vars(mixture_of(file.vae, file.calibration)) | {
        "centres_m": file.centres_m,
        "of_panorama": of_panorama,
    }
    arrays |= file.head
    (folder / schema.CELLS).write_bytes(save({name: np.ascontiguousarray(a) for name, a in arrays.items()}))
    noise = np.random.default_rng(0).random(file.vae.shape, np.float32)
    probe = {
        "descriptor": places.descriptors(np.arange(1))[0],
        "tokens": unit(noise - 0.5),
        "pixels": 255 * noise,
    }
    return {"observation": probe[file.placing.observes]}
