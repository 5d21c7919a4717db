"""Retrieval alone, by model and by sliding windows or gnomonic views: recall, and time to extract.

    python scripts/compare_descriptors.py PANORAMAS QUERIES.csv --model sfrs --model gem --views 0 --views 8

Features are kept in --cache, so models that share a network share that work.
"""

import time
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from panoloc_core.config import BuildConfig
from panoloc_core.features.bands import identity, read_band, sample_bands
from panoloc_core.features.extractor import frame_features, panorama_features
from panoloc_core.features.gnomonic import gnomonic
from panoloc_core.features.warp import warp_frame
from panoloc_core.geometry import grid
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.panoramas import Skipped, read_panoramas
from panoloc_core.nets.catalog import find_descriptor
from panoloc_core.progress import track_parallel
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.train.fit import complete_head
from panoloc_core.train.running import Running
from panoloc_core.train.stash import Stash, halved

TIMED_PANORAMAS = 5
COVERED_M = 10  # queries farther than this from every panorama are left out


class Cached:
    def __init__(self, running, folder):
        self.trunk, self._key, self._folder = running.trunk, running.key, folder

    def _get(self, compute, *key):
        if not (stash := Stash(self._folder, self._key, *key)).names():
            stash.write(features=halved(compute()))
        return stash.read("features")

    def frame(self, frame, views):
        strip = warp_frame(frame.load(), frame.camera)
        return self._get(lambda: frame_features(self.trunk, strip, views), frame.name, bool(views))

    def panorama(self, panorama, views):
        def part(column):
            band = read_band(panorama)
            return self.trunk.cylinder(band) if column is None else self.trunk.view(gnomonic(band, column))

        columns = grid.WIDE.window_centres(views).tolist() if views else [None]
        parts = [self._get(partial(part, column), identity(panorama), column) for column in columns]
        return np.stack(parts) if views else parts[0]


def main(
    panoramas: Path,
    queries: Path,
    model: Annotated[list[str], typer.Option()],
    views: Annotated[list[int], typer.Option()],
    part: Annotated[Path | None, typer.Option(help="Search only the panoramas in this folder.")] = None,
    cache: Path = Path(".cache/descriptors"),
    threads: int = 0,
):
    config, found = BuildConfig(threads=threads), read_panoramas(panoramas, None, Skipped())
    samples, threads = sample_bands(panoramas, found), config.thread_count
    found = [panorama for panorama in found if not part or (part / panorama.name).exists()]
    frames, truth_of = FrameReader(CameraOptions()).with_truth(queries)
    frames = list(frames)
    truths = np.array([to_ecef(t.latitude, t.longitude) for t in starmap(truth_of, enumerate(frames))])
    errors_m = distance_m(to_ecef(*np.transpose([p.position for p in found]))[None], truths[:, None])
    covered = errors_m.min(axis=1) <= COVERED_M
    frames, errors_m = [frames[i] for i in np.flatnonzero(covered)], errors_m[covered]
    print(f"{len(found)} panoramas, {len(frames)} queries")
    print("| Model | Views | R@1, 10 m | R@1, 25 m | R@5, 25 m | ms a panorama |")
    for name in model:
        descriptor = find_descriptor(name)
        features = Cached(Running(descriptor.network, config, samples), cache)
        for count in views:
            sources = [partial(features.panorama, panorama, count) for panorama in found]
            with limit_threads(1):
                track_parallel(lambda read: len(read()), sources, f"{name}, {count} views", threads)
                asked = track_parallel(partial(features.frame, views=count), frames, "Queries", threads)
            with limit_threads(threads):
                head = complete_head(descriptor, sources, config.seed)
                asked = np.array([head.describe_view(one) for one in asked])
                scores = [(asked @ head.describe_panorama(read()).T).max(axis=1) for read in sources]
            ranked_m = np.take_along_axis(errors_m, np.argsort(-np.transpose(scores), axis=1), axis=1)
            recalls = [(ranked_m[:, :n].min(axis=1) <= m).mean() for n, m in ((1, 10), (1, 25), (5, 25))]
            times_s = []
            with limit_threads(1):
                for panorama in found[:TIMED_PANORAMAS]:
                    start_s = time.thread_time()
                    head.describe_panorama(panorama_features(features.trunk, read_band(panorama), count))
                    times_s.append(time.thread_time() - start_s)
            figures = " | ".join(f"{recall:.3f}" for recall in recalls)
            print(
                f"| {name} | {count or 'sliding'} | {figures} | {1000 * np.median(times_s):.0f} |", flush=True
            )


if __name__ == "__main__":
    typer.run(main)
