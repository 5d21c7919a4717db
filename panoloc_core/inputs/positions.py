"""A table of the panoramas' poses, matched to their files."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from panoloc_core.errors import PanolocError
from panoloc_core.inputs.accuracy import SIGMAS_IN_STATED_ERROR
from panoloc_core.inputs.eastings import Georeference
from panoloc_core.inputs.metadata import Pose
from panoloc_core.inputs.tables import Row, log_columns, read_table
from panoloc_core.inputs.times import read_stamps_ns

log = logging.getLogger(__name__)

_BESIDE_POSITION = ("altitude", "heading", "pitch", "roll")
_USED = ("latitude", "longitude", *_BESIDE_POSITION, "sigma", "time", "date", "author", "licence")


@dataclass(frozen=True)
class Listing:
    """What the table says of one panorama."""

    pose: Pose = field(default_factory=Pose)
    credit: tuple[str, str] = ("", "")  # author and licence
    conversion_sigma_m: float | None = None  # what converting it added; None unless it was in eastings


def read_positions(
    table: Path, names: list[str], skip: Callable[[str, str], None], georeference: Georeference
) -> dict[str, Listing]:
    """The listings by file name. `skip` is told of each row that has no file, and why."""
    rows = read_table(table, of_panoramas=True, georeference=georeference)
    poses = [Pose(row.position(), *map(row.number, _BESIDE_POSITION)) for row in rows]
    titles = rows[0].titles
    if titles.keys() <= {"image", "time", "date"} or ("latitude" in titles) != ("longitude" in titles):
        raise PanolocError(f"{table}: it needs latitude and longitude columns, or a heading column")
    log_columns(rows, _USED)
    projection = rows[0].columns.projection
    conversion_sigma_m = projection.accuracy_m / SIGMAS_IN_STATED_ERROR if projection else None

    files, listings, first_poses = _Files(names), dict[str, Listing](), dict[str, Pose]()
    for row, pose, sigma_m, time_s in zip(rows, poses, _sigmas_m(rows), _times_s(rows), strict=True):
        found = files.matching(row.image)
        if len(found) > 1:
            raise PanolocError(f"{row.where}: {row.image} could be {found[0]} or {found[1]}; give its path")
        if not found:
            skip(row.image, f"{row.where} lists it, but there is no such image")
        elif first_poses.setdefault(found[0], pose) != pose:
            raise PanolocError(f"{row.where}: {row.image} is listed twice, with different poses")
        else:
            credit = row.text("author"), row.text("licence")
            whole = replace(pose, sigma_m=sigma_m, time_s=time_s)
            listings.setdefault(
                found[0], Listing(whole, credit, conversion_sigma_m if pose.position else None)
            )
    return listings


def _sigmas_m(rows: list[Row]) -> list[float | None]:
    """A map can do without them, and a column named "accuracy" may hold words."""
    try:
        sigmas_m = [row.number("sigma") for row in rows]
    except PanolocError as error:
        log.warning("Not using the column %r: %s", rows[0].titles["sigma"], error)
        return [None] * len(rows)
    return [sigma_m if sigma_m and sigma_m > 0 else None for sigma_m in sigmas_m]  # 0 and -1 mean unknown


def _times_s(rows: list[Row]) -> list[float | None]:
    """A map can do without these too."""
    try:
        return [None if stamp_ns is None else stamp_ns / 10**9 for stamp_ns in read_stamps_ns(rows)]
    except PanolocError as error:
        log.warning("Not using the column %r: %s", rows[0].titles["time"], str(error).rsplit("; ", 1)[0])
        return [None] * len(rows)


class _Files:
    """Finds files by the longest end of their paths, whatever the case, with or without extension."""

    def __init__(self, names: list[str]) -> None:
        self._names = set(names)
        self._by_whole = defaultdict[str, list[str]](list)
        self._by_ending = defaultdict[str, list[str]](list)
        for name in names:
            for depth, ending in enumerate(_endings(name)):
                for key in (ending, ending.rpartition(".")[0]):
                    (self._by_ending if depth else self._by_whole)[key].append(name)

    def matching(self, written: str) -> list[str]:
        """One whole path must be the end of the other: "day1/1.jpg" is not "day2/1.jpg"."""
        if written in self._names:
            return [written]
        endings = _endings(written)
        whole = next(filter(None, map(self._by_whole.get, endings)), None)
        return whole or self._by_ending.get(endings[0] if endings else "", [])


def _endings(name: str) -> list[str]:
    parts = PurePosixPath(normalize("NFC", name).casefold()).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]
