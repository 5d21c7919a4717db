"""`panoloc train places`: a place model from a map, or from posed or labelled images."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from panoloc_core.arrays import Array
from panoloc_core.config import PlaceConfig
from panoloc_core.errors import PanolocError, about
from panoloc_core.features.head import Head
from panoloc_core.geometry import grid
from panoloc_core.inputs.eastings import Georeference
from panoloc_core.maps import schema
from panoloc_core.maps.map import Map
from panoloc_core.nets.vae import Vae
from panoloc_core.train import observations
from panoloc_core.train.division import Division, divide, read_labels
from panoloc_core.train.fit import can_hold_out
from panoloc_core.train.loop import training
from panoloc_core.train.observations import Describer, Observations
from panoloc_core.train.place_file import PlaceFile, descriptor_digest
from panoloc_core.train.sheets import check_sheet, write_sheet
from panoloc_core.train.vae import calibrated, encoded, fit_vae, mixture_of, uncalibrated
from panoloc_core.train.vae_batches import pose_features

log = logging.getLogger(__name__)


def train_places(sources: Sequence[Path], out: Path, config: PlaceConfig) -> dict[str, float]:
    """Gives the number of places, and figures for the images that were held out."""
    with training(out) as work:
        if config.input == "pixels":
            check_sheet(out.with_suffix(".png"))
        seen, division, points_m, file_of = _observe(sources, work, config)
        if config.kind == "holistic":
            seen = seen[division.of[seen.items] >= 0]
            if not np.isfinite(seen.ecef_m[:, 0] + seen.headings_deg).all():
                raise PanolocError(
                    f"{sources[0]}: the holistic model needs every latitude, longitude and heading"
                )
        share = config.held_out
        if share and file_of["observes"] == "descriptor" and not can_hold_out(len(points_m) * grid.WINDOWS):
            log.warning("The map is too small to hold descriptors out; measure the model with 'panoloc eval'")
            share = 0
        held = held_out(division, share, config.seed)[seen.items]
        model, test = fit_vae(seen[~held], division, config, work), seen[held]
        labels, calibration = division.of[test.items] % (len(division.names) + 1), uncalibrated(model)
        figures = {"places": float(len(division.names))}
        if len(test) and config.kind == "holistic":
            figures |= _rendering_errors(model, seen[~held], test, division)
        elif len(test):
            logits = mixture_of(model).logits(encoded(model, test.inputs))
            calibration = calibrated(logits, labels, 1 / np.bincount(test.items)[test.items])
            found = mixture_of(model, calibration).logits(encoded(model, test.inputs)).argmax(axis=1)
            figures["accuracy"] = float((found == labels).mean())
        placing = schema.Placing(names=division.names, observes=file_of.pop("observes"))
        file = PlaceFile(model, placing, calibration, division.centres_m, points_m, division.of, **file_of)
        replace(file, licence=config.licence).write(out)
        if config.input == "pixels":
            write_sheet(out.with_suffix(".png"), model, test if len(test) else seen, division, config.seed)
    return figures


def held_out(division: Division, share: float, seed: int) -> Array:
    """Flags for that share of each place's items. No place loses them all."""
    random, held = np.random.default_rng(seed), np.zeros(len(division.of), bool)
    for place in np.unique(division.of):
        members = random.permutation(np.flatnonzero(division.of == place))
        held[members[: min(round(share * len(members)), len(members) - 1)]] = True
    return held


def _divide(names: list[str], ecef_m: Array, labels: list[str], config: PlaceConfig) -> Division:
    if config.places:
        labels = [*map(read_labels(names, ecef_m, config.places).__getitem__, names)]
    return divide(ecef_m, labels)


def _observe(
    sources: Sequence[Path], work: Path, config: PlaceConfig
) -> tuple[Observations, Division, Array, dict[str, Any]]:
    """Also each item's position, and what the model's file must know of its input."""
    pixels = config.input == "pixels"
    if any((source / schema.MANIFEST).exists() for source in sources):
        if len(sources) > 1:
            raise PanolocError("a place model trains on one map, or on images")
        map_ = Map.open(sources[0])
        division = _divide(map_.meta.names, map_.database.ecef_m, [], config)
        seen = observations.window_pixels(map_) if pixels else observations.windows_of(map_.database)
        facts: dict[str, Any] = {"observes": "descriptor", "descriptor": descriptor_digest(map_.head)}
        if map_.meta.retrieving.pools_backbone:  # any other map can pool its tokens with this head
            facts["backbone"] = map_.meta.retrieving.backbone
            facts["head"] = Head.from_arrays(map_.head, "netvlad").to_arrays()
        return seen, division, map_.database.ecef_m, {"observes": "window"} if pixels else facts
    images = observations.read_images(sources, Georeference.given(config.crs, config.datum))
    with about(sources[0]):
        division = _divide([path.as_posix() for path in images.paths], images.ecef_m, images.labels, config)
    if pixels:
        return (
            observations.pixels_of(images, config.thread_count),
            division,
            images.ecef_m,
            {"observes": "pixels"},
        )
    seen = (describe := Describer(work, config))(images, altered=True)
    assert describe.head
    return seen, division, images.ecef_m, {"observes": "tokens", "head": describe.head.to_arrays()}


def _rendering_errors(
    model: Vae, known: Observations, test: Observations, division: Division
) -> dict[str, float]:
    """Root mean squares: of renders from the pose alone, and of each place's mean observation."""
    squares = np.zeros(2)
    for place in np.unique(division.of[test.items]):
        here, usual = (
            test[division.of[test.items] == place],
            known.inputs[division.of[known.items] == place].mean(0),
        )
        places = np.full(len(here), place)
        poses = pose_features(division.centres_m[places], here.ecef_m, here.headings_deg)
        with torch.inference_mode():
            rendered = model.render(torch.tensor(places), torch.tensor(poses)).numpy()
        squares += [((guess - here.inputs) ** 2).sum() for guess in (rendered, usual)]
    return dict(
        zip(("render_error", "mean_image_error"), np.sqrt(squares / test.inputs.size).tolist(), strict=True)
    )
