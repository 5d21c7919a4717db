"""The report's plots, as SVG."""

import io
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M
from panoloc_core.evaluate.metrics import Outcome
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.maps.map import Map

BLUE, ORANGE, RED, GREY = "#0b6fb8", "#e69f00", "#c8102e", "#c3c8ce"
GREEN = "#00795c"


def plot_map(map_: Map, outcomes: list[Outcome]) -> bytes:
    figure = Figure(figsize=(7, 6.2), layout="constrained")
    axes = figure.subplots()
    panoramas = map_.datum.to_enu(map_.database.ecef_m)
    axes.scatter(
        panoramas[:, 0], panoramas[:, 1], s=9, color=GREY, label="panorama", rasterized=len(panoramas) > 2000
    )
    for label, colour, marker, chosen in (
        ("no fix, at the true position", ORANGE, "x", [one for one in outcomes if not one.answered]),
        (
            "fix, with a line to the truth",
            BLUE,
            ".",
            [one for one in outcomes if one.answered and not one.wrong_fix],
        ),
        ("wrong fix", RED, "D", [one for one in outcomes if one.wrong_fix]),
    ):
        if not chosen:
            continue
        ends = [
            (one.truth, one.result.fix if one.answered and one.result.fix else one.truth) for one in chosen
        ]
        degrees = np.array([[(end.latitude, end.longitude) for end in pair] for pair in ends])
        lines = map_.datum.to_enu(to_ecef(*degrees.reshape(-1, 2).T)).reshape(-1, 2, 2)
        dense = len(lines) > 2000
        axes.add_collection(LineCollection(list(lines), colors=colour, linewidths=0.7, rasterized=dense))
        axes.scatter(
            lines[:, 1, 0],
            lines[:, 1, 1],
            s=22,
            color=colour,
            marker=marker,
            linewidths=0.9,
            label=label,
            rasterized=dense,
        )
    if smoothed := [outcome.result.smoothed for outcome in outcomes if outcome.result.smoothed]:
        path_m = map_.datum.to_enu(
            to_ecef(*np.array([(pose.latitude, pose.longitude) for pose in smoothed]).T)
        )
        axes.scatter(
            path_m[:, 0],
            path_m[:, 1],
            s=4,
            lw=0,
            color=GREEN,
            label="smoothed",
            rasterized=len(path_m) > 2000,
        )
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel="east (m)", ylabel="north (m)")
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=8.5, columnspacing=1)
    return svg(figure)


def plot_errors(outcomes: list[Outcome]) -> bytes:
    figure = Figure(figsize=(5, 4.4), layout="constrained")
    axes = figure.subplots()
    limits_m = np.geomspace(0.3, 300, 200)
    for label, colour, errors_m in (
        ("best guesses", ORANGE, [one.error_m for one in outcomes]),
        ("fixes", BLUE, [one.error_m for one in outcomes if one.answered]),
    ):
        axes.plot(
            limits_m, np.searchsorted(np.sort(errors_m), limits_m) / len(outcomes), color=colour, label=label
        )
    axes.axvline(RIGHT_WITHIN_M, color=GREY, linestyle="--")
    axes.set(xscale="log", ylim=(0, 1.01), xlabel="within this distance (m)", ylabel="share of all queries")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, loc="upper left")
    return svg(figure)


def plot_trust(outcomes: list[Outcome], metrics: dict[str, Any]) -> bytes:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    counts, said, was = np.array([list(band.values()) for band in metrics["reliability"]]).T
    left.plot((0, 1), (0, 1), color=GREY, linestyle="--")
    left.plot(said, was, color=BLUE, marker="o", clip_on=False)
    for count, point in zip(counts, zip(said, was, strict=True), strict=True):
        left.annotate(
            f"{count:.0f}", point, xytext=(-8, 6), textcoords="offset points", fontsize=8, ha="right"
        )
    left.set(
        xlim=(0, 1),
        ylim=(0, 1.08),
        xlabel="confidence (with the number of guesses)",
        ylabel="share within 25 m",
    )

    guesses = sorted((-one.result.fix.confidence, one.error_m) for one in outcomes if one.result.fix)
    answered, errors_m = np.arange(1, len(guesses) + 1), np.array(guesses)[:, 1]
    for limit_m, colour in ((RIGHT_WITHIN_M, BLUE), (10, ORANGE)):
        right.plot(
            answered / len(outcomes),
            np.cumsum(errors_m <= limit_m) / answered,
            color=colour,
            label=f"within {limit_m:g} m",
        )
    right.axvline(
        metrics["share_answered"],
        color=GREY,
        linestyle="--",
        label=f"confidence {metrics['min_confidence']}",
    )
    right.set(xlim=(0, 1.01), xlabel="share of queries answered, surest first", ylabel="precision")
    right.legend(frameon=False, loc="lower left")
    for axes in (left, right):
        axes.grid(alpha=0.3)
    return svg(figure)


def svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=150)
    return buffer.getvalue()
