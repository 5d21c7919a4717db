"""Localize frames whose positions are known, and write what came of it."""

import heapq
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from panoloc_core.config import Config
from panoloc_core.errors import PanolocError
from panoloc_core.estimation.retrieval import Retriever
from panoloc_core.evaluate import report
from panoloc_core.evaluate.metrics import Outcome, answered, compare, summarize
from panoloc_core.evaluate.places import summarize_places
from panoloc_core.files import check_own, replacing
from panoloc_core.fix import Tracked
from panoloc_core.inputs.bags.files import is_bag
from panoloc_core.inputs.frame import Truth
from panoloc_core.inputs.frames import FrameReader
from panoloc_core.localizer import Localizer
from panoloc_core.maps.map import Map
from panoloc_core.outputs.result import Result
from panoloc_core.outputs.table import check_fixes_target, write_fixes
from panoloc_core.outputs.tracks import check_track_targets
from panoloc_core.tracking.recording import Recording

REPORT = "report.html"
_WORST_FRAMES = 12


class Evaluation:
    """Collects results. Only the frames that the report shows keep their pixels, so a long bag fits."""

    def __init__(self, map_: Map, config: Config, out: Path) -> None:
        if out.exists() and not out.is_dir():
            raise PanolocError(f"{out}: not a folder; choose another --out")
        check_own(out / "metrics.json", '{\n  "queries"')
        check_own(out / REPORT, report.START)
        check_fixes_target(out / "fixes.csv")
        check_track_targets(out / "fixes.csv")
        self._map, self._config, self._out = map_, config, out
        self._results: list[Result] = []
        self._outcomes: list[Outcome] = []
        self._off_map: list[Result] = []
        self._worst: list[tuple[bool, float, int, Outcome]] = []
        self._off_map_fixes: list[Result] = []
        self._smoothed = False

    def __len__(self) -> int:
        return len(self._results)

    def add(self, result: Result, truth: Truth | None) -> None:
        """A result without truth is listed, but not scored."""
        self._results.append(light := result.without_pixels())
        if truth:
            self._outcomes.append(outcome := compare(self._map, light, truth))
            if result.fix:
                badness = outcome.wrong_fix, outcome.error_m, len(self._results)
                push = heapq.heappush if len(self._worst) < _WORST_FRAMES else heapq.heappushpop
                push(self._worst, (*badness, replace(outcome, result=result)))

    def add_off_map(self, result: Result) -> None:
        self._results.append(light := result.without_pixels())
        self._off_map.append(light)
        if answered(result) and len(self._off_map_fixes) < _WORST_FRAMES:
            self._off_map_fixes.append(result)

    def add_smoothed(self, poses: list[Tracked | None]) -> None:
        """One for each result, in the order in which they were added."""
        pairs = zip(self._results, poses, strict=True)
        smoothed = {id(result): replace(result, smoothed=pose) for result, pose in pairs}
        self._outcomes = [replace(outcome, result=smoothed[id(outcome.result)]) for outcome in self._outcomes]
        self._off_map = [smoothed[id(result)] for result in self._off_map]
        self._results, self._smoothed = [*smoothed.values()], True

    def write_fixes(self) -> None:
        write_fixes(self._out / "fixes.csv", self._results, self._map.datum, self._smoothed)

    def write(self, source: Path, retriever: Retriever | None = None) -> dict[str, Any]:
        """Write fixes.csv, metrics.json and report.html, and return the metrics."""
        self.write_fixes()
        if not self._worst:
            hint = "; are the stamps on one clock?" if is_bag(source) else " on the map"
            raise PanolocError(f"{source}: no usable frame has a true position{hint}")
        metrics = summarize(self._outcomes, self._off_map, self._smoothed) | {
            "places": self._map.cells and summarize_places(self._map.cells, self._outcomes, self._off_map),
            "without_truth": len(self._results) - len(self._outcomes) - len(self._off_map),
            "min_confidence": self._config.min_confidence,
        }
        with replacing(self._out / "metrics.json") as scratch:
            scratch.write_text(json.dumps(metrics, indent=2) + "\n")
        title, worst = (
            "/".join(source.resolve().parts[-2:]),
            [one[-1] for one in sorted(self._worst, reverse=True)],
        )
        retriever = retriever or Retriever(self._map, self._config)
        page = report.render_report(
            title,
            self._map,
            metrics,
            self._outcomes,
            worst,
            self._off_map_fixes,
            retriever if self._map.meta.scenery else None,
        )
        with replacing(self._out / REPORT) as scratch:
            scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
        return metrics


def evaluate(
    localizer: Localizer,
    reader: FrameReader,
    truth: Path,
    off_map: Path | None,
    out: Path,
    truth_topic: str | None = None,
    smooth: bool = False,
    crs: str = "",
) -> dict[str, Any]:
    frames, truth_of = reader.with_truth(truth, truth_topic, localizer.map.georeference(crs))
    strangers = reader.open([off_map]) if off_map else None
    evaluation = Evaluation(localizer.map, localizer.config, out)
    recording = Recording() if smooth else None
    for number, result in enumerate(localizer.localize_all(frames, recording=recording)):
        if number in truth_of.off_map:
            evaluation.add_off_map(result)
        else:
            evaluation.add(result, truth_of(number, result.frame))
    for result in localizer.localize_all(strangers, "Localizing off the map", recording) if strangers else ():
        evaluation.add_off_map(result)
    if recording:
        evaluation.add_smoothed(localizer.smoothed(recording))
    return evaluation.write(truth, localizer.retriever)
