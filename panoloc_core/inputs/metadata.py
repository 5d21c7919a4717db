"""What a panorama's file says about its pose: EXIF, GPano XMP and benchmark file names."""

import math
import re
from dataclasses import dataclass, fields
from datetime import datetime, timezone
from functools import cache
from typing import Any

from defusedxml import ElementTree
from PIL import ExifTags, Image
from pygeomag import GeoMag

from panoloc_core.errors import PanolocError
from panoloc_core.geometry.geodesy import from_utm
from panoloc_core.geometry.sphere import Extent
from panoloc_core.inputs.accuracy import SIGMAS_IN_STATED_ERROR, sigma_from_radius

_GPANO = "{http://ns.google.com/photos/1.0/panorama/}"
GPS = ExifTags.GPS


@dataclass(frozen=True)
class Pose:
    """As much as one source knows."""

    position: tuple[float, float] | None = None
    altitude_m: float | None = None
    heading_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    sigma_m: float | None = None  # of the position, along one horizontal axis
    time_s: float | None = None

    def over(self, other: "Pose") -> "Pose":
        """This pose, with its gaps filled from `other`."""
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return Pose(*(theirs if mine is None else mine for mine, theirs in pairs))


def _number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError):
        return None


def pose_from_name(name: str) -> Pose:
    """From `@east@north@zone@band@latitude@longitude@id@tile@heading@pitch@roll@height@...@.jpg`."""
    if not name.startswith("@"):
        return Pose()
    parts = name.split("@")[1:-1] + [""] * 11
    east, north, zone, _, latitude, longitude, _, _, heading, pitch, roll = map(_number, parts[:11])
    position = None
    # Names keep centimetres of UTM, but often only five decimals of a degree.
    if east and north is not None and zone and parts[3]:
        position = from_utm(east, north, int(zone), parts[3])
    elif latitude is not None and longitude is not None:
        position = latitude, longitude
    return Pose(position, None, heading, pitch, roll)


def pose_from_exif(exif: Image.Exif) -> Pose:
    gps = exif.get_ifd(ExifTags.IFD.GPSInfo)

    def reference(tag: int) -> str:
        return str(gps.get(tag, "")).upper()[:1]

    def degrees(tag: int, reference_tag: int, hemispheres: str) -> float | None:
        parts = gps.get(tag)
        first, *rest = map(_number, parts if isinstance(parts, tuple) and parts else (parts,))
        if first is None or reference(reference_tag) not in set(hemispheres):
            return None
        value = first + sum((part or 0) / 60**place for place, part in enumerate(rest, 1))
        return value if reference(reference_tag) == hemispheres[0] else -value

    latitude = degrees(GPS.GPSLatitude, GPS.GPSLatitudeRef, "NS")
    longitude = degrees(GPS.GPSLongitude, GPS.GPSLongitudeRef, "EW")
    position = (
        None
        if latitude is None or longitude is None or reference(GPS.GPSStatus) == "V"
        else (latitude, longitude)
    )
    altitude_m, heading_deg = _number(gps.get(GPS.GPSAltitude)), _number(gps.get(GPS.GPSImgDirection))
    if altitude_m and gps.get(GPS.GPSAltitudeRef) in (1, b"\x01"):
        altitude_m = -altitude_m
    if heading_deg and reference(GPS.GPSImgDirectionRef) == "M":
        date = f"{gps.get(GPS.GPSDateStamp, '')} {exif.get(ExifTags.Base.DateTime, '')}"
        heading_deg = None if position is None else heading_deg + declination_deg(*position, date)
    # GPSDOP is no substitute: it is a ratio, not metres.
    sigma_m = sigma_from_radius(_number(gps.get(GPS.GPSHPositioningError)), SIGMAS_IN_STATED_ERROR)
    return Pose(position, altitude_m, heading_deg, sigma_m=sigma_m, time_s=_gps_time_s(gps))


def _gps_time_s(gps: dict[int, Any]) -> float | None:
    """The receiver's time is UTC. The camera's own clock is in no known zone, and may be minutes off."""
    try:
        day = datetime.strptime(gps[GPS.GPSDateStamp], "%Y:%m:%d").replace(tzinfo=timezone.utc)
        hours, minutes, seconds = map(float, gps[GPS.GPSTimeStamp])
    except (KeyError, TypeError, ValueError):
        return None
    return _number(day.timestamp() + 3600 * hours + 60 * minutes + seconds)


@cache
def _magnetic_model(epoch: int) -> GeoMag:
    return GeoMag(base_year=epoch)


def declination_deg(latitude: float, longitude: float, date: str) -> float:
    """How far east of true north a compass points, by the World Magnetic Model (2010 to 2029).

    Rounded to the model's accuracy, so that a stuck compass still reads the same from place to place.
    """
    found = re.search(r"20\d\d", date)
    year = min(max(int(found[0]) if found else 2025, 2010), 2029)
    return (
        round(2 * float(_magnetic_model(year // 5 * 5).calculate(latitude, longitude, 0, year + 0.5).d)) / 2
    )


def read_gpano(image: Image.Image) -> dict[str, str]:
    """GPano properties, whether they are written as attributes or as elements."""
    packet = image.info.get("xmp") or b""
    if b"ns.google.com/photos" not in packet:
        return {}
    try:
        root = ElementTree.fromstring(packet[packet.find(b"<") : packet.rfind(b">") + 1])
    except (ElementTree.ParseError, ValueError) as error:
        raise PanolocError(f"its GPano XMP is damaged ({error})") from error
    pairs = (pair for node in root.iter() for pair in (*node.attrib.items(), (node.tag, node.text or "")))
    return {name.removeprefix(_GPANO): text.strip() for name, text in pairs if name.startswith(_GPANO)}


def pose_from_gpano(gpano: dict[str, str]) -> Pose:
    return Pose(
        None, None, *(_number(gpano.get(f"Pose{angle}Degrees")) for angle in ("Heading", "Pitch", "Roll"))
    )


def extent_from_gpano(gpano: dict[str, str], width: int, height: int) -> Extent:
    """Where the image lies on the sphere. Only ratios count, so a resized file needs no new tags."""
    if (projection := gpano.get("ProjectionType", "equirectangular")).lower() != "equirectangular":
        raise PanolocError(f"its projection is {projection}, not equirectangular")

    def pixels(name: str, default: float) -> float:
        return _number(gpano.get(f"{name}Pixels")) or default

    crop_width, crop_height = pixels("CroppedAreaImageWidth", width), pixels("CroppedAreaImageHeight", height)
    full_width = pixels("FullPanoWidth", crop_width)
    full_height = pixels("FullPanoHeight", full_width / 2)
    if "CroppedAreaTopPixels" not in gpano:
        if abs(width / height - 2) > 0.04:
            raise PanolocError(
                f"{width}x{height} is not 2:1, and no GPano tags place it on the sphere as a crop"
            )
        return Extent()
    fits = 0 < crop_width <= 1.01 * full_width and 0 < crop_height <= 1.01 * full_height
    if not fits or abs(width / height * crop_height / crop_width - 1) > 0.02:
        raise PanolocError(
            f"it is {width}x{height}, but its GPano tags describe {crop_width:g}x{crop_height:g} "
            f"of {full_width:g}x{full_height:g}; was it cropped after they were written?"
        )
    across, down = 360 / full_width, 180 / full_height
    left_deg, top_deg = pixels("CroppedAreaLeft", 0) * across - 180, 90 - pixels("CroppedAreaTop", 0) * down
    return Extent(left_deg, top_deg, min(crop_width * across, 360), crop_height * down)
