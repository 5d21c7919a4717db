"""A bag's drive at several frame rates, with its odometry and without: does any published pose mislead?

    python scripts/compare_rates.py MAP BAG [--rate 0.5 --rate 2]

The frames are given even stamps at each rate. The row "8 m/s" stamps them by the distance between them.
"""

from dataclasses import replace
from itertools import product, starmap
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from panoloc_core import Localizer
from panoloc_core.evaluate.metrics import compare, summarize
from panoloc_core.evaluate.places import summarize_places
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.inputs.frame import Frames
from panoloc_core.inputs.frames import CameraOptions, FrameReader

SPEED_MPS = 8


def main(map_path: Path, bag: Path, rate: Annotated[list[float] | None, typer.Option()] = None):
    localizer, (frames, truth_of) = Localizer.open(map_path), FrameReader(CameraOptions()).with_truth(bag)
    frames = list(frames)
    truths = list(starmap(truth_of, enumerate(frames)))
    points_m = np.array([to_ecef(truth.latitude, truth.longitude) for truth in truths])
    clocks = {
        f"{hertz:g} Hz": np.arange(len(frames)) / hertz for hertz in rate or (0.2, 0.5, 1, 2, 5, 10, 30)
    }
    clocks[f"{SPEED_MPS} m/s"] = np.append(0, distance_m(points_m[1:], points_m[:-1]).cumsum()) / SPEED_MPS

    print("| Rate | Odometry | Fixes | Tracked | Smoothed | Misleading, of each | True place first |")
    for (name, times_s), has_odometry in product(clocks.items(), (True, False)):
        changes = {"sequence": (name, has_odometry)} | ({} if has_odometry else {"odometry": None})
        timed = [
            replace(frame, moment=replace(frame.moment, time_s=time_s, **changes))
            for frame, time_s in zip(frames, times_s.tolist(), strict=True)
        ]
        results = localizer.smooth_all(Frames(timed, len(timed)))
        outcomes = [compare(localizer.map, *pair) for pair in zip(results, truths, strict=True)]
        metrics = summarize(outcomes, [], smoothed=True)
        poses = [metrics[f"{kind}_poses"] for kind in ("fix", "tracked", "smoothed")]
        shares = " | ".join(f"{kind['share']:.2f}" for kind in poses)
        misleading = ", ".join(str(kind["misleading"]) for kind in poses)
        first = summarize_places(localizer.map.cells, outcomes, [])["first"]
        print(f"| {name} | {'yes' if has_odometry else 'no'} | {shares} | {misleading} | {first:.2f} |")


if __name__ == "__main__":
    typer.run(main)
