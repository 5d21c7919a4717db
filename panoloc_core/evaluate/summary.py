"""An evaluation in a few lines."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any


def summary_lines(metrics: dict[str, Any], report: Path) -> Iterator[str]:
    within, heading = metrics["within_m"], metrics["heading_error_deg"]
    yield f"{metrics['queries']} queries: {within['10']:.3f} within 10 m, {within['25']:.3f} within 25 m"
    yield f"Median error: {metrics['error_m']['p50']:.2f} m" + (f", {heading['p50']:.1f}°" if heading else "")
    yield "Fixes: {fixes} ({share_answered:.0%}), {wrong_fixes} of them over 25 m off".format(**metrics)
    if off_map := metrics["off_map"]:
        yield f"Off the map: {off_map['fixes']} fixes among {off_map['views']} views"
    for kind in ("tracked", "smoothed"):
        if errors := metrics.get(f"{kind}_error_m"):
            poses = metrics[f"{kind}_poses"]
            yield (
                f"{kind.capitalize()} poses: {poses['share']:.0%}, median error {errors['p50']:.2f} m, "
                f"{poses['misleading']} misleading, {poses['off_map']} off the map"
            )
    if places := metrics["places"]:
        yield "Of {count} places, the true one is first for {first:.0%}, top three for {top_3:.0%}".format(
            **places
        )
    yield f"Report: {report}"
