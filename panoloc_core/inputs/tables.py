"""Tables of images, as people and spreadsheets save them."""

import csv
import io
import math
import re
from dataclasses import dataclass
from pathlib import Path

from panoloc_core.errors import PanolocError, about, explain
from panoloc_core.geometry.geodesy import check_position

MAX_TABLE_BYTES = 200_000_000
_HEADER_WITHIN_ROWS = 30
_ALIASES = {
    "image": (
        "filename",
        "file",
        "path",
        "imagename",
        "imagefile",
        "imagepath",
        "filepath",
        "photo",
        "panorama",
        "sourcefile",
    ),
    "latitude": ("lat", "gpslatitude"),
    "longitude": ("lon", "lng", "long", "gpslongitude"),
    "altitude": ("alt", "gpsaltitude"),
    "heading": ("azimuth", "bearing", "compassangle", "direction", "gpsimgdirection"),
    "pair": ("positive", "match"),
    "place": ("label", "class"),
    "author": ("producer", "creator", "photographer", "artist"),
    "licence": ("license",),
    "pitch": (),
    "roll": (),
    "hfov": ("fov",),
    "latituderef": ("gpslatituderef", "latref", "ns"),
    "longituderef": ("gpslongituderef", "lonref", "ew"),
    "headingref": ("gpsimgdirectionref",),
}
TIME_UNITS_NS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 10**9),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 10**6),
    **dict.fromkeys(("us", "usec", "micros", "microseconds"), 10**3),
    **dict.fromkeys(("ns", "nsec", "nanos", "nanoseconds"), 1),
    **dict.fromkeys(("min", "minutes"), 60 * 10**9),
    **dict.fromkeys(("h", "hours"), 3600 * 10**9),
}
_TIME_NAMES = (
    "time",
    "timestamp",
    "stamp",
    "datetime",
    "subsecdatetimeoriginal",  # ExifTool's, before its twin in whole seconds
    "datetimeoriginal",
    "unixtime",
    "utctime",
    "gpstime",
)
# Only tables of frames have these. In any other table, columns of the same names are the user's own.
_FRAME_ALIASES = {
    "time": tuple(name + suffix for name in _TIME_NAMES for suffix in ("", "utc", *TIME_UNITS_NS)),
    "date": ("dateutc", "utcdate"),
    "camera": ("cameraid", "cameraname"),
    "map": (),
}
FORMULA = ("=", "+", "-", "@", "\t", "\r")
BLANKS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}


@dataclass(frozen=True)
class Row:
    where: str  # file and line, for messages
    cells: dict[str, str]
    titles: dict[str, str]  # the table's columns, each with its title as the header spells it

    @property
    def image(self) -> str:
        return self.cells["image"].replace("\\", "/")

    @property
    def off_map(self) -> bool:
        return self.text("map").lower() == "off"

    @property
    def needs_position(self) -> bool:
        """Whether, in a table of true positions, a blank one is a mistake."""
        return not self.off_map and "time" not in self.titles

    def text(self, column: str) -> str:
        """The inverse of `as_text`."""
        text = self.cells.get(column, "")
        return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA) else text

    def number(self, column: str) -> float | None:
        """None for a blank. No column reaches thousands often enough to make a comma anything but decimal."""
        text = self.cells.get(column, "")
        if text.lower() in BLANKS:
            return None
        try:
            value = float(
                text.replace(",", ".").replace("\N{MINUS SIGN}", "-").removeprefix("'").removesuffix("°")
            )
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise PanolocError(f"{self.where}: {column} is {text!r}, which is not a decimal number")
        if column == "heading" and abs(value) > 360:
            raise PanolocError(f"{self.where}: heading {text} is not in compass degrees")
        reference = self.cells.get(f"{column}ref", "").upper()[:1]
        if column == "heading" and reference == "M":
            raise PanolocError(
                f"{self.where}: the heading is magnetic; give true headings, or leave them to EXIF"
            )
        return -abs(value) if reference in ("S", "W") else value

    def position(self) -> tuple[float, float] | None:
        latitude, longitude = self.number("latitude"), self.number("longitude")
        if latitude is None or longitude is None:
            return None
        with about(self.where):
            check_position(latitude, longitude)
        return latitude, longitude


def as_text(cell: str) -> str:
    """So that a spreadsheet sees no formula."""
    return f"'{cell}" if cell.startswith(FORMULA) else cell


def read_table(path: Path, required: tuple[str, ...] = (), *, of_frames: bool = False) -> list[Row]:
    """The rows under the first line that names an image column, with columns under their usual names.

    A table `of_frames` may also have the columns time, date, camera and map.
    """
    known = _ALIASES | _FRAME_ALIASES if of_frames else _ALIASES
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise PanolocError(f"{path}: a table may have at most {MAX_TABLE_BYTES // 10**6} MB")
        return _parse(path, path.read_text(encoding="utf-8-sig"), required, known)
    except UnicodeDecodeError as error:
        raise PanolocError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    except (OSError, csv.Error) as error:
        raise PanolocError(f"{path}: cannot read the table: {explain(error)}") from error


def _parse(path: Path, text: str, required: tuple[str, ...], known: dict[str, tuple[str, ...]]) -> list[Row]:
    headers = [
        (columns, delimiter, index)
        for index, line in enumerate(text.split("\n", _HEADER_WITHIN_ROWS)[:_HEADER_WITHIN_ROWS])
        for delimiter in ",;\t|"
        if "image"
        in (columns := _columns(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)), known))
    ]
    if not headers:
        raise PanolocError(f"{path}: no header with an 'image' column")
    columns, delimiter, skipped = max(headers, key=lambda header: len(header[0]))
    if missing := [name for name in required if name not in columns]:
        raise PanolocError(f"{path}: no {' or '.join(missing)} column")

    body = io.StringIO(text.split("\n", skipped)[-1])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=False)
    header, rows = next(reader), []
    titles = {name: header[index] for name, index in columns.items()}
    for title in titles.values():
        if re.search(r"\b(rad|radians|ft|feet|gon)\b", title.lower()):
            raise PanolocError(f"{path}: column {title!r} must be in degrees or metres")
    for cells in reader:
        if cells == header or not "".join(cells).strip() or (cells[0].startswith("#") and len(cells) == 1):
            continue
        where = f"{path}, line {skipped + reader.line_num}"
        if "".join(cells[len(header) :]).strip():
            raise PanolocError(f"{where}: more cells than the header has; do numbers have decimal commas?")
        named = {name: cells[index].strip() for name, index in columns.items() if index < len(cells)}
        if not named.get("image") or "\n" in "".join(named.values()):
            raise PanolocError(f"{where}: the row names no image, or has a quote that is not closed")
        rows.append(Row(where, named, titles))
    if not rows:
        raise PanolocError(f"{path}: no rows under the header")
    return rows


def _columns(header: list[str], known: dict[str, tuple[str, ...]]) -> dict[str, int]:
    """Where each known column is. "Heading (deg)" and "file_name" count; a usual name beats an alias."""
    names = [re.sub(r"[(\[].*|[_ ](deg|degrees|m)\s*$|[^a-z]", "", cell.lower()) for cell in header]
    return {
        column: names.index(found)
        for column, aliases in known.items()
        if (found := next((name for name in (column, *aliases) if name in names), None))
    }
