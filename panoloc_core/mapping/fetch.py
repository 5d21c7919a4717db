"""Downloading the panoramas of an area into a folder that `map build` takes."""

import csv
import logging
import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from panoloc_core.errors import PanolocError, UnreadableImageError, about, build_extra, explain
from panoloc_core.files import claim_folder, replacing, resumable
from panoloc_core.geometry.geodesy import check_position, distance_m, to_ecef
from panoloc_core.geometry.nearness import cover
from panoloc_core.inputs.images import read_rgb
from panoloc_core.inputs.panoramas import MAX_PANORAMAS
from panoloc_core.inputs.tables import as_text, read_table
from panoloc_core.progress import track, track_parallel

with build_extra():
    import requests

    from panoloc_core.inputs.panoramax import TIMEOUT_S, Box, Picture, Server

log = logging.getLogger(__name__)

_MARKER = ".panoloc-fetch"
_COLUMNS = ("image", "latitude", "longitude", "heading", "pitch", "roll", "author", "licence")
_OPTIONAL_COLUMNS = ("sigma_m", "time")  # added to a table that lacks them
_LONGEST_M = 100_000  # a box's diagonal
_MOST_LISTED, _MOST_BYTES = 5_000_000, 200_000_000
_AT_ONCE, _MOST_FAILURES = 2, 6
_GONE = (401, 403, 404, 410)


@dataclass(frozen=True)
class Fetched:
    downloaded: int
    total: int  # in the folder
    failed: int
    not_open: int


def parse_box(text: str) -> Box:
    with about(f"--bbox {text}"):
        try:
            west, south, east, north = map(float, text.strip("[]() ").replace(",", " ").split())
        except ValueError as error:
            raise PanolocError("expected WEST,SOUTH,EAST,NORTH in degrees, with decimal points") from error
        check_position(south, west)
        check_position(north, east)
        if south >= north or not 0 < (east - west) % 360 < 180:
            raise PanolocError("it is empty; the order is WEST,SOUTH,EAST,NORTH")
        if (across_m := distance_m(to_ecef(south, west), to_ecef(north, east))) > _LONGEST_M:
            raise PanolocError(
                f"it is {across_m / 1000:.0f} km across, and at most {_LONGEST_M // 1000} are taken"
            )
    return west, south, east, north


def fetch_panoramas(box: Box, out: Path, url: str, spacing_m: float) -> Fetched:
    """What the folder holds stays, and new panoramas keep the spacing from it. Deleted ones stay away."""
    if not 0 <= spacing_m < math.inf:
        raise PanolocError(f"--spacing {spacing_m} is not a distance")
    server = Server(url)
    claim_folder(out, _MARKER)
    folder, (offered, closed) = _Folder(out), _search(server, box)
    if not offered:
        raise PanolocError(
            f"{url}: no openly licensed 360° picture in that box, whose order is WEST,SOUTH,EAST,NORTH"
            + f"; {closed} have another licence" * bool(closed)
        )
    left = [one for one in offered.values() if one.name not in folder.fetched]
    left.sort(key=lambda one: (one.taken, one.name), reverse=True)
    downloaded, failed = 0, 0
    with resumable(out):
        while wanted := _spread(
            folder.positions(), left, spacing_m
        ):  # again, for others in place of failures
            folder.expect(wanted)
            try:
                got = track_parallel(
                    partial(_download, server, folder, Counter()), wanted, "Downloading", _AT_ONCE
                )
            finally:
                folder.settle()
            tried, downloaded, failed = set(wanted), downloaded + sum(got), failed + len(got) - sum(got)
            left = [one for one in left if one not in tried]
    if failed and not folder.positions():
        raise PanolocError(f"{url}: none of its {failed} pictures could be downloaded")
    return Fetched(downloaded, len(folder.positions()), failed, closed)


