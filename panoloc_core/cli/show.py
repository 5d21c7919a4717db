"""What the commands print."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table

from panoloc_core.evaluate.summary import summary_lines

if TYPE_CHECKING:
    from panoloc_core.train.labelling import Accuracy


def show_metrics(metrics: dict[str, Any], report: Path) -> None:
    print(*summary_lines(metrics, report), sep="\n")


def show_bench(figures: dict[str, Any]) -> None:
    _show_race("{panoramas} panoramas, {frames} frames, {threads} threads".format(**figures), figures)
    if tracking := figures.get("tracking"):
        _show_race(f"Tracking through {tracking['frames']} frames", tracking)


def _show_race(title: str, figures: dict[str, Any]) -> None:
    methods = [
        name for name in ("panoloc_retrieval", "baseline", "panoloc", "baseline_pnp") if name in figures
    ]
    table = Table("", *(name.replace("_", " ") for name in methods), title=title)
    for name in figures["panoloc"]:
        values, digits = (figures[one].get(name) for one in methods), 3 if name.startswith("within") else 1
        table.add_row(name.replace("_", " "), *("" if one is None else f"{one:.{digits}f}" for one in values))
    Console().print(table)
    for ours, theirs in (("panoloc_retrieval", "baseline"), ("panoloc", "baseline_pnp")):
        for unit in ("frame", "panorama"):
            if (key := f"ms_per_{unit}") in figures.get(ours, ()) and theirs in figures:
                ratio = figures[theirs][key] / figures[ours][key]
                print(f"A {unit}: {ours} is {ratio:.1f} times as fast as {theirs}".replace("_", " "))


def show_accuracy(accuracy: "Accuracy", latitudes_deg: Sequence[int]) -> None:
    import numpy as np
    from rich.console import Console
    from rich.table import Table

    from panoloc_core.labels import Category

    table = Table(
        "IoU", "mean", *(one.name.lower()[:7] for one in Category), "pixels", box=None, padding=(0, 1, 0, 0)
    )
    bands = {f"{low}-{high}°": band for band, (low, high) in enumerate(pairwise(latitudes_deg))}
    for name, band in ({"all": None} | bands).items():
        figures = np.ma.masked_invalid(accuracy.ious(band))
        cells = (figures.mean(), *figures, accuracy.share_right(band))
        table.add_row(name, *("-" if one is np.ma.masked else f"{one:.3f}" for one in cells))
    Console().print(table)
