"""Orhan's tables 5.1 and 5.5: Recall@1 of RGB scores alone, and updated with masks and depth.

    python scripts/compare_fusion.py MAP QUERIES.csv

Each row's weights are chosen on views that are cut from the map's panoramas and left out. The interval is
95% of the gains over RGB alone when the queries' places are resampled.
"""

from dataclasses import replace
from itertools import starmap
from pathlib import Path

import numpy as np
import typer

from panoloc_core import Config
from panoloc_core.estimation import fusion
from panoloc_core.estimation.reranking import token_agreement
from panoloc_core.estimation.retrieval import SAME_SPOT_M, Retriever
from panoloc_core.features.bands import read_band
from panoloc_core.features.masks import resized_labels
from panoloc_core.features.scene import windows
from panoloc_core.features.warp import warp_frame
from panoloc_core.geometry import grid
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.panoramas import Skipped, read_panoramas
from panoloc_core.mapping.scenery import choose_weights
from panoloc_core.maps.map import Map
from panoloc_core.progress import track
from panoloc_core.train.augment import frame_like

ROWS = {
    "RGB only": (),
    "pixel-wise": ("pixelwise",),
    "semantic": ("semantic",),
    "depth": ("depth",),
    "both": ("semantic", "depth"),
}
TOP, VIEWS = 10, 448
SIZE = (grid.WINDOW_COLUMNS * grid.STORED_PX, grid.ROWS * grid.STORED_PX)


def pixelwise(database, retrieval, panorama, first_column):
    ours = resized_labels(windows(retrieval.scene.mask)[0], SIZE)
    columns = round(first_column * grid.STORED_PX) + np.arange(SIZE[0])
    return fusion.pixelwise_similarity(ours, database.labels(panorama)[0].take(columns, axis=1, mode="wrap"))


def by_descriptor(database, retrieval):
    """As in the thesis: the best window of each of the top candidates, and its neighbours."""
    found = retrieval.candidates
    panoramas = found.panoramas[:TOP].repeat(len(fusion.NEIGHBOURS))
    numbers = (found.windows[:TOP, None] + fusion.NEIGHBOURS).ravel() % grid.WINDOWS
    scores = {
        "rgb": database.wide.index.descriptors(panoramas * grid.WINDOWS + numbers) @ retrieval.descriptor
    }
    for name, ours in retrieval.embeddings.items():
        scores[name] = database.embeddings(name, panoramas, numbers) @ ours[0]
    return panoramas, numbers * grid.WINDOW_STRIDE, scores


def by_tokens(database, retrieval):
    """As in the product, before any pose is solved."""
    scored = token_agreement(database, retrieval)
    scenes = fusion.with_scenes(database, retrieval, scored).scenes
    firsts = (scored.azimuths_deg + retrieval.centre_deg + 180) / grid.TOKEN_DEG - grid.WINDOW_COLUMNS / 2
    return scored.panoramas, firsts, {"rgb": np.log(scored.agreements)} | scenes


def contests(database, retrievals, method):
    """For each frame, its candidates' scores and their distances from the truth."""
    for retrieval, true_m in retrievals:
        panoramas, firsts, scores = method(database, retrieval)
        alike = [pixelwise(database, retrieval, *one) for one in zip(panoramas, firsts, strict=True)]
        yield scores | {"pixelwise": np.array(alike)}, distance_m(database.ecef_m[panoramas], true_m)


def left_out_views(map_, retriever):
    table = map_.meta.positions and Path(map_.meta.positions)
    files = {one.name: one for one in read_panoramas(Path(map_.meta.source), table, Skipped())}
    for number in track(range(VIEWS), "Views", VIEWS):
        panorama, points_m = number * len(map_.database) // VIEWS, map_.database.ecef_m
        strip = frame_like(read_band(files[map_.meta.names[panorama]]), np.random.default_rng([0, number]))[1]
        yield (
            retriever.of_strip(strip, excluded=distance_m(points_m, points_m[panorama]) <= SAME_SPOT_M),
            points_m[panorama],
        )


def main(map_path: Path, queries: Path, threads: int = 0):
    map_ = Map.open(map_path)
    if map_.database.wide.windows != grid.WINDOWS or not (map_.meta.scenery and map_.meta.scenery.segmenter):
        raise SystemExit(f"{map_path}: this needs a map with sliding windows and a segmenter")
    retriever, (frames, truth_of) = (
        Retriever(map_, Config(threads=threads)),
        FrameReader(CameraOptions()).with_truth(queries),
    )
    truths_m = np.array([to_ecef(t.latitude, t.longitude) for t in starmap(truth_of, enumerate(frames))])
    found = (
        retriever.of_strip(
            replace(warp_frame(one.load(), one.camera), narrow=None)
        )  # the thesis has one grid
        for one in track(frames, "Queries", frames.total)
    )
    asked, views = list(zip(found, truths_m, strict=True)), list(left_out_views(map_, retriever))
    spots = np.unique(truths_m, axis=0, return_inverse=True)[1].ravel()
    draws = np.random.default_rng(0).multinomial(count := spots.max() + 1, [1 / count] * count, 2000)[
        :, spots
    ]

    print("| RGB score | Updated with | Weights | R@1, 10 m | Gain | R@1, 5 m | Gain |")
    for title, method in (("descriptor", by_descriptor), ("token agreement", by_tokens)):
        practice, test = (list(contests(map_.database, one, method)) for one in (views, asked))
        for row, names in ROWS.items():
            trials = (([scores[name] for name in ("rgb", *names)], apart_m) for scores, apart_m in practice)
            weights = dict(zip(names, choose_weights(trials, len(names)), strict=True))
            errors_m = [
                apart_m[
                    fusion.updated(scores["rgb"], {name: scores[name] for name in names}, weights).argmax()
                ]
                for scores, apart_m in test
            ]
            right = (np.array(errors_m)[:, None] <= (10, 5)).astype(float)
            if not names:
                plain = right
            low, high = np.percentile(
                draws @ (right - plain) / draws.sum(axis=1)[:, None], (2.5, 97.5), axis=0
            )
            cells = (
                f"{r:.3f} | {a:+.3f} to {b:+.3f}"
                for r, a, b in zip(right.mean(axis=0), low, high, strict=True)
            )
            print(f"| {title} | {row} | {', '.join(map(str, weights.values()))} | {' | '.join(cells)} |")


if __name__ == "__main__":
    typer.run(main)
