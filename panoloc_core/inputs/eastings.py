"""Tables whose positions are eastings and northings. They are rewritten with latitudes and longitudes."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from panoloc_core.errors import PanolocError, about
from panoloc_core.geometry.geodesy import Datum, distance_m, to_ecef
from panoloc_core.geometry.projection import Position, Projection, System
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.angles import parse_degrees, parse_lengths
from panoloc_core.inputs.columns import ANY_TABLE, find_columns
from panoloc_core.inputs.rows import BLANKS
from panoloc_core.inputs.titles import Axis, grid_axis, grid_turn, stated_unit_m

log = logging.getLogger(__name__)

MAP_FRAME = "map"  # what --crs calls metres east and north of the datum
_REACH_M = 100_000  # from the datum. Another UTM zone or a false easting is farther, and a city is not
_ONE_FOOT = 1e-5  # the international foot and the US survey foot differ by less than this share

Point = tuple[float, float]  # easting and northing


@dataclass(frozen=True)
class Georeference:
    """What a table's eastings and northings count from."""

    crs: str = ""  # as the user gave it
    datum: Datum | None = None  # the origin of the map frame, which the positions must lie near
    usual: tuple[str, ...] = ()  # without `crs`, a table is in the one of these that puts it near the datum

    @classmethod
    def given(cls, crs: str, datum: Position | None) -> "Georeference":
        """Of --crs and --datum."""
        return cls(crs, Datum(*datum), (MAP_FRAME,)) if datum else cls(crs)

    def refuse_crs(self, source: Path) -> None:
        """For an input that has no table."""
        if self.crs:
            raise PanolocError(f"{source}: --crs is for a table of positions, and there is none")


@dataclass
class Sheet:
    """A table's text."""

    path: Path
    header: list[str]
    body: dict[int, list[str]]  # by line
    has_semicolons: bool  # between its cells, so a comma in a number is decimal

    def cells(self, column: int) -> dict[int, str]:
        """Those that are not blank, by line."""
        texts = {line: row[column].strip() for line, row in self.body.items() if column < len(row)}
        return {line: text for line, text in texts.items() if text.lower() not in BLANKS}

    def replace(self, column: int, title: str, degrees: dict[int, float]) -> None:
        self.header[column] = title
        for line, row in self.body.items():
            if column < len(row):
                row[column] = f"{degrees[line]:.11f}" if line in degrees else ""


def rewrite_in_degrees(sheet: Sheet, georeference: Georeference) -> Projection | None:
    """Turn the eastings and northings into longitudes and latitudes, and a grid heading into a true one.

    Gives their projection, or None if the positions are left as they are. Latitude and longitude come before
    eastings and northings, unless the user has named a CRS.
    """
    found = find_columns(sheet.header, ANY_TABLE, list(sheet.body.values()))
    in_degrees = [found[name] for name in ("longitude", "latitude", "gpsposition") if name in found]
    has_degrees = any(map(sheet.cells, in_degrees))
    if not georeference.crs and (has_degrees or not georeference.usual):
        return None
    if not (axes := _find_axes(sheet)):
        if georeference.crs:
            _check_unused_crs(sheet, georeference.crs, has_degrees)
        return None

    numbers = _read_points(sheet, axes)
    with about(sheet.path):
        projection, points = _choose(sheet, axes, numbers, georeference)
    east, north = (sheet.header[column].strip() for column, _ in axes)
    log.info("%s: %r and %r are east and north in %s", sheet.path, east, north, projection.name)
    for column in in_degrees:
        sheet.replace(column, "", {})
    _rewrite_headings(sheet, projection, points, found)
    positions = {line: projection.to_geodetic(*point) for line, point in points.items()}
    sheet.replace(axes[0][0], "longitude", {line: position[1] for line, position in positions.items()})
    sheet.replace(axes[1][0], "latitude", {line: position[0] for line, position in positions.items()})
    return projection


