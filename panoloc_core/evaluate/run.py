"""Localize frames whose positions are known, and write what came of it."""

import json
from pathlib import Path
from typing import Any

from panoloc_core.config import Config
from panoloc_core.errors import PanolocError
from panoloc_core.evaluate import report
from panoloc_core.evaluate.metrics import Outcome, compare, summarize
from panoloc_core.files import replacing
from panoloc_core.inputs.frames import FrameReader
from panoloc_core.localize.localizer import Localizer, Result
from panoloc_core.localize.output import check_fixes_target, check_own, write_fixes
from panoloc_core.maps.map import Map

REPORT = "report.html"


def evaluate(
    localizer: Localizer, reader: FrameReader, truth: Path, off_map: Path | None, out: Path
) -> dict[str, Any]:
    """Write metrics.json, fixes.csv and report.html into `out`, and return the metrics."""
    frames, truths = reader.with_truth(truth)
    strangers = reader.open([off_map]) if off_map else None
    check_report_target(out)
    results = list(localizer.localize_all(frames))
    off_results = list(localizer.localize_all(strangers, "Localizing off the map")) if strangers else []
    outcomes = [compare(localizer.map, *pair) for pair in zip(results, truths, strict=True)]
    return write_evaluation(
        out, "/".join(truth.resolve().parts[-2:]), localizer.map, localizer.config, outcomes, off_results
    )


def check_report_target(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise PanolocError(f"{out}: not a folder; choose another --out")
    check_own(out / "metrics.json", '{\n  "queries"')
    check_own(out / REPORT, report.START)
    check_fixes_target(out / "fixes.csv")


def write_evaluation(
    out: Path, title: str, map_: Map, config: Config, outcomes: list[Outcome], off_map: list[Result]
) -> dict[str, Any]:
    metrics = summarize(outcomes, off_map) | {"min_confidence": config.min_confidence}
    write_fixes(out / "fixes.csv", [one.result for one in outcomes] + off_map)
    with replacing(out / "metrics.json") as scratch:
        scratch.write_text(json.dumps(metrics, indent=2) + "\n")
    with replacing(out / REPORT) as scratch:
        page = report.render_report(title, map_, metrics, outcomes, off_map)
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
    return metrics
