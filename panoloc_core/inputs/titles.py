"""What the title of a table's column says about a pose: the quantity, its unit, and any reason for doubt."""

import math
import re
from dataclasses import dataclass

from panoloc_core.errors import PanolocError
from panoloc_core.inputs.accuracy import SIGMAS_IN_STATED_ERROR


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# The words that name each quantity.
_QUANTITIES = {
    "latitude": _set("latitude lat latitud latitudine breitengrad"),
    "longitude": _set("longitude lon lng long longitud longitudine längengrad"),
    "heading": _set("heading hdg azimuth azimut bearing direction"),
    "altitude": _set("altitude alt"),
    "pitch": _set("pitch"),
    "roll": _set("roll"),
    "hfov": _set("hfov fov"),
}
# Words that may stand beside those, and change nothing.
_NEUTRAL = _set(
    "deg degree degrees decimal dd dms in angle exif pose camera cam image img photo pano gt true"
)
_OF_RECEIVERS = _set("gps gnss rtk ppk")  # not neutral in a heading: a receiver's "heading" is its course
_GEODETIC = _NEUTRAL | _OF_RECEIVERS | _set("wgs 84 1984 epsg 4326 pos position positive")
_METRES = _set("m metre metres meter meters")
_RADIANS = _set("rad radian radians")
_MAGNETIC = _set("magnetic mag magn m")
_ANGLE_UNITS = dict.fromkeys(_RADIANS, math.degrees(1))
_LENGTH_UNITS = {"ft": 0.3048, "feet": 0.3048, "cm": 0.01, "mm": 0.001}
_MAY_QUALIFY = {
    "latitude": _GEODETIC | _RADIANS | _set("y n s north south"),
    "longitude": _GEODETIC | _RADIANS | _set("x e w east west"),
    "heading": _NEUTRAL | _MAGNETIC | _set("compass t n north from clockwise cw"),
    "altitude": _GEODETIC | _METRES | frozenset(_LENGTH_UNITS),
    "pitch": _NEUTRAL | _RADIANS,
    "roll": _NEUTRAL | _RADIANS,
    "hfov": _NEUTRAL | _RADIANS,
}
_REFERENCE = _set("ref reference dir direction hemisphere hem")  # "lon_dir" holds the E or W of "lon"
_UNCERTAINTY = _set("sigma std stdev stddev sd var variance error err accuracy acc rate")

# Words that make a column unreadable even if the rest of its title is plain.
_OTHER_UNITS = _set("gon grad grads gradians mil mils mrad semicircles microdegrees nmea ddmm dddmm ft feet")
_OTHER_DATUMS = _set("gcj bd osgb ed tokyo utm")
# A heading in radians mostly counts anticlockwise from east, as in ROS.
_OTHER_NORTHS = _RADIANS | _set("ccw anticlockwise counterclockwise anti counter enu grid")
_OTHER_ZEROS = re.compile(
    r"from (east|south)|\b0\W*(east|south)(?!\W*(90|180))|(east|south)\W*0\b|relative(?!.*north)",
    re.IGNORECASE,
)

_AXES = _set("x y tx ty east north easting northing eastings northings")
_BESIDE_AXES = _GEODETIC | _METRES | _set("point coord coordinate utm ecef enu local map world")
_EASTS, _NORTHS = _set("east easting eastings rechtswert"), _set("north northing northings hochwert")
_OF_GRIDS = _set("grid zone lambert l bng os osgb lv rd gk etrs nad mga us survey")  # as in "X_L93"
_BESIDE_GRID_AXES = (_BESIDE_AXES - {"ecef"}) | _OF_GRIDS | _METRES | frozenset(_LENGTH_UNITS)
_PAIRS = _set("position coordinates coords coord location geometry geom wkt latlon latlng lonlat gps")
_TURNS = _set("yaw theta psi kappa qz qw")
_COURSES = _set("course cog")
_VAGUE_TURNS = _set("orientation rotation angle track dir")
# ExifTool's tags that sound like the camera's pose, and by their definition are not.
_NOT_THE_CAMERAS = re.compile(r"GPSTrack|GPSDest|InitialViewHeading")

A_NUMBER = re.compile(r"^[^A-Za-z]*\d|^[NSEW] ?\d")
_TWO_DECIMALS = re.compile(r"\d[.,]\d.*\d[.,]\d|°.*°")  # "12 High Street" is a location too
_OVER_ONE_DIGIT = re.compile(r"^-?\d[\d.,]")  # EXIF's orientation is 1 to 8

