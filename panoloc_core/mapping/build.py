"""Building a map from a folder of panoramas."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import BuildConfig
from panoloc_core.errors import PanolocError, build_extra
from panoloc_core.features.bands import sample_bands
from panoloc_core.features.scene import SceneReader
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.inputs.panoramas import Panorama, Skipped, read_panoramas
from panoloc_core.maps import schema
from panoloc_core.maps.map import Map, Places, read_manifest
from panoloc_core.maps.writer import MapWriter, check_target, write_map
from panoloc_core.runtime.threads import limit_threads

with build_extra():
    from panoloc_core.mapping.adjust import adjust
    from panoloc_core.mapping.calibrate import calibrate
    from panoloc_core.mapping.cells import fit_cells, for_this_map, given_model, write_cells
    from panoloc_core.mapping.extract import extract_all
    from panoloc_core.mapping.headings import BASELINE_M, doubtful_headings, resolve_headings
    from panoloc_core.mapping.heads import fit_heads
    from panoloc_core.mapping.networks import Networks
    from panoloc_core.mapping.poses import flag_suspects, linked, pose_table
    from panoloc_core.mapping.scenery import fit_map_depth
    from panoloc_core.mapping.store import write_arrays, write_scenes
    from panoloc_core.mapping.survey import Survey, among, match_neighbours, rays_of
    from panoloc_core.mapping.views import cut_views
    from panoloc_core.train.division import divide, read_labels

log = logging.getLogger(__name__)

_SUSPECTS_SHOWN = 20  # meta.json has them all
_SAME_AREA_M = 20_000
_NO_HEADING = (
    "its heading is missing or stuck at one value, and no panorama {:g} to {:g} m away shows it clearly; "
    "give it in a heading column of positions.csv, or pass --trust-headings if the recorded one is right"
).format(*BASELINE_M)


def build_map(
    panoramas: str | Path,
    out: str | Path,
    positions: str | Path | None = None,
    config: BuildConfig | None = None,
) -> Map:
    """Build a map at `out`, or resume building it. A map that is there stays whole until the new one is."""
    folder, out, config = Path(panoramas), Path(out), config or BuildConfig()
    table = Path(positions).resolve() if positions else None
    check_target(out)
    skipped = Skipped()
    found = read_panoramas(folder, table, skipped)
    _require_some(folder, len(found), skipped)
    with write_map(out) as writer:
        _build(writer, folder, table, found, skipped, config)
        writer.publish()
    return Map.open(out)


def _build(
    writer: MapWriter,
    folder: Path,
    table: Path | None,
    found: list[Panorama],
    skipped: Skipped,
    config: BuildConfig,
) -> None:
    place_model = given_model(config)
    labels = (
        read_labels([one.name for one in found], _points_m(found), config.places) if config.places else {}
    )
    threads, networks = config.thread_count, Networks(config, sample_bands(folder, found))
    with limit_threads(1):
        items = extract_all(found, networks, writer.checkpoints, threads, skipped)
        _require_some(folder, len(items), skipped)
        found = [item.panorama for item in items]
        ecef_m = _points_m(found)
        views = cut_views(items, ecef_m, networks.extractor, config.seed, threads)
    log.info("Fitting the descriptor to the map")
    with limit_threads(threads):
        heads = fit_heads(networks, items, views, config.seed)
    if place_model:
        place_model = for_this_map(place_model, heads, config)

    doubtful = (
        np.array([p.heading_deg is None for p in found])
        if config.trust_headings
        else doubtful_headings(found)
    )
    with limit_threads(1):
        headings_deg, derived = resolve_headings(
            found, doubtful, ecef_m, lambda i: heads.whiten(items[i].tokens()), threads
        )
        pairs = match_neighbours(items, ecef_m, heads, threads)
    unknown, fits = np.isnan(headings_deg), linked(len(items), pairs)
    kept = ~unknown | fits
    for index in np.flatnonzero(~kept):
        skipped.add(found[index].name, _NO_HEADING)
    _require_some(folder, kept.sum(), skipped)
    items = [item for item, keep in zip(items, kept, strict=True) if keep]
    new_index = np.cumsum(kept) - 1
    views = [replace(view, panorama=int(new_index[view.panorama])) for view in views if kept[view.panorama]]
    if not views:
        raise PanolocError(f"{folder}: only {len(items)} of {len(found)} panoramas have a usable heading")

    pairs, names = among(pairs, kept), [item.panorama.name for item in items]
    with limit_threads(1):
        refined = adjust(ecef_m[kept], headings_deg[kept], pairs, lambda i: rays_of(items[i]))
        survey = Survey.make(items, heads, pairs, refined, threads)
    poses = pose_table([item.panorama for item in items], refined, (derived | unknown)[kept])
    suspects = flag_suspects(poses, refined, pairs)
    for suspect, why in islice(suspects.items(), _SUSPECTS_SHOWN):
        log.warning("Suspect pose of %s: %s", names[suspect], why)

    with limit_threads(threads):
        depth = networks.depth or fit_map_depth(survey)
        write_arrays(writer.draft, replace(survey, heads=replace(heads, depth=depth)), poses)
    with limit_threads(1):
        write_scenes(writer.draft, items, read_scene := SceneReader(networks.models, depth), threads)
        # Refining averages out the noise between neighbours, but not an error that they share.
        map_sigma_m = math.hypot(config.gnss_sigma_m, refined.gnss_sigma_m / 2)
        calibration, weights = calibrate(
            places := Places(writer.draft), survey, read_scene, views, map_sigma_m, threads
        )
    if not place_model:
        log.info("Fitting the place model")
        division = divide(places.ecef_m, [labels.get(name, "") for name in names])
        place_model = fit_cells(places, division, heads, views, config, writer.checkpoints)
    meta = schema.Meta(
        model=networks.descriptor.name,
        retrieving=networks.retrieving,
        precision=config.precision,
        seed=config.seed,
        trust_headings=config.trust_headings,
        datum=_datum(writer.path, poses, ecef_m[kept]),
        source=str(folder.resolve()),
        positions=str(table) if table else None,
        calibration=calibration,
        names=names,
        suspects={names[index]: why for index, why in suspects.items()},
        keypoints=networks.keypoints,
        placing=place_model.placing,
        licences=networks.licences | ({schema.PLACES: place_model.licence} if place_model.licence else {}),
        scenery=networks.scenery.model_copy(update={"weights": weights}),
        skipped=dict(sorted(skipped.items())),
    )
    (writer.draft / schema.META).write_text(meta.model_dump_json(indent=1), encoding="utf-8")
    networks.write(writer.draft, write_cells(writer.draft, place_model, places))


def _points_m(panoramas: list[Panorama]) -> Array:
    return to_ecef(*np.transpose([panorama.position for panorama in panoramas]))


def _datum(out: Path, poses: Array, ecef_m: Array) -> tuple[float, float]:
    """A central panorama's position. A map that replaces one of the same area keeps that one's datum."""
    with suppress(PanolocError, OSError, ValueError):
        old = schema.Meta.model_validate_json(
            (out / read_manifest(out).data / schema.META).read_bytes()
        ).datum
        if distance_m(ecef_m, to_ecef(*old)).min() < _SAME_AREA_M:
            return old
    central = poses[distance_m(ecef_m, np.median(ecef_m, axis=0)).argmin()]
    return float(central["latitude"]), float(central["longitude"])


def _require_some(folder: Path, count: int, skipped: Skipped) -> None:
    if not count:
        name, reason = next(reversed(skipped.items()))
        raise PanolocError(
            f"{folder}: no usable panorama; {len(skipped)} skipped, the last being {name}: {reason}"
        )
