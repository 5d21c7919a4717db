"""Which column of a table holds what."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from panoloc_core.geometry.projection import Projection
from panoloc_core.inputs.titles import A_NUMBER, Meaning, is_minutes_of, lookalike, meaning, plain_quantity

Aliases = Mapping[str, tuple[str, ...]]  # each column's other names, the preferred first

_IMAGE_NAMES = (
    "filename",
    "file",
    "path",
    "imagename",
    "imagefile",
    "imagepath",
    "filepath",
    "photo",
    "panorama",
)
ANY_TABLE: Aliases = {
    "image": (*_IMAGE_NAMES, "sourcefile"),
    "latitude": ("lat", "gpslatitude"),
    "longitude": ("lon", "lng", "long", "gpslongitude"),
    "gpsposition": (),  # ExifTool's latitude and longitude in one cell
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
    "altituderef": ("gpsaltituderef",),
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
    "gpsdatetime",
)
_TIMES: Aliases = {
    "time": tuple(name + suffix for name in _TIME_NAMES for suffix in ("", "utc", *TIME_UNITS_NS)),
    "date": ("dateutc", "utcdate"),
}
# In any other kind of table, columns of these names are the user's own.
OF_FRAMES: Aliases = {**ANY_TABLE, **_TIMES, "camera": ("cameraid", "cameraname"), "map": ()}
OF_PANORAMAS: Aliases = {
    **ANY_TABLE,
    **_TIMES,
    "image": ("sourcefile", *_IMAGE_NAMES),  # unlike ExifTool's FileName, it tells subfolders apart
    "sigma": ("gpshpositioningerror",),
}
_EXIFTOOL_GROUP = re.compile(r"^(Composite|EXIF|ExifIFD|File|GPS|IFD0|System|XMP[\w-]*):(?=\w)")


@dataclass(frozen=True)
class Columns:
    """What all the rows of a table share."""

    titles: dict[str, str]  # of the columns that are read, as the header spells them
    meanings: dict[str, Meaning]
    problems: dict[str, str]  # why a quantity cannot be had. Only a command that needs it stops
    passed_over: list[str]  # the titles that look like a position or a heading, and are not read
    projection: Projection | None = None  # of the eastings and northings that the positions were given as


def find_columns(header: list[str], known: Aliases, body: list[list[str]] | None = None) -> dict[str, int]:
    """Where each known column is. A usual name beats an alias, and an alias a title like "lat_wgs84".

    With the rows' cells in `body`, such a title needs a number under it: "camera_direction" may hold "front".
    """
    titles = [_EXIFTOOL_GROUP.sub("", title.strip()) for title in header]
    # "Heading (deg)" and "file_name" count as "heading" and "filename".
    names = [re.sub(r"[(\[].*|[_ ](deg|degrees|m)\s*$|[^a-z]", "", title.lower()) for title in titles]
    quantities = [plain_quantity(title) for title in titles]
    found = {}
    for column, aliases in known.items():
        named = [index for alias in (column, *aliases) for index, name in enumerate(names) if name == alias]
        described = [index for index, quantity in enumerate(quantities) if quantity == column]
        if body and not column.endswith("ref"):
            described = [index for index in described if _has_cell_like(A_NUMBER, body, index)]
        if candidates := named + described:
            found[column] = min(candidates, key=lambda index: _trouble(meaning(column, titles[index])))
    if "latitude" in found or "longitude" in found:
        found.pop("gpsposition", None)
    if "headingref" in found and "heading" in found:
        # GPSImgDirectionRef says nothing of a heading from elsewhere.
        reference, heading = names[found["headingref"]], names[found["heading"]]
        if reference == "gpsimgdirectionref" and heading != "gpsimgdirection" and "gpsimgdirection" in names:
            del found["headingref"]
    return found


def _trouble(column: Meaning) -> tuple[bool, bool]:
    """So that "heading (deg)" beats "heading (rad)", and a true heading a magnetic one."""
    return bool(column.problem), column.reference == "M"


def _has_cell_like(pattern: re.Pattern[str], body: list[list[str]], index: int) -> bool:
    return any(pattern.search(row[index].strip()) for row in body if index < len(row))


def describe_columns(header: list[str], found: dict[str, int], body: list[list[str]]) -> Columns:
    """`found` is from `find_columns`, and `body` holds the rows' cells."""
    titles = {column: header[index].strip() for column, index in found.items()}
    if "gpsposition" in titles:
        titles |= dict.fromkeys(("latitude", "longitude"), titles["gpsposition"])
    meanings = {column: meaning(column, title) for column, title in titles.items()}
    problems = {
        column: f"column {titles[column]!r} {one.problem}" for column, one in meanings.items() if one.problem
    }

    passed_over: list[str] = []
    suspects: dict[
        str, dict[str, str]
    ] = {}  # for each quantity, the titles that may hold it and their problem
    for index, title in enumerate(map(str.strip, header)):
        if index in found.values() or not (like := lookalike(title)):
            continue
        passed_over.append(title)
        if like.evidence and _has_cell_like(like.evidence, body, index):
            suspects.setdefault(like.quantity, {})[title] = like.problem
        for axis in ("latitude", "longitude"):
            if is_minutes_of(title, titles.get(axis, "")):
                problems[axis] = f"columns {titles[axis]!r} and {title!r} split one angle; join them in one"

    for quantity, columns in (("latitude", ("latitude", "longitude")), ("heading", ("heading",))):
        if quantity in suspects and not all(column in titles for column in columns):
            problems |= dict.fromkeys(columns, _refusal(suspects[quantity]))
    return Columns(titles, meanings, problems, passed_over)


def _refusal(problems: dict[str, str]) -> str:
    noun = "column" if len(problems) == 1 else "columns"
    titles = " and ".join(map(repr, problems))
    return f"{noun} {titles} {next(iter(problems.values()))}. Or delete the {noun} to do without"
