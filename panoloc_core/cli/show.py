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
    title = "{panoramas} panoramas, {frames} frames, {threads} threads".format(**figures)
    table = Table("", "panoloc", "baseline", "ratio", title=title)
    for name, ours in figures["panoloc"].items():
        theirs, digits = figures["baseline"][name], 3 if name.startswith("within") else 1
        ratio = f"{ours / theirs:.2f}" if name.startswith("ms") else ""
        table.add_row(name.replace("_", " "), f"{ours:.{digits}f}", f"{theirs:.{digits}f}", ratio)
    Console().print(table)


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