def _find_axes(sheet: Sheet) -> list[tuple[int, Axis]]:
    """The columns of the easting and the northing, if there are both."""
    named = [(column, grid_axis(title)) for column, title in enumerate(sheet.header)]
    filled = [(column, axis) for column, axis in named if axis and sheet.cells(column)]
    if not any(sheet.header[column].strip().lower() == "e" for column, _ in filled):
        filled = [one for one in filled if sheet.header[one[0]].strip().lower() != "n"]  # it is a count
    easts, norths = ([one for one in filled if one[1].direction == way] for way in ("east", "north"))
    if not (easts and norths):
        return []
    if len(easts + norths) > 2:
        titles = ", ".join(repr(sheet.header[column].strip()) for column, _ in filled)
        raise PanolocError(f"{sheet.path}: the columns {titles} hold several positions; keep one pair")
    return easts + norths


def _check_unused_crs(sheet: Sheet, crs: str, has_degrees: bool) -> None:
    """Columns named latitude and longitude are always on WGS 84."""
    if not has_degrees:
        raise PanolocError(f"{sheet.path}: --crs needs columns named easting and northing, or x and y")
    if crs.lower() != MAP_FRAME and (system := System(crs)).in_degrees and not system.is_like_wgs84:
        raise PanolocError(
            f"{sheet.path}: latitude and longitude are read as on WGS 84; for {system.name}, "
            "name the longitude x and the latitude y"
        )
    log.warning("%s: not using --crs, as the table has only latitudes and longitudes", sheet.path)


def _read_points(sheet: Sheet, axes: list[tuple[int, Axis]]) -> dict[int, Point]:
    """By line, as they are written."""
    easts, norths = (sheet.cells(column) for column, _ in axes)
    if halves := easts.keys() ^ norths.keys():
        raise PanolocError(f"{sheet.path}, line {min(halves)}: it has only one of easting and northing")
    cells = [(f"{sheet.path}, line {line}", column[line]) for line in easts for column in (easts, norths)]
    numbers = parse_lengths(cells, sheet.has_semicolons)
    return dict(zip(easts, zip(numbers[::2], numbers[1::2], strict=True), strict=True))


def _choose(
    sheet: Sheet, axes: list[tuple[int, Axis]], numbers: dict[int, Point], georeference: Georeference
) -> tuple[Projection, dict[int, Point]]:
    """The one projection that the numbers fit, and the points in its unit and order."""
    fits, misfits = [], []
    for crs in (georeference.crs,) if georeference.crs else georeference.usual:
        try:
            if crs.lower() == MAP_FRAME:
                fits.append(_in_map_frame(axes, numbers, georeference.datum))
            else:
                fits.append(_in_system(sheet, System(crs), axes, numbers, georeference.datum))
        except PanolocError as error:
            misfits.append(str(error))
    if not fits:
        raise PanolocError(". Also, ".join(misfits))
    if len(fits) > 1:
        names = " or in ".join(projection.name for projection, _ in fits)
        raise PanolocError(f"the positions may be in {names}; pass --crs {MAP_FRAME}, or that CRS")
    return fits[0]


def _in_map_frame(
    axes: list[tuple[int, Axis]], numbers: dict[int, Point], datum: Datum | None
) -> tuple[Projection, dict[int, Point]]:
    if not datum:
        raise PanolocError("metres from the datum need --datum")
    east_unit_m, north_unit_m = (axis.unit_m or 1.0 for _, axis in axes)
    points_m = {line: (x * east_unit_m, y * north_unit_m) for line, (x, y) in numbers.items()}
    for line, point_m in points_m.items():
        if (away_m := math.hypot(*point_m)) > _REACH_M:
            raise PanolocError(
                f"as metres from the datum, line {line} lies {away_m / 1000:.0f} km from it; "
                "if these are the coordinates of a projection, name that with --crs"
            )
    places = (datum.longitude, datum.latitude), (datum.latitude, datum.longitude)
    if any(all(math.dist(point, place) < 1 for point in numbers.values()) for place in places):
        raise PanolocError("the positions look like degrees; name their columns latitude and longitude")
    name = f"the map frame, in metres from {datum.latitude:.8f}, {datum.longitude:.8f}"
    return Projection(name, datum.to_geodetic), points_m


