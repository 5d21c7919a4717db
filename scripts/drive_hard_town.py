"""Drives through the hard synthetic town: how many published poses mislead, and how much is tracked.

    python scripts/drive_hard_town.py WORK [--town 1] [--drives 8] [--seconds 260]

The drives take turns at 1, 2, 3 and 4 Hz, and each is tracked twice: with odometry and without. WORK
keeps the town's panoramas and its map, which a second run uses again.
"""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from itertools import pairwise
from math import dist
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import typer

from panoloc_core import Config, Localizer, Moment, build_map
from panoloc_core.evaluate.metrics import misleads, published
from panoloc_core.inputs.frame import Frame, Frames, Truth
from panoloc_core.maps import schema
from panoloc_core.town.dataset import DATUM, write_panoramas
from panoloc_core.town.hard import HardTown

RATES_HZ = (1, 2, 3, 4)
KINDS = ("fix", "tracked", "smoothed")
SENSORS = ("odometry", "none")


def share_retrievals(retriever):
    """A frame that comes twice in a row goes through the networks once."""
    retrieve, last = retriever.retrieve, [None, None]

    def once(rgb, *arguments):
        if not np.array_equal(rgb, last[0]):
            last[:] = rgb, retrieve(rgb, *arguments)
        return last[1]

    retriever.retrieve = once


def drive(work, town_seed, seconds, number):
    """The counts with odometry, and without."""
    town, localizer = HardTown.generate(town_seed), Localizer.open(work / "map", Config(threads=1))
    samples, render = town.drive(number, seconds, RATES_HZ[number % len(RATES_HZ)]), lru_cache(1)(town.render)
    share_retrievals(localizer.retriever)
    frames = (
        Frame(f"{sample.time_s:.2f}", partial(render, sample), town.camera, moment=moment)
        for sample in samples
        for moment in (Moment(sample.time_s, sample.odometry), Moment(sample.time_s, sequence="blind"))
    )
    results = list(localizer.smooth_all(Frames(frames, 2 * len(samples))))
    return [count(town, samples, results[first::2]) for first in range(2)]


def count(town, samples, results):
    points_m = [(sample.station.east_m, sample.station.north_m) for sample in samples]
    steps_m = [0, *(dist(*pair) for pair in pairwise(points_m))]
    counts = Counter(frames=len(samples))
    for sample, point_m, step_m, result in zip(samples, points_m, steps_m, results, strict=True):
        truth, on_map = Truth(*DATUM.to_geodetic(*point_m)), town.on_map(sample.station) == "on"
        counts["on map, m"] += step_m * on_map
        for kind in KINDS:
            if pose := published(kind, result):
                counts[kind] += 1
                counts[kind, "m"] += step_m * on_map
                counts[kind, "misleads"] += misleads(pose, truth)
                counts[kind, "misleads on the map"] += misleads(pose, truth) and on_map
    return counts


def main(work: Path, town: int = 1, drives: int = 8, seconds: float = 260.0):
    if not (work / "map" / schema.MANIFEST).exists():
        hard = HardTown.generate(town)
        write_panoramas(work, hard.survey, hard.panorama_stations)
        build_map(work / "panoramas", work / "map")
    totals = {name: Counter() for name in (*SENSORS, "both")}
    with ProcessPoolExecutor(Config().thread_count, get_context("spawn")) as processes:
        for found in processes.map(partial(drive, work, town, seconds), range(drives)[::-1]):
            for name, counts in zip(SENSORS, found, strict=True):
                totals[name].update(counts)
                totals["both"].update(counts)
    print(
        "| Odometry | Frames | Poses | Published | Misleading | Of those, on the map | Distance on the map |"
    )
    for name, counts in totals.items():
        for kind in KINDS:
            print(
                f"| {name} | {counts['frames']} | {kind} | {counts[kind]} | {counts[kind, 'misleads']} "
                f"| {counts[kind, 'misleads on the map']} | {counts[kind, 'm'] / counts['on map, m']:.3f} |"
            )


if __name__ == "__main__":
    typer.run(main)
