"""The product and its peers on the same panoramas and frames, with the same threads, in one run."""

import logging
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from panoloc_core.arrays import Array
from panoloc_core.bench.race import Guess, Method, open_frames, race
from panoloc_core.config import BuildConfig, Config
from panoloc_core.errors import PanolocError, build_extra
from panoloc_core.estimation.estimator import rerank
from panoloc_core.estimation.hypotheses import blended
from panoloc_core.estimation.retrieval import Retriever
from panoloc_core.features.bands import sample_bands
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.inputs.eastings import Georeference
from panoloc_core.inputs.frame import Frame
from panoloc_core.inputs.frames import FrameReader
from panoloc_core.inputs.panoramas import Panorama, Skipped, read_panoramas
from panoloc_core.localizer import Localizer
from panoloc_core.maps.map import Map
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.stopwatch import Stopwatch

with build_extra():
    from panoloc_core.bench.baseline import VIEWS, Baseline
    from panoloc_core.mapping.build import build_map
    from panoloc_core.mapping.networks import Networks
    from panoloc_core.nets.catalog import aliked_file, baseline_folder

log = logging.getLogger(__name__)

MAX_PANORAMAS = 5000  # the peers keep 3 MB of each in memory
_LOOKED_AT = 10  # frames, to tell whether an input is a sequence; its first ones may be unreadable


def bench(
    map_: Map,
    reader: FrameReader,
    frames_path: Path,
    config: Config,
    panoramas: Path | None = None,
    model: str | None = None,
    drive: Path | None = None,
    crs: str = "",
) -> dict[str, Any]:
    """Each builds a map from scratch and localizes every frame. A `drive` is also tracked."""
    meta, config = map_.meta, config.model_copy(update={"runtime": "onnx"})
    folder, table = panoramas or Path(meta.source), Path(meta.positions) if meta.positions else None
    if not folder.is_dir():
        raise PanolocError(f"{folder}: the map's panoramas are not there; name their folder with --panoramas")
    if len(meta.names) > MAX_PANORAMAS:
        raise PanolocError(
            f"the baseline takes at most {MAX_PANORAMAS} panoramas, and the map has {len(meta.names)}"
        )
    if not drive and any(frame.moment for frame in islice(reader.open([frames_path]), _LOOKED_AT)):
        drive = frames_path
    frames = open_frames(reader, frames_path, map_.georeference(crs))
    driven = drive and open_frames(reader, drive, map_.georeference(crs))
    as_built = Georeference.given(meta.crs, meta.datum)
    by_name = {panorama.name: panorama for panorama in read_panoramas(folder, table, Skipped(), as_built)}
    if missing := [name for name in meta.names if name not in by_name]:
        raise PanolocError(f"{folder}: {missing[0]} is in the map, but not in this folder")
    found = [by_name[name] for name in meta.names]
    build = BuildConfig(
        model=model or meta.model,
        pooling=meta.retrieving.pooling,
        views=meta.retrieving.views,
        keypoints=meta.keypoints,
        segmenter=meta.scenery.source if meta.scenery else "none",
        device="cpu",
        precision=meta.precision,
        seed=meta.seed,
        threads=config.thread_count,
        trust_headings=meta.trust_headings,
        datum=meta.datum,
        crs=meta.crs,
    )
    Networks(build, sample_bands(folder, found))  # exports once, untimed
    building = Stopwatch()
    with tempfile.TemporaryDirectory() as scratch, building("panoloc"):
        build_map(folder, scratch, table, build)
    peers, localizer = _peers(map_, found, build, building), Localizer(map_, config)

    ours: dict[str, Method] = {
        "panoloc_retrieval": partial(_reranked, Retriever(map_, config, keypoints=False)),
        "panoloc": partial(_localized, localizer, False),
    }
    count, figures = race(ours | peers, *frames)
    for name, ms in building.ms.items():
        figures[name]["ms_per_panorama"] = ms / len(found)
    result = {"panoramas": len(found), "frames": count, "threads": config.thread_count, **figures}
    if driven:
        tracking: dict[str, Method] = {"panoloc": partial(_localized, localizer, True)}
        count, figures = race(tracking | peers, *driven)
        result["tracking"] = {"frames": count, **figures}
    return result


def _localized(localizer: Localizer, tracking: bool, rgb: Array, frame: Frame) -> Guess:
    fix = localizer.localize(rgb, frame.camera, moment=frame.moment if tracking else None)
    return to_ecef(fix.latitude, fix.longitude), fix.heading_deg


def _reranked(retriever: Retriever, rgb: Array, frame: Frame) -> Guess:
    """All but the local features."""
    assert frame.camera
    database, scenery, found = (
        retriever.map.database,
        retriever.map.meta.scenery,
        retriever.retrieve(rgb, frame.camera),
    )
    with limit_threads(1):
        scored = rerank(database, found, scenery.weights if scenery else {})
    best = blended(database, scored, int(scored.scores.argmax()))
    return best.ecef_m, best.heading_deg


def _peers(
    map_: Map, panoramas: list[Panorama], build: BuildConfig, building: Stopwatch
) -> dict[str, Method]:
    database, baseline = map_.database, Baseline(baseline_folder(build.model), build.thread_count)
    with building("baseline"):
        baseline.build(panoramas)

    def at(panorama: int, view: int) -> Guess:
        return database.ecef_m[panorama], float(database.poses["heading_deg"][panorama]) + view * 360 / VIEWS

    peers: dict[str, Method] = {"baseline": lambda rgb, _: at(*baseline.search(rgb, 1)[0])}
    try:
        with build_extra("bench"):
            from panoloc_core.bench.hierarchical import TOP, Hierarchical
        solver = Hierarchical(aliked_file(), database)
    except PanolocError as error:
        log.warning("Leaving out the baseline with PnP: %s", error)
        return peers
    building.ms["baseline_pnp"] = building.ms["baseline"]
    with building("baseline_pnp"):
        solver.build(panoramas)

    def solved(rgb: Array, frame: Frame) -> Guess:
        assert frame.camera
        top = baseline.search(rgb, TOP)
        return solver.solve(rgb, frame.camera, top) or at(*top[0])

    return peers | {"baseline_pnp": solved}