def _in_system(
    sheet: Sheet, system: System, axes: list[tuple[int, Axis]], points: dict[int, Point], datum: Datum | None
) -> tuple[Projection, dict[int, Point]]:
    if not system.in_degrees:
        _check_units(sheet, system, axes, points)
    swapped = {line: (y, x) for line, (x, y) in points.items()}

    def fits(some: dict[int, Point]) -> bool:
        return system.covers(*(middle := _middle(some))) and _away_m(system, middle, datum) <= _REACH_M

    # Surveyors call the northing x in such a system, and GIS programs call it y.
    if system.north_first and all(axis.is_letter for _, axis in axes) and fits(swapped):
        if fits(points):
            raise PanolocError(
                f"in {system.name}, x may be north or east; name the columns easting and northing"
            )
        axes.reverse()
        points = swapped
    if not fits(points):
        advice = "are easting and northing swapped?" if fits(swapped) else "is that the table's CRS?"
        if system.covers(*_middle(points)):
            away_km = _away_m(system, _middle(points), datum) / 1000
            raise PanolocError(
                f"in {system.name}, the positions lie {away_km:.0f} km from the datum; {advice}"
            )
        raise PanolocError(f"the positions lie outside the area that {system.name} is for; {advice}")
    for line, point in points.items():
        if not system.covers(*point):
            raise PanolocError(f"line {line} lies outside the area that {system.name} is for")
    return system.projection(*_middle(points)), points


def _check_units(
    sheet: Sheet, system: System, axes: list[tuple[int, Axis]], points: dict[int, Point]
) -> None:
    for column, axis in axes:
        if axis.unit_m and not math.isclose(axis.unit_m, system.unit_m, rel_tol=_ONE_FOOT):
            raise PanolocError(
                f"column {sheet.header[column].strip()!r} is not in the unit of {system.name}, "
                f"the {system.unit}; name the CRS that has its unit"
            )
    altitude = find_columns(sheet.header, ANY_TABLE).get("altitude")
    if system.unit_m != 1 and altitude is not None and not stated_unit_m(sheet.header[altitude]):
        raise PanolocError(
            f"{system.name} is not in metres, so {sheet.header[altitude].strip()!r} may not be either; "
            "name it altitude_m or altitude_ft"
        )
    middle = _middle(points)
    if max(map(abs, middle)) <= 180 and 0 < max(math.dist(one, middle) for one in points.values()) < 1:
        raise PanolocError("the positions look like degrees; name their columns latitude and longitude")


def _middle(points: dict[int, Point]) -> Point:
    return median(x for x, _ in points.values()), median(y for _, y in points.values())


def _away_m(system: System, point: Point, datum: Datum | None) -> float:
    if not datum:
        return 0.0
    return float(distance_m(to_ecef(*system.roughly(*point)), to_ecef(datum.latitude, datum.longitude)))


def _rewrite_headings(
    sheet: Sheet, projection: Projection, points: dict[int, Point], found: dict[str, int]
) -> None:
    """A heading that counts from the table's own axes becomes a true one, unless the table has that too."""
    turns = {column: turn for column, title in enumerate(sheet.header) if (turn := grid_turn(title))}
    if "heading" in found and found["heading"] not in turns:
        if abs(convergence_deg := wrap_deg(projection.true_heading_deg(*_middle(points), 0))) >= 0.1:
            log.info(
                "%s: %r is from true north. If it is from grid north, %.1f° away, name it grid_heading",
                sheet.path,
                sheet.header[found["heading"]].strip(),
                abs(convergence_deg),
            )
        return
    if not turns:
        return
    column, turn = next(iter(turns.items()))
    title, headings_deg = sheet.header[column].strip(), {}
    if turn.is_yaw and "pitch" in found and sheet.cells(found["pitch"]):
        raise PanolocError(
            f"{sheet.path}: beside {title!r}, a positive pitch may be down, as in ROS, or up; "
            "give grid_heading, and a pitch that is positive upward"
        )
    for line, text in sheet.cells(column).items():
        if line in points:  # elsewhere the file's own position and heading serve
            try:
                grid_deg = turn.heading_deg(parse_degrees(text)[0])
            except PanolocError as error:
                raise PanolocError(
                    f"{sheet.path}, line {line}: {title} is {text!r}, which {error}"
                ) from error
            headings_deg[line] = projection.true_heading_deg(*points[line], grid_deg)
    log.info("%s: %r is turned into a heading from true north", sheet.path, title)
    sheet.replace(column, "heading", headings_deg)
