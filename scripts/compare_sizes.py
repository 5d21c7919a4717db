"""A real map among made-up distractors: time, memory and recall as it grows to a city.

    python scripts/compare_sizes.py MAP QUERIES.csv WORK [--size 1000 --size 10000 --size 100000]

A distractor has the tokens and landmarks of a real panorama of MAP, mirrored. Its descriptors mix those of
four real panoramas, two of them with the signs of their entries changed at random, so that each resembles
real places in part. They lie 10 m apart on streets east of MAP. Each size gets a place model of its own, and
is measured in a new process. WORK needs 360 kB a panorama.
"""

import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import starmap
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import typer

from panoloc_core.arrays import unit
from panoloc_core.evaluate.metrics import compare, summarize
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.localizer import Localizer
from panoloc_core.maps import schema
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.index import quantizer
from panoloc_core.maps.map import Map
from panoloc_core.maps.rows import write_rows
from panoloc_core.maps.writer import write_map
from panoloc_core.progress import track

STREET = 400  # panoramas


def distractor(database, number):
    random = np.random.default_rng(number)
    sources = random.integers(len(database), size=4)
    parts = database.stored(sources[0])
    for grid, layer in database.layers.items():
        width, turns = layer.index.codes.shape[2], random.integers(24, size=(4, 1))
        ids = sources[:, None] * layer.windows + (np.arange(layer.windows) + turns) % layer.windows
        windows = layer.index.descriptors(ids.ravel()).reshape(4, -1, width)
        windows[2:] *= random.choice(np.float32([-1, 1]), (2, 1, width))
        parts[schema.on_grid(schema.WINDOWS, grid)] = quantizer(width).sa_encode(unit(windows.sum(axis=0)))
        parts[schema.on_grid(schema.TOKENS, grid)] = layer.stored_tokens[sources[0], :, ::-1]
    parts[schema.LANDMARKS] = parts[schema.LANDMARKS].copy()
    parts[schema.LANDMARKS]["angles"][:, 0] *= -1
    return parts


def grow(real, size, out):
    from panoloc_core.mapping.cells import grown_cells, write_cells

    database, own = real.database, len(real.database)
    poses = np.resize(database.poses, size)
    edge_m = real.datum.to_enu(database.ecef_m)[:, 0].max() + 500
    spots = ((edge_m + n // STREET * 60, n % STREET * 10) for n in range(size - own))
    poses["latitude"][own:], poses["longitude"][own:] = np.transpose(
        [*starmap(real.datum.to_geodetic, spots)]
    )
    with write_map(out) as writer:
        rows = (
            database.stored(n) if n < own else distractor(database, n)
            for n in track(range(size), "Growing", size)
        )
        write_rows(writer.draft, poses, rows)
        of, grown = (
            np.pad(real.cells.of_panorama, (0, size - own), constant_values=-1),
            PanoramaDatabase(writer.draft),
        )
        write_cells(writer.draft, file := grown_cells(grown, real.cells, of, 0, writer.checkpoints), grown)
        names = real.meta.names + [f"distractors/{number:06}.jpg" for number in range(size - own)]
        meta = real.meta.model_copy(update={"names": names, "placing": file.placing})
        (writer.draft / schema.META).write_text(meta.model_dump_json(indent=1))
        for path in real.folder.iterdir():
            if not (writer.draft / path.name).exists():
                shutil.copyfile(path, writer.draft / path.name)
        writer.publish()


def measure(path, queries, exact):
    opening_s = []
    for _ in range(3):
        localizer, began = None, time.perf_counter()
        localizer = Localizer.open(path)
        opening_s.append(time.perf_counter() - began)
    for layer in localizer.map.database.layers.values() if exact else ():
        layer.index.short_list = None
    frames, truth_of = FrameReader(CameraOptions()).with_truth(queries)
    results = localizer.localize_all(frames)
    found = summarize(
        [compare(localizer.map, one, truth_of(n, one.frame)) for n, one in enumerate(results)], []
    )
    memory = psutil.Process().memory_info()
    database, size = (
        localizer.map.database,
        sum(file.stat().st_size for file in localizer.map.folder.iterdir()),
    )
    return (
        f"| {len(database)} | {'exact' if database.wide.index.short_list is None else 'short list'} "
        f"| {found['time_ms']['total']['p50']:.1f} | {found['time_ms']['search']['p50']:.1f} "
        f"| {np.median(opening_s):.2f} | {(memory.rss - memory.shared) / 1e6:.0f} "
        f"| {found['within_m']['10']:.3f} | {found['fixes']}, {found['wrong_fixes']} "
        f"| {size / 1e3 / len(database):.0f} |"
    )


def main(map_path: Path, queries: Path, work: Path, size: Annotated[list[int] | None, typer.Option()] = None):
    print("| Panoramas | Search | Frame, ms | Search, ms | Open, s | MB | 10 m | Fixes, wrong | kB each |")
    for count in size or (1000, 10_000, 100_000):
        if not ((out := work / str(count)) / schema.MANIFEST).exists():
            grow(Map.open(map_path), count, out)
        for exact in (False, True)[: 1 + (Map.open(out).database.wide.index.short_list is not None)]:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                print(process.submit(measure, out, queries, exact).result(), flush=True)


if __name__ == "__main__":
    typer.run(main)
