"""Writing fixes to a table."""

import csv
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from panoloc_core.errors import PanolocError
from panoloc_core.files import replacing
from panoloc_core.localize.localizer import Result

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
    "problem",
)


def check_own(path: Path, start: str) -> None:
    """Refuse to replace a file unless it begins as ours do."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(start)) in (b"", start.encode()):
                return
    raise PanolocError(
        f"{path}: it exists and panoloc did not write it, so it is left alone; choose another --out"
    )


def check_fixes_target(path: Path) -> None:
    check_own(path, ",".join(COLUMNS))


def write_fixes(path: Path, results: Iterable[Result]) -> Counter[str]:
    """Write a row a result, and count the rows of each status."""
    check_fixes_target(path)
    counts: Counter[str] = Counter()
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        table = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        table.writeheader()
        for result in results:
            row = {"image": _as_text(result.frame.name), "status": "no_fix", "problem": result.problem}
            if fix := result.fix:
                row |= {
                    "status": fix.status,
                    "latitude": f"{fix.latitude:.8f}",
                    "longitude": f"{fix.longitude:.8f}",
                    "heading": f"{round(fix.heading_deg, 2) % 360:.2f}",
                    "sigma_m": f"{fix.sigma_m:.2f}",
                    "confidence": f"{fix.confidence:.4f}",
                    "panorama": _as_text(fix.panorama),
                    "heading_sigma_deg": f"{fix.heading_sigma_deg:.1f}",
                }
            table.writerow(row)
            counts[row["status"]] += 1
    return counts


def _as_text(name: str) -> str:
    """With "./" in front, a spreadsheet sees no formula and the name is still the same path."""
    return f"./{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