_AS_POSITION = "give degrees on WGS 84 in columns named latitude and longitude"
_AS_EASTINGS = (
    "or say what they count from: --crs with a code such as EPSG:2154, or --crs map for metres east and "
    "north of the map's datum, which 'map build --datum' sets"
)
_AS_GRID_YAW = (
    "Beside eastings and northings, 'yaw_enu_rad' and 'yaw_enu_deg' are read as anticlockwise from east"
)
_AS_HEADING = "give the degrees by which the image's centre is clockwise from true north, as 'heading'"


@dataclass(frozen=True)
class Meaning:
    """How to read a column's numbers."""

    scale: float = 1.0  # to degrees or metres
    reference: str = ""  # S or W if it counts that way, M if from magnetic north
    problem: str = ""  # why it cannot be read, with the remedy


@dataclass(frozen=True)
class Lookalike:
    """A column that may hold a position or a heading, though its title does not say how."""

    quantity: str  # "latitude" stands for the whole position
    problem: str
    evidence: re.Pattern[str] | None = A_NUMBER  # a cell that bears the title out; None if none can


@dataclass(frozen=True)
class Axis:
    """A column of eastings or northings."""

    direction: str  # east or north
    is_letter: bool  # only x or y says so
    unit_m: float | None  # if the title states one


@dataclass(frozen=True)
class GridTurn:
    """A column of angles that count from the axes of the eastings and northings."""

    is_yaw: bool  # anticlockwise from the easting's, rather than clockwise from the northing's
    unit_deg: float = 1.0

    def heading_deg(self, value: float) -> float:
        """Clockwise from grid north."""
        if abs(degrees := value * self.unit_deg) > 360.01:
            raise PanolocError("is more than a whole turn")
        return 90 - degrees if self.is_yaw else degrees


