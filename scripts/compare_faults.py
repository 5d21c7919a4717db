"""Gives a drive each fault that a vehicle's set-up may have: do poses mislead, and is the cause named?

    python scripts/compare_faults.py MAP BAG_OR_TABLE [--hfov DEG] [--every 1] [--only NAME]

Each fault is localized without the checks of the set-up, and then with them. Poses are counted once the
vehicle has driven 30 m with the fault. Frames without times get only the faults of a lens.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import numpy as np
import typer

from panoloc_core import Config, Localizer
from panoloc_core.estimation.measurements import CIRCLE_95_SIGMAS
from panoloc_core.evaluate.metrics import error_m, misleads
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.geometry.mounting import Placement
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.maps.map import Map
from panoloc_core.tracking.health.monitor import CameraMonitor, Verdict

GRACE_M = 30.0
BREAKS_AT = 3  # the instant at which a camera freezes, or the odometry sticks


def held_from(frames):
    """For each frame, its camera's frame of the instant BREAKS_AT if that is past, and else itself."""
    seen = {}
    for frame in frames:
        seen.setdefault(frame.topic, []).append(frame)
        yield seen[frame.topic][: BREAKS_AT + 1][-1]


def frozen(frames):
    return [replace(frame, load=held.load) for frame, held in zip(frames, held_from(frames), strict=True)]


def stuck(frames):
    pairs = zip(frames, held_from(frames), strict=True)
    return [
        replace(frame, moment=replace(frame.moment, odometry=held.moment.odometry)) for frame, held in pairs
    ]


def scaled_odometry(factor, frames):
    def scaled(moment):
        return replace(
            moment, odometry=moment.odometry and tuple(np.multiply(moment.odometry, (factor, factor, 1)))
        )

    return [replace(frame, moment=scaled(frame.moment)) for frame in frames]


def turned(yaw_deg, frames):
    def wrong(camera):
        placement = camera.placement or Placement()
        return replace(camera, placement=replace(placement, yaw_deg=placement.yaw_deg + yaw_deg))

    return [replace(frame, camera=wrong(frame.camera)) for frame in frames]


def other_field(length_of, frames):
    """The angle across another length of the image, taken for the horizontal one."""

    def wrong(frame):
        height, width = frame.load().shape[:2]
        factor = width / length_of(width, height)
        return replace(frame.camera, fx=factor * frame.camera.fx, fy=factor * frame.camera.fy)

    return [replace(frame, camera=wrong(frame)) for frame in frames]


def mirrored(frames):
    return [
        replace(frame, load=lambda load=frame.load: np.ascontiguousarray(load()[:, ::-1])) for frame in frames
    ]


OF_LENS = {
    "none": list,
    "vertical field of view": partial(other_field, lambda _, height: height),
    "diagonal field of view": partial(other_field, math.hypot),
    "mirrored": mirrored,
}
OF_DRIVE = {
    "frozen": frozen,
    "odometry stuck": stuck,
    "odometry reversed": partial(scaled_odometry, -1),
    "odometry halved": partial(scaled_odometry, 0.5),
    "odometry 1.5 times": partial(scaled_odometry, 1.5),
    "mounting 90° off": partial(turned, 90),
    "mounting 180° off": partial(turned, 180),
}


def unchecked():
    """While this holds, a localizer believes whatever it is told."""
    return patch.multiple(
        CameraMonitor,
        corrected=lambda _, retrieval, *__: retrieval,
        check=lambda *_: Verdict(),
        faults=lambda _: [],
    )


def figures(results, truths):
    """The table's cells, for the frames that count."""
    pairs = list(zip(results, truths, strict=True))
    fixes = [(result, truth) for result, truth in pairs if result.status == "fix"]
    poses = fixes + [(result.tracked, truth) for result, truth in pairs if result.tracked]
    errors_m, sigmas_m = np.reshape([(error_m(*pair), pair[0].sigma_m) for pair in fixes], (-1, 2)).T
    return (
        f"{len(fixes)}",
        f"{np.median(errors_m):.1f}" if fixes else "-",
        f"{np.mean(errors_m <= CIRCLE_95_SIGMAS * sigmas_m):.2f}" if fixes else "-",
        f"{sum(starmap(misleads, poses))} of {len(poses)}",
    )


def main(
    map_path: Path,
    source: Path,
    hfov: float | None = None,
    every: int = 1,
    only: Annotated[list[str] | None, typer.Option()] = None,
):
    map_, config = Map.open(map_path), Config(threads=1)
    retriever, retrievals = Localizer(map_, config).retriever, {}
    frames, truth_of = FrameReader(CameraOptions(hfov)).with_truth(source)
    frames = list(frames)
    frames, truths = frames[::every], list(starmap(truth_of, enumerate(frames)))[::every]
    points_m = np.array([to_ecef(truth.latitude, truth.longitude) for truth in truths])
    driven_m = np.append(0, distance_m(points_m[1:], points_m[:-1]).cumsum())

    def retrieve(frame):
        rgb = frame.load()
        if (key := (hash(rgb.tobytes()), frame.camera)) not in retrievals:
            retrievals[key] = replace(retriever.retrieve(rgb, frame.camera), scene=None)
        return retrievals[key]

    def localized(frames):
        localizer = Localizer(map_, config, retrieves=False)
        return [localizer.verify(retrieve(frame), moment=frame.moment) for frame in frames]

    print("| Fault | Frames | Fixes | Median error, m | In the 95% circle | Poses that mislead | Named |")
    for name, fault in (OF_LENS | (OF_DRIVE if frames[0].moment else {})).items():
        if only and name not in only:
            continue
        with unchecked():
            before = localized(fault(frames))
        after = localized(fault(frames))
        first = BREAKS_AT * len({frame.topic for frame in frames}) if fault in (frozen, stuck) else 0
        start = int(np.searchsorted(driven_m, driven_m[first] + GRACE_M))
        both = (figures(results[start:], truths[start:]) for results in (before, after))
        cells = " | ".join(map(", ".join, zip(*both, strict=True)))
        causes = {line.partition(":")[0] for result in after for line in result.problem.split(". ") if line}
        print(f"| {name} | {len(frames) - start} | {cells} | {', '.join(sorted(causes))} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
