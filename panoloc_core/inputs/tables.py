"""Tables of images, as people and spreadsheets save them."""

import csv
import io
import logging
import math
import re
from dataclasses import replace
from pathlib import Path

from panoloc_core.errors import PanolocError, explain
from panoloc_core.inputs.columns import (
    ANY_TABLE,
    OF_FRAMES,
    OF_PANORAMAS,
    Aliases,
    describe_columns,
    find_columns,
)
from panoloc_core.inputs.eastings import Georeference, Sheet, rewrite_in_degrees
from panoloc_core.inputs.rows import BLANKS, FORMULA, Row, as_text

__all__ = ["BLANKS", "FORMULA", "MAX_TABLE_BYTES", "Row", "as_text", "log_columns", "read_table"]

log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 200_000_000
_HEADER_WITHIN_ROWS = 30
_FEWEST_TO_SUSPECT_RADIANS = 5  # different headings; fewer may well all point north


def read_table(
    path: Path,
    required: tuple[str, ...] = (),
    *,
    of_frames: bool = False,
    of_panoramas: bool = False,
    georeference: Georeference | None = None,
) -> list[Row]:
    """The rows under the first line that names an image column, with columns under their usual names.

    A table `of_frames` may also have the columns time, date, camera and map, and one `of_panoramas` the
    columns time, date and sigma. With a `georeference`, positions may be eastings and northings.
    """
    known = OF_FRAMES if of_frames else OF_PANORAMAS if of_panoramas else ANY_TABLE
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise PanolocError(f"{path}: a table may have at most {MAX_TABLE_BYTES // 10**6} MB")
        return _parse(
            path, path.read_text(encoding="utf-8-sig"), required, known, georeference or Georeference()
        )
    except UnicodeDecodeError as error:
        raise PanolocError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    except (OSError, csv.Error) as error:
        raise PanolocError(f"{path}: cannot read the table: {explain(error)}") from error


def log_columns(rows: list[Row], used: tuple[str, ...]) -> None:
    """Say which columns a command takes from a table, and which likely ones it does not."""
    table, columns = rows[0].table, rows[0].columns
    with_references = [name for column in ("image", *used) for name in (column, f"{column}ref")]
    sources = [
        column if title.lower() == column else f"{title!r} as {column.replace('ref', ' reference')}"
        for column in with_references
        if (title := columns.titles.get(column))
        and not (columns.projection and column in ("latitude", "longitude"))  # those were logged already
    ]
    log.info("%s: using the columns %s", table, ", ".join(sources))
    if "heading" not in used:
        return
    if columns.passed_over:
        log.warning("%s: not using the columns %s", table, ", ".join(map(repr, columns.passed_over)))
    if _look_like_radians(rows):
        log.warning(
            "%s: every heading under %r is within 2π of 0. They are read as degrees; convert them if they "
            "are radians",
            table,
            columns.titles["heading"],
        )


def _look_like_radians(rows: list[Row]) -> bool:
    headings = set[float]()
    for row in rows:
        if (heading := row.number("heading")) is not None:
            if abs(heading) > math.tau:
                return False
            headings.add(heading)
    return len(headings) >= _FEWEST_TO_SUSPECT_RADIANS


def _parse(
    path: Path, text: str, required: tuple[str, ...], known: Aliases, georeference: Georeference
) -> list[Row]:
    delimiter, skipped = _find_header(path, text, known)
    reader = csv.reader(
        io.StringIO(text.split("\n", skipped)[-1]), delimiter=delimiter, skipinitialspace=True, strict=False
    )
    header = next(reader)
    body: dict[int, list[str]] = {}  # by line
    for cells in reader:
        is_comment = len(cells) == 1 and cells[0].startswith("#")
        if "".join(cells).strip() and cells != header and not is_comment:
            body[skipped + reader.line_num] = cells
    if not body:
        raise PanolocError(f"{path}: no rows under the header")
    for line, cells in body.items():
        if "".join(cells[len(header) :]).strip():
            raise PanolocError(
                f"{path}, line {line}: more cells than the header has; do numbers have decimal commas?"
            )
    projection = rewrite_in_degrees(Sheet(path, header, body, delimiter == ";"), georeference)
    found = find_columns(header, known, list(body.values()))
    columns = replace(describe_columns(header, found, list(body.values())), projection=projection)
    if missing := [name for name in required if name not in columns.titles]:
        cause = f": {columns.problems[missing[0]]}" if missing[0] in columns.problems else ""
        raise PanolocError(f"{path}: no {' or '.join(missing)} column{cause}")

    rows = []
    for line, cells in body.items():
        named = {name: cells[index].strip() for name, index in found.items() if index < len(cells)}
        if "gpsposition" in named:
            named |= _split_position(named["gpsposition"])
        rows.append(row := Row(path, line, named, columns))
        if not named.get("image") or "\n" in "".join(named.values()):
            raise PanolocError(f"{row.where}: the row names no image, or has a quote that is not closed")
    return rows


def _find_header(path: Path, text: str, known: Aliases) -> tuple[str, int]:
    """The delimiter, and the number of lines above the header."""
    headers = []
    for index, line in enumerate(text.split("\n", _HEADER_WITHIN_ROWS)[:_HEADER_WITHIN_ROWS]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if "image" in (found := find_columns(cells, known)):
                headers.append((len(found), delimiter, index))
    if not headers:
        raise PanolocError(f"{path}: no header with an 'image' column")
    return max(headers, key=lambda header: header[0])[1:]


def _split_position(text: str) -> dict[str, str]:
    """ExifTool puts a comma between the two, or with -n only a space."""
    latitude, *longitude = re.split(", " if ", " in text else " ", text, maxsplit=1)
    return {
        "latitude": latitude,
        "longitude": "".join(longitude) or ("" if text.lower() in BLANKS else "missing"),
    }
