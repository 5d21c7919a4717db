"""Writing fixes to a table."""

import csv
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import fields
from itertools import islice
from pathlib import Path

from panoloc_core.files import check_own, replacing
from panoloc_core.fix import Fix, Solved, Tracked
from panoloc_core.geometry.geodesy import Datum
from panoloc_core.inputs.tables import FORMULA, as_text
from panoloc_core.maps.cells import NOWHERE
from panoloc_core.outputs.result import Result
from panoloc_core.outputs.tracks import TrackPoint, check_track_targets, write_tracks

_PLACES_LISTED = 3
_IN_MAP_FRAME = ("x_m", "y_m", "cov_xx_m2", "cov_xy_m2", "cov_yy_m2")
_SOLVED = tuple(field.name for field in fields(Solved))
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
    *_IN_MAP_FRAME,
    "independence",
    *_SOLVED,
    *(f"tracked_{name}" for name in _IN_MAP_FRAME),
)
SMOOTHED_COLUMNS = tuple(
    f"smoothed_{name}" for name in ("latitude", "longitude", "heading", "sigma_m", *_IN_MAP_FRAME)
)


def check_fixes_target(path: Path) -> None:
    check_own(path, ",".join(COLUMNS[:8]))


def write_fixes(path: Path, results: Iterable[Result], datum: Datum, smoothed: bool = False) -> Counter[str]:
    """Write a row a result, and the tracks of those with a stamp: their fixes, or their `smoothed` poses.

    Counts the rows of each status, the unusable ones, and those with a stamp.
    """
    check_fixes_target(path)
    counts: Counter[str] = Counter()
    track: list[TrackPoint] = []
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        table = csv.DictWriter(file, COLUMNS + SMOOTHED_COLUMNS * smoothed, lineterminator="\n")
        table.writeheader()
        for result in results:
            table.writerow(row := _row(result))
            counts["unusable" if result.problem else row["status"]] += 1
            if (time_ns := result.frame.stamp_ns) is not None:
                if not counts["stamped"]:
                    check_track_targets(path)
                counts["stamped"] += 1
                fix = result.fix if result.fix and result.fix.status == "fix" else None
                if pose := result.smoothed if smoothed else fix:
                    track.append((time_ns, pose))
    if counts["stamped"]:
        write_tracks(path, datum, track)
    return counts


def _row(result: Result) -> dict[str, str]:
    frame, fix = result.frame, result.fix
    row = {
        "image": _as_path(frame.name),
        "status": "no_fix",
        "camera": as_text(frame.topic),
        "problem": as_text(result.problem),
        **_pose_cells("smoothed", result.smoothed),
    }
    if not fix:
        return row
    row |= _pose_cells("tracked", fix.tracked) | _map_frame_cells("", fix)
    if fix.solved:
        row |= {name: f"{value:.2f}" for name, value in vars(fix.solved).items() if value is not None}
    if fix.places:
        likely = [*islice(fix.places, _PLACES_LISTED), NOWHERE]
        row |= {
            "place": as_text(fix.place),
            "place_probability": f"{fix.places[fix.place]:.3f}",
            "places": json.dumps({name: round(fix.places[name], 3) for name in likely}, ensure_ascii=False),
        }
    return row | {
        "problem": as_text(fix.problem),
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
        "independence": f"{fix.independence:.4g}",
    }


def _pose_cells(prefix: str, pose: Tracked | None) -> dict[str, str]:
    if not pose:
        return {}
    return {
        f"{prefix}_latitude": f"{pose.latitude:.8f}",
        f"{prefix}_longitude": f"{pose.longitude:.8f}",
        f"{prefix}_heading": _compass(pose.heading_deg),
        f"{prefix}_sigma_m": f"{pose.sigma_m:.2f}",
        **_map_frame_cells(f"{prefix}_", pose),
    }


def _map_frame_cells(prefix: str, pose: Fix | Tracked) -> dict[str, str]:
    (xx, xy), (_, yy) = pose.covariance_m2
    cells = f"{pose.x_m:.3f}", f"{pose.y_m:.3f}", f"{xx:.4f}", f"{xy:.4f}", f"{yy:.4f}"
    return {prefix + name: cell for name, cell in zip(_IN_MAP_FRAME, cells, strict=True)}


def _compass(heading_deg: float | None) -> str:
    return "" if heading_deg is None else f"{round(heading_deg, 2) % 360:.2f}"


def _as_path(name: str) -> str:
    """With "./" in front, a spreadsheet sees no formula and the name is still the same path."""
    return f"./{name}" if name.startswith(FORMULA) else name
