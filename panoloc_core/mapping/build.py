"""Building a map from panoramas."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from panoloc_core.arrays import Array
from panoloc_core.config import BuildConfig
from panoloc_core.errors import about, build_extra
from panoloc_core.features.bands import sample_bands
from panoloc_core.features.scene import SceneReader
from panoloc_core.inputs.panoramas import Skipped
from panoloc_core.maps import schema
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.map import Map
from panoloc_core.maps.rows import write_rows
from panoloc_core.maps.writer import MapWriter, write_map
from panoloc_core.progress import stream_parallel
from panoloc_core.runtime.threads import limit_threads

with build_extra():
    from panoloc_core.inputs.sources import read_source
    from panoloc_core.mapping.calibrate import calibrate
    from panoloc_core.mapping.cells import fit_cells, for_this_map, given_model, write_cells
    from panoloc_core.mapping.contents import New
    from panoloc_core.mapping.datum import Origin
    from panoloc_core.mapping.drives import simulate_drives
    from panoloc_core.mapping.extract import Describe, extract_all
    from panoloc_core.mapping.headings import doubtful_headings
    from panoloc_core.mapping.heads import fit_heads
    from panoloc_core.mapping.networks import Networks
    from panoloc_core.mapping.poses import complete, recorded_poses
    from panoloc_core.mapping.scenery import fit_map_depth
    from panoloc_core.mapping.survey import Survey
    from panoloc_core.mapping.trial_views import describe_frames, write_views
    from panoloc_core.mapping.trials import TrialRunner
    from panoloc_core.mapping.views import cut_aligned_views, view_count
    from panoloc_core.train.division import divide, read_labels
    from panoloc_core.train.streets import positions_m

log = logging.getLogger(__name__)


def build_map(
    panoramas: str | Path,
    out: str | Path,
    positions: str | Path | None = None,
    config: BuildConfig | None = None,
) -> Map:
    """Build a map at `out`, or resume building it. A map that is there stays whole until the new one is."""
    config = config or BuildConfig()
    if config.ray:  # its workers use their CPUs, and the views must go through the same numbers
        config = config.model_copy(update={"device": "cpu"})
    with write_map(Path(out)) as writer:
        _build(writer, Path(panoramas), Path(positions).resolve() if positions else None, config)
        writer.publish()
    return Map.open(out)


def _build(writer: MapWriter, source: Path, table: Path | None, config: BuildConfig) -> None:
    skipped, work, threads = Skipped(), writer.checkpoints, config.thread_count
    origin = Origin.proposed(writer.path, config)
    found = read_source(source, table, work, config, skipped, origin.georeference(config))
    skipped.require(source, len(found))
    origin = origin.checked(found, config)
    place_model = given_model(config)
    labels = (
        read_labels([one.name for one in found], positions_m(found), config.places) if config.places else {}
    )
    networks = Networks(config, sample_bands(source, found))
    with limit_threads(1):
        with _workers(networks, config) as (describe, at_once):
            items = extract_all(found, describe, networks.key, work, at_once, skipped)
        skipped.require(source, len(items))
        found = [item.panorama for item in items]
        views = cut_aligned_views(items, networks.extractor, config.seed, threads)
    log.info("Fitting the descriptor to the map")
    with limit_threads(threads):
        heads = fit_heads(networks, items, views, config.seed)
    if place_model:
        place_model = for_this_map(place_model, heads, networks.retrieving.backbone, config)

    credits: list[tuple[str, str]] = []
    poses = recorded_poses(items, credits, config.gnss_sigma_m)
    doubtful = doubtful_headings(found, config.trust_headings)
    with limit_threads(1), about(table or source):
        survey = Survey.make([New(item, heads) for item in items], poses, doubtful, work, threads, skipped)
    items = [item for item in items if item.panorama.name not in skipped]
    skipped.require(source, len(items))
    suspects = complete(survey.poses, names := [item.panorama.name for item in items])

    with limit_threads(threads):
        read_scene = SceneReader(networks.models, depth := networks.depth or fit_map_depth(items, survey))
    arrays = replace(heads, depth=depth).to_arrays()
    (writer.draft / schema.HEAD).write_bytes(
        save({name: np.ascontiguousarray(a) for name, a in arrays.items()})
    )

    def stored(one: int) -> dict[str, Array]:
        return New(items[one], heads).stored(survey.records(one), read_scene)

    with limit_threads(1):
        write_rows(
            writer.draft, survey.poses, stream_parallel(stored, range(len(items)), "Indexing", threads)
        )
        database, count = PanoramaDatabase(writer.draft), view_count(len(items))
        drives = simulate_drives(
            dict(enumerate(items)), database, networks.extractor, count, config.seed, threads
        )
        trial_views = describe_frames(drives, database, heads, read_scene, threads)
        calibration, weights, trials = calibrate(
            TrialRunner(database, survey.records_without, threads), trial_views
        )
    write_views(writer.draft, trial_views)
    np.save(writer.draft / schema.TRIALS, trials)
    if not place_model:
        log.info("Fitting the place model")
        division = divide(database.ecef_m, [labels.get(name, "") for name in names])
        place_model = fit_cells(database, division, heads, drives, config, work)
    meta = schema.Meta(
        model=networks.descriptor.name,
        retrieving=networks.retrieving,
        precision=config.precision,
        seed=config.seed,
        trust_headings=config.trust_headings,
        datum=origin.or_central(database.poses, database.ecef_m),
        datum_given=origin.given,
        crs=config.crs,
        source=str(source.resolve()),
        positions=str(table) if table else None,
        calibration=calibration,
        names=names,
        suspects=suspects,
        credits=credits,
        keypoints=networks.keypoints,
        placing=place_model.placing,
        licences=networks.licences | ({schema.PLACES: place_model.licence} if place_model.licence else {}),
        scenery=networks.scenery.model_copy(update={"weights": weights}),
        skipped=dict(sorted(skipped.items())),
    )
    (writer.draft / schema.META).write_text(meta.model_dump_json(indent=1), encoding="utf-8")
    networks.write(writer.draft, write_cells(writer.draft, place_model, database))


def _workers(networks: Networks, config: BuildConfig) -> AbstractContextManager[tuple[Describe, int]]:
    if not config.ray:
        return nullcontext((networks.describe, config.thread_count))
    from panoloc_core.mapping.cluster import cluster

    return cluster(
        config.ray, {name: one.onnx for name, one in networks.extracting.items()}, networks.settings
    )
