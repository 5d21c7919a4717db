"""Checking a map before anyone drives, and drawing what was found."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from panoloc_core.arrays import Array
from panoloc_core.config import Config
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M
from panoloc_core.evaluate import report
from panoloc_core.evaluate.pictures import window
from panoloc_core.evaluate.plots import BLUE, GREY, ORANGE, RED, svg
from panoloc_core.files import check_own, replacing
from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.inputs.images import encode_jpeg
from panoloc_core.mapping.weak_spots import GAP_M, Twins, expected_accuracy, find_gaps, find_twins
from panoloc_core.maps import schema
from panoloc_core.maps.map import Map

_TWINS_SHOWN, _ROWS_SHOWN = 12, 200


@dataclass(frozen=True)
class Findings:
    map: Map
    gaps: list[tuple[int, int]]
    twins: list[Twins]
    accuracy: dict[str, float]  # empty if the map could not be tried on its own views


def check_map(path: Path, out: Path, config: Config) -> Findings:
    check_own(out, report.START)
    map_ = Map.open(path, thorough=True)
    database, file = map_.database, map_.folder / schema.TRIALS
    trials = np.load(file) if file.exists() else np.zeros(0, schema.TRIAL_FIELDS)
    found = Findings(
        map_,
        find_gaps(database),
        find_twins(database, config.thread_count),
        expected_accuracy(trials, config.min_confidence),
    )

    def apart_m(ends: tuple[int, int]) -> float:
        return float(distance_m(*database.ecef_m[list(ends)]))

    def picture(panorama: int, azimuth_deg: float) -> str:
        return report.data_url("jpeg", encode_jpeg(window(map_, panorama, azimuth_deg, 150), 80))

    page = report.render(
        "check.html",
        title=path.resolve().name,
        found=found,
        meta=map_.meta,
        spacing_m=float(np.median(database.poses["spacing_m"])),
        gap_m=GAP_M,
        twins_shown=_TWINS_SHOWN,
        rows_shown=_ROWS_SHOWN,
        apart_m=apart_m,
        picture=picture,
        plot=report.data_url("svg+xml", _plot(found, trials[~trials["off_map"]], config.min_confidence)),
    )
    with replacing(out) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return found


def _plot(found: Findings, trials: Array, min_confidence: float) -> bytes:
    figure, database = Figure(figsize=(11, 6), layout="constrained"), found.map.database
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    points_m, dense = found.map.datum.to_enu(database.ecef_m), len(database) > 2000
    for axes, title in ((left, "Coverage"), (right, "Views whose panorama was left out")):
        axes.scatter(*points_m.T, s=1 if dense else 9, lw=0, color=GREY, label="panorama", rasterized=dense)
        axes.set(title=title, xlabel="east (m)", aspect="equal")
    left.set_ylabel("north (m)")
    for label, colour, pairs in (
        ("look-alikes", BLUE, [one.panoramas for one in found.twins]),
        ("gap", ORANGE, found.gaps),
    ):
        lines, width = list(points_m[np.array(pairs, int).reshape(-1, 2)]), 2.5 if label == "gap" else 0.6
        left.add_collection(
            LineCollection(lines, colors=colour, linewidths=width, label=label, rasterized=dense)
        )
    suspects = points_m[[name in found.map.meta.suspects for name in found.map.meta.names]]
    left.scatter(*suspects.T, s=30, lw=1, marker="x", color=RED, label="suspect pose", rasterized=dense)
    answered, wrong = trials["confidence"] >= min_confidence, trials["error_m"] > RIGHT_WITHIN_M
    for label, colour, marker, chosen in (
        ("fix", BLUE, ".", answered & ~wrong),
        ("no fix", ORANGE, "x", ~answered),
        ("wrong fix", RED, "D", answered & wrong),
    ):
        right.scatter(
            *points_m[trials["panorama"][chosen]].T, s=22, lw=0.9, color=colour, marker=marker, label=label
        )
    for axes in (left, right):
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=4, frameon=False, fontsize=8.5)
    return svg(figure)
