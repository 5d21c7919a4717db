"""Drives through the hard synthetic town: how many published poses mislead, and how much is tracked.

    python scripts/drive_hard_town.py WORK [--town 1] [--drives 8] [--seconds 260]

The drives take turns at 1, 2, 3 and 6 Hz, and each is tracked twice: with odometry and without. WORK
keeps the town's panoramas and its map, which a second run uses again.
"""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from math import dist
from multiprocessing import get_context
from pathlib import Path

import typer

from panoloc_core import Config, Localizer, Moment, build_map
from panoloc_core.evaluate.metrics import misleads, published
from panoloc_core.inputs.frame import Frame, Frames, Truth
from panoloc_core.maps import schema
from panoloc_core.town.dataset import DATUM, write_panoramas
from panoloc_core.town.hard import HardTown

RATES_HZ = (1, 2, 3, 6)
KINDS = ("fix", "tracked", "smoothed")


def drive(work, town_seed, seconds, number):
    """Whether it had odometry, and its counts."""
    town, has_odometry = HardTown.generate(town_seed), (number + number // len(RATES_HZ)) % 2 == 0
    samples = town.drive(number, seconds, RATES_HZ[number % len(RATES_HZ)])
    frames = (
        Frame(
            f"{sample.time_s:.2f}",
            partial(town.render, sample),
            town.camera,
            moment=Moment(sample.time_s, sample.odometry if has_odometry else None),
        )
        for sample in samples
    )
    results = Localizer.open(work / "map", Config(threads=1)).smooth_all(Frames(frames, len(samples)))
    points_m = [(sample.station.east_m, sample.station.north_m) for sample in samples]
    steps_m = [0, *(dist(*pair) for pair in pairwise(points_m))]
    counts = Counter(frames=len(samples))
    for sample, point_m, step_m, result in zip(samples, points_m, steps_m, results, strict=True):
        truth, where = Truth(*DATUM.to_geodetic(*point_m)), town.on_map(sample.station)
        counts["on map, m"] += step_m * (where == "on")
        for kind in KINDS:
            if pose := published(kind, result):
                counts[kind] += 1
                counts[kind, "m"] += step_m * (where == "on")
                counts[kind, "misleads"] += misleads(pose, truth)
                counts[kind, "misleads on the map"] += misleads(pose, truth) and where == "on"
    return has_odometry, counts


def main(work: Path, town: int = 1, drives: int = 8, seconds: float = 260.0):
    if not (work / "map" / schema.MANIFEST).exists():
        hard = HardTown.generate(town)
        write_panoramas(work, hard.survey, hard.panorama_stations)
        build_map(work / "panoramas", work / "map")
    totals = {"odometry": Counter(), "none": Counter(), "all": Counter()}
    with ProcessPoolExecutor(Config().thread_count, get_context("spawn")) as processes:
        for has_odometry, counts in processes.map(partial(drive, work, town, seconds), range(drives)):
            for name in ("odometry" if has_odometry else "none", "all"):
                totals[name].update(counts)
    print(
        "| Odometry | Frames | Poses | Published | Misleading | Of those, on the map | Distance on the map |"
    )
    for name, counts in totals.items():
        for kind in KINDS if counts else ():
            print(
                f"| {name} | {counts['frames']} | {kind} | {counts[kind]} | {counts[kind, 'misleads']} "
                f"| {counts[kind, 'misleads on the map']} | {counts[kind, 'm'] / counts['on map, m']:.3f} |"
            )


if __name__ == "__main__":
    typer.run(main)