def words(title: str) -> frozenset[str]:
    """Of "GPSLatitude", "lat_wgs84" and "Longitude (°W)" alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower()
    spaced = re.sub(r"latitude|longitude|heading|azimuth|bearing|yaw|gps|gnss|wgs", r" \g<0> ", spaced)
    return frozenset(re.findall(r"[^\W\d_]+|\d+", spaced.replace("\N{MASCULINE ORDINAL INDICATOR}", " ")))


def plain_quantity(title: str) -> str | None:
    """The column that a title names, if each of its words is understood."""
    said = words(title)
    for quantity, names in _QUANTITIES.items():
        rest = said - names - _MAY_QUALIFY[quantity]
        if said & names and not rest:
            return quantity
        if said & names and rest <= _REFERENCE:
            return f"{quantity}ref"
    return "sigma" if _is_accuracy(said) else None


def _is_accuracy(said: frozenset[str]) -> bool:
    names = _set("sigma accuracy")
    qualifiers = (
        _OF_RECEIVERS | _METRES | _set("horizontal horiz h xy pos position") | frozenset(_LENGTH_UNITS)
    )
    return bool(said & names) and said <= names | qualifiers


def meaning(quantity: str, title: str) -> Meaning:
    """Of a column that is taken for `quantity`."""
    said = words(title)
    if quantity in ("altitude", "sigma"):
        scale = _unit(said, _LENGTH_UNITS)
        is_stated_error = quantity == "sigma" and "sigma" not in said
        return Meaning(scale / SIGMAS_IN_STATED_ERROR if is_stated_error else scale)
    if quantity not in _QUANTITIES:
        return Meaning()
    if quantity == "heading":
        if said & (_OTHER_NORTHS | _OTHER_UNITS) or _OTHER_ZEROS.search(title):
            return Meaning(problem=f"may not be in degrees clockwise from true north; {_AS_HEADING}")
        return Meaning(reference="M" if said & _MAGNETIC else "")
    if said & _OTHER_UNITS or re.search(r"(?<![a-z])e-?[67]\b", title.lower()):
        return Meaning(problem="must be in degrees")
    if quantity in ("latitude", "longitude") and said & _OTHER_DATUMS:
        return Meaning(problem=f"is not on WGS 84; {_AS_POSITION}")
    return Meaning(_unit(said, _ANGLE_UNITS), _counted_towards(quantity, title))


def _unit(said: frozenset[str], units: dict[str, float]) -> float:
    return next((scale for unit, scale in units.items() if unit in said), 1.0)


def _counted_towards(quantity: str, title: str) -> str:
    """W for "Longitude (°W)", but nothing for "Longitude (E/W)" or "Longitude (west negative)"."""
    if quantity not in ("latitude", "longitude"):
        return ""
    usual, other = ("north", "south") if quantity == "latitude" else ("east", "west")
    said, name = words(title), f"(?:{other}|{other[0]})"
    if {"m", "s"} <= said:  # "Latitude (d m s)"
        return ""
    called_positive = re.search(
        rf"\b{name}(\+| is positive| positive)|(positive |\B\+){name}\b", title.lower()
    )
    called_negative = said & _set("negative neg minus") or re.search(
        rf"\b{name} ?-|\B-{name}\b", title.lower()
    )
    named_alone = said & {other, other[0]} and not said & {usual, usual[0]}
    return other[0].upper() if called_positive or (named_alone and not called_negative) else ""


def lookalike(title: str) -> Lookalike | None:
    """For a column that is not read."""
    said = words(title)
    if said & (_UNCERTAINTY | {"ref"}):
        return None
    if _NOT_THE_CAMERAS.search(title):
        return Lookalike("heading", "", None)
    if said & (_QUANTITIES["latitude"] | _QUANTITIES["longitude"]) or "hemisphere" in said:
        return Lookalike("latitude", f"may not be the camera's position in degrees; {_AS_POSITION}")
    if (said & _AXES and said <= _AXES | _BESIDE_AXES) or (len(title) > 1 and grid_axis(title)):
        return Lookalike("latitude", f"may be in metres or in degrees; {_AS_POSITION}, {_AS_EASTINGS}")
    if said & _PAIRS and said <= _PAIRS | _BESIDE_AXES:
        return Lookalike("latitude", f"may hold a position in either order; {_AS_POSITION}", _TWO_DECIMALS)
    if said & _TURNS:
        problem = f"may count from east or from north, either way round; {_AS_HEADING}. {_AS_GRID_YAW}"
        return Lookalike("heading", problem)
    if said & _COURSES:
        return Lookalike(
            "heading", f"is the direction of travel, which the camera may not face; {_AS_HEADING}"
        )
    vague = f"may not be the camera's compass heading in degrees; {_AS_HEADING}"
    if said & _QUANTITIES["heading"] or "compass" in said:
        return Lookalike("heading", vague)
    if said & _VAGUE_TURNS and said <= _VAGUE_TURNS | _NEUTRAL | _RADIANS | _OF_RECEIVERS:
        return Lookalike("heading", vague, _OVER_ONE_DIGIT)
    return None


def grid_axis(title: str) -> Axis | None:
    """Of "Easting (ft)", "utm_n" and "X_L93" alike. In "X (north)", the word beats the letter."""
    said = frozenset(word for word in words(title) if not word.isdigit())
    if not said <= _EASTS | _NORTHS | _set("x y e n") | _BESIDE_GRID_AXES:
        return None
    initials = [({"e"}, {"n"})] * (not said & _set("image img photo pano camera cam"))  # "photo n" is a count
    for easts, norths in ((_EASTS, _NORTHS), ({"x"}, {"y"}), *initials):
        if bool(said & easts) != bool(said & norths):
            return Axis("east" if said & easts else "north", "x" in easts, stated_unit_m(title))
    return None


def stated_unit_m(title: str) -> float | None:
    units = _LENGTH_UNITS | dict.fromkeys(_METRES, 1.0)
    return next((units[word] for word in sorted(words(title)) if word in units), None)


def grid_turn(title: str) -> GridTurn | None:
    """A yaw must state its convention and its unit: ROS's and a drone's are both just called "yaw"."""
    said, degrees = words(title), _set("deg degree degrees")
    if "grid" in said and said & _QUANTITIES["heading"]:
        rest = said - _QUANTITIES["heading"] - _set("grid north from clockwise cw")
        return GridTurn(is_yaw=False) if rest <= _NEUTRAL - {"true"} else None
    unit = said - {"yaw", "enu"}
    if {"yaw", "enu"} < said and (unit <= _RADIANS or unit <= degrees):
        return GridTurn(is_yaw=True, unit_deg=_unit(unit, _ANGLE_UNITS))
    return None


def is_minutes_of(title: str, degrees_title: str) -> bool:
    """Whether the two are halves of one angle, such as "lat_min" and "lat_deg"."""
    said, other = words(title), words(degrees_title)
    same_axis = any(
        said & _QUANTITIES[axis] and other & _QUANTITIES[axis] for axis in ("latitude", "longitude")
    )
    return same_axis and bool(said & _set("min minutes")) and bool(other & _set("deg degrees"))
