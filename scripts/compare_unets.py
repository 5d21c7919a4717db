"""Orhan's table 3.3: UNet-stdconv against UNet-equiconv on real panoramas, by latitude.

    panoloc segment PANORAMAS --panoramas --out MASKS
    python scripts/compare_unets.py PANORAMAS MASKS WORK

The eastern quarter of the panoramas tests what the others train. For each seed, both UNets go on from one
start with standard convolutions, and then see the same batches. Run it again to resume. It needs a GPU.
"""

import shutil
import time
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from panoloc_core.config import BuildConfig, SegmenterConfig
from panoloc_core.geometry.geodesy import distance_m, offsets_enu_m, to_ecef
from panoloc_core.inputs.panoramas import Skipped, read_panoramas
from panoloc_core.labels import Category
from panoloc_core.train.labelling import LATITUDES_DEG, segment
from panoloc_core.train.segmenter import DataSet, train_segmenter

KINDS = ("stdconv", "equiconv")
TEST_SHARE = 0.25
GAP_M = 40.0  # nearer panoramas show the same houses
BANDS = {f"{low}-{high}°": band for band, (low, high) in enumerate(pairwise(LATITUDES_DEG))}


def split_by_area(panoramas, work):
    """Copy them to train/ and test/, without those between the two."""
    found = read_panoramas(panoramas, None, Skipped())
    ecef_m = np.array([to_ecef(*one.position) for one in found])
    east_m = offsets_enu_m(ecef_m[0], ecef_m)[:, 0]
    tests = east_m > np.quantile(east_m, 1 - TEST_SHARE)
    trains = np.array([distance_m(one, ecef_m[tests]).min() > GAP_M for one in ecef_m])
    for part, chosen in (("train", trains), ("test", tests)):
        for number in np.flatnonzero(chosen):
            (copy := work / part / found[number].name).parent.mkdir(parents=True, exist_ok=True)
            if not copy.exists():
                shutil.copy2(found[number].path, copy)
    print(f"{trains.sum()} panoramas train, and {tests.sum()} test")


def train(masks, work, name, config):
    if not (file := work / f"{name}-{config.seed}.safetensors").exists():
        began_s = time.monotonic()
        train_segmenter([DataSet(work / "train", masks, "panoloc", panoramic=True)], file, config)
        print(f"{file.name} took {time.monotonic() - began_s:.0f} s")
    return file


def measure(masks, work, file):
    """Mean IoU overall and in each band, then each category's IoU, then the share of right pixels by band."""
    config = BuildConfig(segmenter=str(file))
    found = segment(work / "test", work / f"{file.stem}-masks", True, (masks, "panoloc"), config)
    by_band = [np.nanmean(found.ious(band)) for band in (None, *BANDS.values())]
    return [*by_band, *found.ious(), *map(found.share_right, BANDS.values())]


def main(
    panoramas: Path,
    masks: Path,
    work: Path,
    seed: Annotated[list[int] | None, typer.Option(help="Repeat it for several. By default 0 to 2.")] = None,
    width: int = 32,
    height: int = 224,
    batch: int = 4,
    start_steps: int = 1000,
    steps: int = 3000,
):
    split_by_area(panoramas, work)
    seeds, figures = seed or [0, 1, 2], {kind: [] for kind in KINDS}
    for one in seeds:
        shared = {"width": width, "height": height, "batch": batch, "seed": one}
        start = train(masks, work, "start", SegmenterConfig(kind="stdconv", steps=start_steps, **shared))
        for kind in KINDS:
            file = train(masks, work, kind, SegmenterConfig(kind=kind, steps=steps, init=start, **shared))
            figures[kind].append(measure(masks, work, file))

    titles = ["Mean IoU", *BANDS, *(one.name.lower() for one in Category), *(f"Right, {b}" for b in BANDS)]
    print(f"| | {' | '.join(titles)} |\n|{'---|' * (len(titles) + 1)}")
    rows = {f"{kind}, seed {one}": figures[kind][n] for kind in KINDS for n, one in enumerate(seeds)}
    rows |= {f"{kind}, mean": np.mean(figures[kind], axis=0) for kind in KINDS}
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(f'{figure:.3f}' for figure in row)} |")


if __name__ == "__main__":
    typer.run(main)