class _Folder:
    """Its positions.csv, with any columns that the user has added, and the names that it has ever had."""

    def __init__(self, path: Path) -> None:
        self.path, self._table = path, path / "positions.csv"
        self._columns, self._rows = list(_COLUMNS), list[dict[str, object]]()
        if self._table.exists():
            with self._table.open(newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
                self._rows, self._columns = (
                    list(reader := csv.DictReader(file)),
                    list(reader.fieldnames or ()),
                )
            if not set(_COLUMNS) <= set(self._columns) or any(None in row for row in self._rows):
                raise PanolocError(
                    f"{self._table}: to go on, it needs commas and the columns {','.join(_COLUMNS)}"
                )
        self._columns += [column for column in _OPTIONAL_COLUMNS if column not in self._columns]
        self.settle()
        self.fetched = {*(path / _MARKER).read_text().split(), *(row["image"] for row in self._rows)}

    def positions(self) -> list[tuple[float, float]]:
        return list(filter(None, (row.position() for row in read_table(self._table)))) if self._rows else []

    def expect(self, pictures: list[Picture]) -> None:
        """Before they are downloaded, so that no picture is ever without its credit."""
        for one in pictures:
            cells = one.name, one.latitude, one.longitude, *one.angles_deg, as_text(one.author), one.licence
            optional = one.sigma_m and round(one.sigma_m, 3), as_text(one.taken)
            self._rows.append(dict(zip(_COLUMNS + _OPTIONAL_COLUMNS, cells + optional, strict=True)))
        self._write()

    def settle(self) -> None:
        """Drop the rows of the pictures that are not there."""
        self._rows = [row for row in self._rows if (self.path / str(row["image"])).is_file()]
        self._write()

    def remember(self, picture: Picture) -> None:
        with (self.path / _MARKER).open("a") as file:
            file.write(f"{picture.name}\n")

    def _write(self) -> None:
        with (
            replacing(self._table) as scratch,
            scratch.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
        ):
            (writer := csv.DictWriter(file, self._columns)).writeheader()
            writer.writerows(self._rows)


def _spread(had: list[tuple[float, float]], offered: list[Picture], spacing_m: float) -> list[Picture]:
    if not offered:
        return []
    points_m = to_ecef(*np.transpose(had + [(one.latitude, one.longitude) for one in offered]))
    wanted = [
        offered[n - len(had)] for n in cover(points_m, spacing_m, range(len(points_m)), len(had))[len(had) :]
    ]
    if len(had) + len(wanted) > MAX_PANORAMAS:
        raise PanolocError(
            f"{len(wanted)} panoramas, and a map holds at most {MAX_PANORAMAS}; raise --spacing"
        )
    return wanted


def _search(server: Server, box: Box) -> tuple[dict[str, Picture], int]:
    """The open pictures by name, and the number of others."""
    found = {}
    for picture in track(server.pictures(box), "Searching"):
        found[picture.name] = picture
        if len(found) > _MOST_LISTED:
            raise PanolocError(
                f"the box holds over {_MOST_LISTED} pictures; fetch it in parts, into one folder"
            )
    offered = {name: one for name, one in found.items() if one.is_open}
    return offered, len(found) - len(offered)


def _download(server: Server, folder: _Folder, failures: Counter[str], picture: Picture) -> bool:
    """A picture that fails is skipped. `failures` counts each host's in a row, and too many stop the run."""
    host = urlsplit(picture.url).netloc
    try:
        with server.session.get(picture.url, stream=True, timeout=TIMEOUT_S) as answer:
            if answer.status_code in _GONE:
                raise UnreadableImageError(f"HTTP {answer.status_code}")
            answer.raise_for_status()
            with replacing(folder.path / picture.name) as scratch:
                with scratch.open("wb") as file:
                    for block in answer.iter_content(1 << 16):
                        if file.write(block) and file.tell() > _MOST_BYTES:
                            raise UnreadableImageError(f"it has over {_MOST_BYTES // 10**6} MB")
                read_rgb(scratch, 64)
    except (UnreadableImageError, requests.RequestException, ValueError) as error:
        failures[host] += isinstance(error, requests.RequestException)
        if failures[host] >= _MOST_FAILURES:
            raise PanolocError(
                f"{host} keeps failing ({explain(error)}); the same command goes on"
            ) from error
        log.warning("Skipped %s: %s", picture.url, explain(error))
        return False
    failures[host] = 0
    folder.remember(picture)
    return True
