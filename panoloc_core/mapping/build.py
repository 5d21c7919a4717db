"""Building a map from a folder of panoramas."""

import logging
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import BuildConfig
from panoloc_core.errors import PanolocError, build_extra
from panoloc_core.features.backbone import Backbone
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.inputs.panoramas import Panorama, Skipped, read_panoramas
from panoloc_core.mapping.extract import extract_all
from panoloc_core.mapping.views import cut_views
from panoloc_core.maps import schema
from panoloc_core.maps.map import Map, Places, read_manifest
from panoloc_core.maps.writer import MapWriter, check_target, write_map
from panoloc_core.nets.weights import find_weights
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.train.export import backbone_onnx

with build_extra():
    from panoloc_core.mapping.calibrate import calibrate
    from panoloc_core.mapping.fit import fit_head
    from panoloc_core.mapping.headings import BASELINE_M, doubtful_headings, resolve_headings
    from panoloc_core.mapping.store import pose_table, write_arrays

log = logging.getLogger(__name__)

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
    # Panoramas run side by side on one thread each, which is faster than each on all threads.
    threads, model = config.thread_count, backbone_onnx(find_weights(config.model), config.precision)
    backbone = Backbone(model, threads=1)
    with limit_threads(1):
        items = extract_all(found, backbone, model.name, writer.checkpoints, threads, skipped)
        _require_some(folder, len(items), skipped)
        found = [item.panorama for item in items]
        ecef_m = to_ecef(*np.transpose([panorama.position for panorama in found]))
        views = cut_views(items, ecef_m, backbone, config.seed, threads)
    log.info("Fitting the descriptor to the map")
    with limit_threads(threads):
        head = fit_head(items, views, config.seed)

    doubtful = (
        np.array([p.heading_deg is None for p in found])
        if config.trust_headings
        else doubtful_headings(found)
    )
    with limit_threads(1):
        headings_deg, derived = resolve_headings(
            found, doubtful, ecef_m, lambda i: head.whiten(items[i].tokens()), threads
        )
    kept = np.isfinite(headings_deg)
    for index in np.flatnonzero(~kept):
        skipped.add(found[index].name, _NO_HEADING)
    _require_some(folder, kept.sum(), skipped)
    poses = pose_table(found, headings_deg, derived)[kept]
    items = [item for item, keep in zip(items, kept, strict=True) if keep]
    new_index = np.cumsum(kept) - 1
    views = [replace(view, panorama=int(new_index[view.panorama])) for view in views if kept[view.panorama]]
    if not views:
        raise PanolocError(f"{folder}: only {len(items)} of {len(found)} panoramas have a usable heading")

    with limit_threads(threads):
        write_arrays(writer.draft, items, poses, head)
    with limit_threads(1):
        calibration = calibrate(Places(writer.draft), head, views, threads)
    meta = schema.Meta(
        model=Path(config.model).name,
        precision=config.precision,
        seed=config.seed,
        trust_headings=config.trust_headings,
        datum=_datum(writer.path, poses, ecef_m[kept]),
        source=str(folder.resolve()),
        positions=str(table) if table else None,
        calibration=calibration,
        names=[item.panorama.name for item in items],
        skipped=dict(sorted(skipped.items())),
    )
    (writer.draft / schema.META).write_text(meta.model_dump_json(indent=1), encoding="utf-8")
    shutil.copyfile(model, writer.draft / schema.BACKBONE)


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
