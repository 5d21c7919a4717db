"""The product and the baseline on the same panoramas and frames, with the same threads, in one run."""

import tempfile
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np

from panoloc_core.config import BuildConfig, Config
from panoloc_core.errors import PanolocError, about, build_extra
from panoloc_core.evaluate.metrics import shares_within
from panoloc_core.features.bands import sample_bands
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.frame import Truth
from panoloc_core.inputs.frames import TABLE_SUFFIXES, FrameReader
from panoloc_core.inputs.panoramas import Skipped, read_panoramas
from panoloc_core.inputs.tables import read_table
from panoloc_core.localize.localizer import Localizer
from panoloc_core.maps.map import Map
from panoloc_core.progress import batched, track
from panoloc_core.stopwatch import Stopwatch

MAX_PANORAMAS = 5000  # the baseline keeps 2 MB of each in memory
_TURN_FRAMES = 10  # the two take turns, so that a busy machine slows both alike

Guess = tuple[float, float, float]  # latitude, longitude, heading


def bench(
    map_: Map,
    reader: FrameReader,
    frames_path: Path,
    config: Config,
    panoramas: Path | None = None,
    model: str | None = None,
) -> dict[str, Any]:
    """Both build a map from scratch and localize every frame. Accuracy is given where there is truth."""
    with build_extra():
        from panoloc_core.bench.baseline import Baseline
        from panoloc_core.mapping.build import build_map
        from panoloc_core.mapping.networks import Networks
        from panoloc_core.nets.catalog import backbone_folder

    meta, threads = map_.meta, config.thread_count
    folder = panoramas or Path(meta.source)
    if not folder.is_dir():
        raise PanolocError(f"{folder}: the map's panoramas are not there; name their folder with --panoramas")
    if len(meta.names) > MAX_PANORAMAS:
        raise PanolocError(
            f"the baseline takes at most {MAX_PANORAMAS} panoramas, and the map has {len(meta.names)}"
        )
    has_truth = frames_path.suffix.lower() in TABLE_SUFFIXES and read_table(frames_path)[0].position()
    frames, truths = reader.open([frames_path]), list[Truth]()
    if has_truth:
        frames, truth_of = reader.with_truth(frames_path)
        truths = list(filter(None, starmap(truth_of, enumerate(frames))))
    table = Path(meta.positions) if meta.positions else None
    build = BuildConfig(
        model=model or meta.model,
        pooling=meta.retrieving.pooling,
        views=meta.retrieving.views,
        keypoints=meta.keypoints,
        segmenter=meta.scenery.source if meta.scenery else "none",
        device="cpu",
        precision=meta.precision,
        seed=meta.seed,
        threads=threads,
        trust_headings=meta.trust_headings,
    )
    Networks(build, sample_bands(folder, read_panoramas(folder, table, Skipped())))  # exports once, untimed
    baseline, building = Baseline(backbone_folder(build.model), threads), Stopwatch()
    with tempfile.TemporaryDirectory() as scratch, building("panoloc"):
        build_map(folder, scratch, table, build)
    with building("baseline"):
        by_name = {panorama.name: panorama for panorama in read_panoramas(folder, table, Skipped())}
        if missing := [name for name in meta.names if name not in by_name]:
            raise PanolocError(f"{folder}: {missing[0]} is in the map, but not in this folder")
        baseline.build([by_name[name] for name in meta.names])

    localizer = Localizer(map_, config.model_copy(update={"runtime": "onnx"}))
    guesses: dict[str, list[Guess]] = {"panoloc": [], "baseline": []}
    watches: list[Stopwatch] = []
    for turn in batched(track(frames, "Localizing", frames.total), _TURN_FRAMES):
        loaded = []
        for frame in turn:
            with about(frame.name):
                loaded.append((frame.load(), frame.camera, Stopwatch()))
        for rgb, camera, watch in loaded:
            with watch("panoloc"):
                fix = localizer.localize(rgb, camera)
            guesses["panoloc"].append((fix.latitude, fix.longitude, fix.heading_deg))
        for rgb, _, watch in loaded:
            with watch("baseline"):
                panorama, azimuth_deg = baseline.localize(rgb)
            pose = map_.places.poses[panorama]
            guesses["baseline"].append(
                (pose["latitude"], pose["longitude"], pose["heading_deg"] + azimuth_deg)
            )
            watches.append(watch)

    figures = {
        name: {
            "ms_per_frame": float(np.median([watch.ms[name] for watch in watches])),
            "ms_per_panorama": building.ms[name] / len(meta.names),
            **_accuracy(guesses[name], truths),
        }
        for name in guesses
    }
    return {"panoramas": len(meta.names), "frames": len(watches), "threads": threads, **figures}


def _accuracy(guesses: list[Guess], truths: list[Truth]) -> dict[str, float]:
    if not truths:
        return {}
    pairs = list(zip(guesses, truths, strict=True))
    errors_m = [
        float(distance_m(to_ecef(*guess[:2]), to_ecef(t.latitude, t.longitude))) for guess, t in pairs
    ]
    turns_deg = [
        abs(wrap_deg(float(guess[2]) - t.heading_deg)) for guess, t in pairs if t.heading_deg is not None
    ]
    shares = shares_within(errors_m)
    figures = {
        "within_10_m": shares["10"],
        "within_25_m": shares["25"],
        "median_error_m": float(np.median(errors_m)),
    }
    return figures | ({"median_heading_error_deg": float(np.median(turns_deg))} if turns_deg else {})
