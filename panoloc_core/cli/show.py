"""What the commands print."""

from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from panoloc_core.evaluate.summary import summary_lines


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
