"""A folder of panoramas, and the pose of each."""

import filecmp
import logging
import math
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import ExifTags

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError, about
from panoloc_core.geometry.geodesy import check_position, distance_m, to_ecef
from panoloc_core.geometry.sphere import Extent
from panoloc_core.inputs import metadata
from panoloc_core.inputs.eastings import Georeference
from panoloc_core.inputs.images import find_images, open_image, upright_size
from panoloc_core.inputs.positions import Listing, read_positions
from panoloc_core.progress import track

log = logging.getLogger(__name__)

MAX_PANORAMAS = 250_000
_ELSEWHERE_M = 20_000
_SAME_POSITION_M = 1.0  # a table that copies EXIF may round it to five decimals
_SHOWN = 20
_FILES_COMPARED = 30
_FAR_FROM_FILE_M = 100.0  # more than a camera's receiver is usually off, and less than an old datum is


@dataclass(frozen=True)
class Panorama:
    path: Path
    name: str  # its path inside the folder
    position: tuple[float, float]
    altitude_m: float | None
    heading_deg: float | None  # as recorded, which may be wrong
    pitch_deg: float
    roll_deg: float
    extent: Extent
    camera_model: str
    credit: tuple[str, str] = ("", "")  # author and licence
    sigma_m: float | None = None  # of the position along one horizontal axis, where its source records that
    time_s: float | None = None  # when it was taken: Unix time, unless its bag or table has another clock
    conversion_sigma_m: float | None = None  # what converting it added; None unless it was in eastings

    def digest(self, of_file: int) -> int:
        """A checksum of all that a map takes from it, given the CRC-32 of its file."""
        pose = (*self.position, self.altitude_m, self.heading_deg, self.pitch_deg, self.roll_deg)
        return zlib.crc32(ascii((pose, self.credit)).encode(), of_file)


class Skipped(dict[str, str]):
    """Why each panorama was left out."""

    def add(self, name: str, reason: object) -> None:
        self[name] = str(reason)
        if len(self) <= _SHOWN:
            log.warning("Skipped %s: %s", name, reason)
        elif len(self) == _SHOWN + 1:
            log.warning("More are skipped; 'panoloc map check' will list them")

    def require(self, source: Path, left: int) -> None:
        if not left:
            name, reason = next(reversed(self.items()))
            raise PanolocError(
                f"{source}: no usable panorama; {len(self)} skipped, the last being {name}: {reason}"
            )


def read_panoramas(
    folder: Path, positions: Path | None, skipped: Skipped, georeference: Georeference | None = None
) -> list[Panorama]:
    """Each value comes from the first that has it: the table, the file's name, GPano XMP, EXIF."""
    if not folder.is_dir():
        raise PanolocError(f"{folder}: not a folder of panoramas")
    paths = {path.relative_to(folder).as_posix(): path for path in find_images(folder)}
    if not paths:
        raise PanolocError(f"{folder}: no images in this folder")
    if len(paths) > MAX_PANORAMAS:
        raise PanolocError(f"{folder}: {len(paths)} images, and a map holds at most {MAX_PANORAMAS}")
    positions = positions or next(
        (p for p in sorted(folder.iterdir()) if p.name.lower() == "positions.csv"), None
    )
    georeference, listed = georeference or Georeference(), dict[str, Listing]()
    if positions:
        listed = read_positions(positions, list(paths), skipped.add, georeference)
        with about(positions):
            _check_conversion(listed, paths)
    else:
        georeference.refuse_crs(folder)
    table_has_times = any(listing.pose.time_s is not None for listing in listed.values())
    panoramas: list[Panorama] = []
    for name, path in track(paths.items(), "Reading metadata", len(paths)):
        try:
            panorama = _read(path, name, listed.get(name, Listing()), table_has_times)
            if panoramas and ((last := panoramas[-1]).position, last.path.parent, last.extent) == (
                panorama.position,
                path.parent,
                panorama.extent,
            ):
                raise PanolocError(
                    f"it repeats the position of {last.name}, as receivers do that have lost their fix"
                )
            panoramas.append(panorama)
        except PanolocError as error:
            skipped.add(name, error)
    return _without_copies(without_swapped(panoramas, skipped), skipped) if panoramas else []


def without_swapped(
    panoramas: list[Panorama], skipped: Skipped, others_m: Array | None = None
) -> list[Panorama]:
    """A swapped one lies far from most of the others, and among them once it is swapped back."""
    degrees = np.array([one.position for one in panoramas])
    given_m, swapped_m = to_ecef(*degrees.T), to_ecef(degrees[:, 1].clip(-90, 90), degrees[:, 0])
    middle_m = np.median(given_m if others_m is None else others_m, axis=0)
    far_m, near_m = distance_m(given_m, middle_m), distance_m(swapped_m, middle_m)
    for index in np.flatnonzero((far_m > _ELSEWHERE_M) & (near_m < np.minimum(_ELSEWHERE_M, far_m / 10))):
        skipped.add(panoramas[index].name, "its latitude and longitude are swapped, to judge by the others'")
    return [one for one in panoramas if one.name not in skipped]


