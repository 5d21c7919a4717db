"""A timed table frame by frame, as a sequence, without the SimCLR scores, and begun part of the way through.

    python scripts/compare_drive.py MAP TABLE.csv [--hfov 62]

A drive that begins at a look-alike has no history to tell it so, which makes the last row the hardest.
"""

from dataclasses import replace
from pathlib import Path

import typer

from panoloc_core import Config, Localizer
from panoloc_core.evaluate.metrics import compare, summarize
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.maps.schema import MODALITIES
from panoloc_core.outputs.result import Result
from panoloc_core.progress import track

START_EVERY, STRETCH = 10, 45  # frames


def without_scenes(map_):
    """The other weights are not fitted again."""
    calibration = map_.meta.calibration
    weights = calibration.drive.weights | dict.fromkeys(MODALITIES, 0)
    drive = calibration.drive.model_copy(update={"weights": weights})
    meta = map_.meta.model_copy(update={"calibration": calibration.model_copy(update={"drive": drive})})
    return Localizer(replace(map_, meta=meta), Config(semantic_weight=0, depth_weight=0), retrieves=False)


def main(map_path: Path, table: Path, hfov: float | None = None):
    localizer, (frames, truth_of) = (
        Localizer.open(map_path),
        FrameReader(CameraOptions(hfov)).with_truth(table),
    )
    frames = list(frames)
    found = [
        localizer.retriever.retrieve(frame.load(), frame.camera) for frame in track(frames, "Retrieving")
    ]
    whole = [range(len(frames))]
    stretches = [whole[0][first : first + STRETCH] for first in whole[0][START_EVERY::START_EVERY]]

    print("| | Within 25 m | Fixes | Wrong fixes | Largest error of a fix | Fixes, tracked off the map |")
    for title, verifier, runs in (
        ("Frame by frame", Localizer(localizer.map, Config(track=False), retrieves=False), whole),
        ("As a sequence", localizer, whole),
        ("Without the SimCLR scores", without_scenes(localizer.map), whole),
        (f"{len(stretches)} stretches of {STRETCH} frames", localizer, stretches),
    ):
        outcomes, off_map = [], []
        for run in runs:
            for number in run:
                fix = verifier.verify(found[number], moment=replace(frames[number].moment, sequence=run))
                result = Result(frames[number], fix, "", {})
                if number in truth_of.off_map:
                    off_map.append(result)
                elif truth := truth_of(number, frames[number]):
                    outcomes.append(compare(localizer.map, result, truth))
        metrics = summarize(outcomes, off_map)
        worst_m = max((outcome.error_m for outcome in outcomes if outcome.answered), default=0)
        print(
            f"| {title} | {metrics['within_m']['25']:.3f} | {metrics['share_answered']:.0%} "
            f"| {metrics['wrong_fixes']} | {worst_m:.0f} m "
            f"| {metrics['fix_poses']['off_map']}, {metrics['tracked_poses']['off_map']} of {len(off_map)} |",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
