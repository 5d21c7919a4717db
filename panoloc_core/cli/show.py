"""What the commands print."""

from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table


def show_metrics(metrics: dict[str, Any], report: Path) -> None:
    within, heading = metrics["within_m"], metrics["heading_error_deg"]
    print(f"{metrics['queries']} queries: {within['10']:.3f} within 10 m, {within['25']:.3f} within 25 m")
    print(
        f"Median error: {metrics['error_m']['p50']:.1f} m" + (f", {heading['p50']:.1f}°" if heading else "")
    )
    print("Fixes: {fixes} ({share_answered:.0%}), {wrong_fixes} of them over 25 m off".format(**metrics))
    if off_map := metrics["off_map"]:
        print(f"Off the map: {off_map['fixes']} fixes among {off_map['views']} views")
    print(f"Report: {report}")


def show_bench(figures: dict[str, Any]) -> None:
    title = "{panoramas} panoramas, {frames} frames, {threads} threads".format(**figures)
    table = Table("", "panoloc", "baseline", "ratio", title=title)
    for name, ours in figures["panoloc"].items():
        theirs, digits = figures["baseline"][name], 3 if name.startswith("within") else 1
        ratio = f"{ours / theirs:.2f}" if name.startswith("ms") else ""
        table.add_row(name.replace("_", " "), f"{ours:.{digits}f}", f"{theirs:.{digits}f}", ratio)
    Console().print(table)