def _without_copies(panoramas: list[Panorama], skipped: Skipped) -> list[Panorama]:
    """One picture at two positions stays, as either may be right. Each then keeps the other from a fix."""
    sizes = [one.path.stat().st_size for one in panoramas]
    repeats, firsts, twins = Counter(sizes), dict[tuple[object, ...], Panorama](), 0
    for one, size in zip(panoramas, sizes, strict=True):
        if repeats[size] > 1:
            with one.path.open("rb") as file:  # a block tells nearly all apart
                file.seek(size // 2)
                picture = size, zlib.crc32(file.read(4096))
            here, first = (
                firsts.setdefault(key, one) for key in ((picture, one.position, one.heading_deg), picture)
            )
            if here is not one and filecmp.cmp(here.path, one.path, shallow=False):
                skipped.add(one.name, f"it is a copy of {here.name}")
            elif first is not one and twins < _SHOWN and filecmp.cmp(first.path, one.path, False):
                twins += 1
                log.warning("%s is a copy of %s, but has another pose", one.name, first.name)
    return [one for one in panoramas if one.name not in skipped]


def _read(path: Path, name: str, listing: Listing, table_has_times: bool) -> Panorama:
    with open_image(path) as image:
        exif, gpano, size = image.getexif(), metadata.read_gpano(image), upright_size(image)
        from_exif, from_gpano = metadata.pose_from_exif(exif), metadata.pose_from_gpano(gpano)
    extent = metadata.extent_from_gpano(gpano, *size)
    if from_gpano.heading_deg == 0 and from_exif.heading_deg:  # 0 is what cameras without a compass write
        from_gpano = replace(from_gpano, heading_deg=None)
    own = metadata.pose_from_name(path.name).over(from_gpano).over(from_exif)
    pose = listing.pose.over(own)
    if pose.position is None:
        raise PanolocError("no position in its EXIF, its name or a table; list it in positions.csv")
    if pose.position == (0, 0):
        raise PanolocError("its position is 0, 0, which receivers write when they have no fix")
    check_position(*pose.position)
    if own.position:
        _check_against_file(pose.position, own.position)
    heading_deg = None if pose.heading_deg is None else pose.heading_deg % 360
    tilt_deg = pose.pitch_deg or 0.0, pose.roll_deg or 0.0
    if abs(tilt_deg[0]) > 60:
        raise PanolocError(f"its pitch is {tilt_deg[0]:g}°; pitch must count from the horizon")
    camera_model = str(exif.get(ExifTags.Base.Model, ""))
    # EXIF's accuracy is that of EXIF's position, not of a corrected one.
    sigma_m = pose.sigma_m if _is_same(pose.position, from_exif.position) else listing.pose.sigma_m
    time_s = listing.pose.time_s if table_has_times else own.time_s  # one clock for the whole folder
    return Panorama(
        path,
        name,
        pose.position,
        pose.altitude_m,
        heading_deg,
        *tilt_deg,
        extent,
        camera_model,
        listing.credit,
        sigma_m,
        time_s,
        listing.conversion_sigma_m,
    )


def _check_conversion(listed: dict[str, Listing], paths: dict[str, Path]) -> None:
    """Eastings in the wrong zone, or from the wrong origin, look right. Only the files' GPS tags show it."""
    converted = [name for name, listing in listed.items() if listing.conversion_sigma_m is not None]
    pairs = []
    for name in converted[:: len(converted) // _FILES_COMPARED + 1]:
        with suppress(PanolocError), open_image(paths[name]) as image:
            own, given = metadata.pose_from_exif(image.getexif()).position, listed[name].pose.position
            if own and given and own != (0, 0):
                pairs.append((own, given))
    if len({own for own, _ in pairs}) < 2:  # a receiver without a fix repeats its last position
        return
    # Without signs, as the files may lack their south or west.
    own_m, given_m = (to_ecef(*np.abs(side).T) for side in zip(*pairs, strict=True))
    if (apart_m := np.median(distance_m(own_m, given_m))) > _FAR_FROM_FILE_M:
        raise PanolocError(
            f"its positions lie {apart_m:.0f} m from those in the files' GPS tags; check --crs, --datum and "
            "the order of the columns, or if the tags are wrong, give latitude and longitude"
        )


def _check_against_file(listed: tuple[float, float], own: tuple[float, float]) -> None:
    """Refuse a position that is far from the file's own, and near it once a common slip is undone."""
    latitude, longitude = listed
    near_deg = math.dist(own, listed) / 10 - 0.001  # so none within about a kilometre is refused
    if math.dist(own, (longitude, latitude)) < near_deg:
        raise PanolocError("the table has its latitude and longitude swapped, to judge by the file's own")
    # Only this way round: a table may well be there to mend files that lack their south or west.
    signed = [-abs(value) if of_file < 0 else value for value, of_file in zip(listed, own, strict=True)]
    if math.dist(own, signed) < near_deg:
        raise PanolocError("the table lacks the minus sign of south or west, to judge by the file's own")


def _is_same(position: tuple[float, float], other: tuple[float, float] | None) -> bool:
    if other is None or position == other:
        return other is not None
    return bool(distance_m(to_ecef(*position), to_ecef(*other)) < _SAME_POSITION_M)
