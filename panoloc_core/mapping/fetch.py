"""Downloading the panoramas of an area into a folder that `map build` takes."""

import csv
import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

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
_LONGEST_M = 100_000  # a box's diagonal
_MOST_LISTED, _MOST_BYTES = 5_000_000, 200_000_000
_AT_ONCE = 2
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
    """What the folder already holds stays, and new panoramas keep the spacing from it."""
    if not 0 <= spacing_m < math.inf:
        raise PanolocError(f"--spacing {spacing_m} is not a distance")
    server, table = Server(url), out / "positions.csv"
    claim_folder(out, _MARKER)
    rows = [row for row in (read_table(table) if table.exists() else ()) if (out / row.image).exists()]
    offered, closed = _search(server, box)
    if not offered:
        raise PanolocError(
            f"{url}: no openly licensed 360° picture in that box, whose order is WEST,SOUTH,EAST,NORTH"
            + f"; {closed} have another licence" * bool(closed)
        )
    for row in rows:
        offered.pop(row.image, None)
    newest = sorted(offered.values(), key=lambda one: (one.taken, one.name), reverse=True)
    had = list(filter(None, (row.position() for row in rows)))
    points_m = to_ecef(*np.transpose(had + [(one.latitude, one.longitude) for one in newest]))
    spread = cover(points_m, spacing_m, range(len(points_m)))
    wanted = [newest[number - len(had)] for number in spread if number >= len(had)]
    if len(rows) + len(wanted) > MAX_PANORAMAS:
        raise PanolocError(
            f"{len(wanted)} panoramas, and a map holds at most {MAX_PANORAMAS}; raise --spacing"
        )

    kept = [[row.cells.get(name, "") for name in _COLUMNS] for row in rows]
    with resumable(out):
        _write(table, kept, wanted)  # first, so that no picture is ever without its credit
        got = track_parallel(lambda one: _download(server, one, out), wanted, "Downloading", _AT_ONCE)
        _write(table, kept, (one for one, whole in zip(wanted, got, strict=True) if whole))
    if not kept and not any(got):
        table.unlink()
        raise PanolocError(f"{url}: none of its {len(wanted)} pictures could be downloaded")
    return Fetched(sum(got), len(kept) + sum(got), len(got) - sum(got), closed)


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


def _write(table: Path, rows: list[list[str]], pictures: Iterable[Picture]) -> None:
    with replacing(table) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        (writer := csv.writer(file)).writerows([_COLUMNS, *rows])
        writer.writerows(
            (one.name, one.latitude, one.longitude, *one.angles_deg, as_text(one.author), one.licence)
            for one in pictures
        )


def _download(server: Server, picture: Picture, out: Path) -> bool:
    """A picture that is gone or damaged is skipped. A server that goes on failing stops the run."""
    try:
        with server.session.get(picture.url, stream=True, timeout=TIMEOUT_S) as answer:
            if answer.status_code in _GONE:
                raise UnreadableImageError(f"HTTP {answer.status_code}")
            answer.raise_for_status()
            with replacing(out / picture.name) as scratch:
                with scratch.open("wb") as file:
                    for block in answer.iter_content(1 << 16):
                        if file.write(block) and file.tell() > _MOST_BYTES:
                            raise UnreadableImageError(f"it has over {_MOST_BYTES // 10**6} MB")
                read_rgb(scratch, 64)
    except (UnreadableImageError, requests.exceptions.ChunkedEncodingError, ValueError) as error:
        log.warning("Skipped %s: %s", picture.url, explain(error))
        return False
    except requests.RequestException as error:
        raise PanolocError(f"{picture.url}: {explain(error)}; the same command goes on from here") from error
    return True
