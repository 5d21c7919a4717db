"""Writing fixes to a table."""

import csv
import json
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from panoloc_core.files import check_own, replacing
from panoloc_core.geometry.geodesy import Datum
from panoloc_core.inputs.tables import FORMULA, as_text
from panoloc_core.localize.fix import Fix
from panoloc_core.localize.localizer import Result
from panoloc_core.localize.tracks import check_track_targets, write_tracks
from panoloc_core.maps.cells import NOWHERE

_PLACES_LISTED = 3
COLUMNS = (
    "image",
    "status",
    "latitude",
    "longitude",
    "heading",
    "sigma_m",
    "confidence",
    "panorama",
    "heading_sigma_deg",
    "vehicle_heading",
    "camera",
    "problem",
    "inliers",
    "tracked_latitude",
    "tracked_longitude",
    "tracked_heading",
    "tracked_sigma_m",
    "place",
    "place_probability",
    "places",
)


def check_fixes_target(path: Path) -> None:
    check_own(path, ",".join(COLUMNS[:8]))


def write_fixes(path: Path, results: Iterable[Result], datum: Datum) -> Counter[str]:
    """Write a row a result, and for a bag its tracks. Count the rows of each status, and the problems."""
    check_fixes_target(path)
    counts: Counter[str] = Counter()
    track: list[tuple[int, Fix]] | None = None
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        table = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        table.writeheader()
        for result in results:
            table.writerow(row := _row(result))
            counts["unusable" if result.problem else row["status"]] += 1
            if (time_ns := result.frame.stamp_ns) is not None:
                if track is None:
                    check_track_targets(path)
                    track = []
                if result.fix and result.fix.status == "fix":
                    track.append((time_ns, result.fix))
    if track is not None:
        write_tracks(path, datum, track)
    return counts


def _row(result: Result) -> dict[str, str]:
    frame, fix = result.frame, result.fix
    row = {
        "image": _as_path(frame.name),
        "status": "no_fix",
        "camera": as_text(frame.topic),
        "problem": as_text(result.problem),
    }
    if not fix:
        return row
    if tracked := fix.tracked:
        row |= {
            "tracked_latitude": f"{tracked.latitude:.8f}",
            "tracked_longitude": f"{tracked.longitude:.8f}",
            "tracked_heading": _compass(tracked.heading_deg),
            "tracked_sigma_m": f"{tracked.sigma_m:.2f}",
        }
    if fix.places:
        likely = [*islice(fix.places, _PLACES_LISTED), NOWHERE]
        row |= {
            "place": as_text(fix.place),
            "place_probability": f"{fix.places[fix.place]:.3f}",
            "places": json.dumps({name: round(fix.places[name], 3) for name in likely}, ensure_ascii=False),
        }
    return row | {
        "inliers": str(fix.inliers),
        "status": fix.status,
        "latitude": f"{fix.latitude:.8f}",
        "longitude": f"{fix.longitude:.8f}",
        "heading": _compass(fix.heading_deg),
        "sigma_m": f"{fix.sigma_m:.2f}",
        "confidence": f"{fix.confidence:.4f}",
        "panorama": _as_path(fix.panorama),
        "heading_sigma_deg": f"{fix.heading_sigma_deg:.1f}",
        "vehicle_heading": _compass(fix.vehicle_heading_deg),
    }


def _compass(heading_deg: float | None) -> str:
    return "" if heading_deg is None else f"{round(heading_deg, 2) % 360:.2f}"


def _as_path(name: str) -> str:
    """With "./" in front, a spreadsheet sees no formula and the name is still the same path."""
    return f"./{name}" if name.startswith(FORMULA) else name
