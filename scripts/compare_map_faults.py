"""What faults of a survey, or of a map's files, do to the fixes.

    python scripts/compare_map_faults.py PANORAMAS QUERIES.csv WORK [--fault NAME ...]
        [--count N --round ROW] [--off-map OFF_MAP.csv]
    python scripts/compare_map_faults.py town - WORK --fault lag
    python scripts/compare_map_faults.py LARGE_MAP QUERIES.csv WORK --fault holes

Each fault is made on a copy of the panoramas, or of the `--count` nearest to one row of the queries, and a
map is built from that. The queries within 10 m of it are localized frame by frame. The fault "none" also
gets those over 25 m from it, and `--off-map`. "town" is a survey round a corner of the synthetic town.
"""

import csv
import logging
import re
import shutil
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Annotated

import av
import cv2
import numpy as np
import typer
from PIL import Image
from scipy.ndimage import gaussian_filter

from panoloc_core import BuildConfig, Camera, Config, Localizer, PanolocError, add_panoramas, build_map
from panoloc_core.evaluate.metrics import error_m, misleads
from panoloc_core.geometry.geodesy import Datum, distance_m, to_ecef
from panoloc_core.inputs.frame import Truth
from panoloc_core.inputs.panoramas import Skipped, read_panoramas
from panoloc_core.town.dataset import DATUM, Station, drive_stations, render_frame, render_panorama
from panoloc_core.town.layout import Town

ON_MAP_M, OFF_MAP_M = 10.0, 25.0
DRIFT_M, DRIFT_LENGTH_M = 8.0, 60.0  # the root mean square of the error, and over how far it changes
ADDED_OFF_M, ADDED_SIGMA_M = 12.0, 8.0
LAG_S = 1.5  # the town's panoramas are a second and 8 m apart
LARGE_BYTES = 64_000_000
CAUSES = {
    "askew-60": "share an offset",
    "askew-180": "share an offset",
    "half-askew": "share an offset",
    "roof": "fixed in the camera",
    "drift": r"positions .* drift",
    "stated-drift": r"positions .* (drift|accurate)",
    "added": r"positions .* (drift|accurate)",
    "lag": r"positions .* (lag|lead)",
    "holes": "damaged",
}


@dataclass(frozen=True)
class Query:
    image: Path
    truth: Truth
    hfov_deg: float

    @property
    def ecef_m(self):
        return to_ecef(self.truth.latitude, self.truth.longitude)


class Messages(logging.Handler):
    def __init__(self):
        super().__init__(logging.WARNING)
        self.lines = []

    def emit(self, record):
        self.lines.append(record.getMessage())


def read_queries(table):
    with table.open(newline="") as file:
        return [
            Query(
                table.parent / row["image"],
                Truth(float(row["latitude"]), float(row["longitude"])),
                float(row["hfov"]),
            )
            for row in csv.DictReader(file)
        ]


def write_table(path, rows, *more):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("image", "latitude", "longitude", "heading", *more), *rows])


def render_town(folder):
    """26 panoramas round one corner, and frames from between them."""
    town = Town.generate(3, 2)
    stations, panoramas, frames = drive_stations(town, 8.0)[:26], [], []
    (folder / "map").mkdir(parents=True, exist_ok=True)
    for number, at in enumerate(stations):
        Image.fromarray(render_panorama(town, at).rgb).save(folder / "map" / f"{number:02}.jpg", quality=92)
        panoramas.append((f"{number:02}.jpg", *DATUM.to_geodetic(at.east_m, at.north_m), at.heading_deg))
    for number, at in enumerate(drive_stations(town, 5.0)[1:39]):
        at = Station(at.east_m + 0.7, at.north_m + 0.7, at.heading_deg)
        Image.fromarray(render_frame(town, at).rgb).save(folder / f"{number}.jpg")
        frames.append((f"{number}.jpg", *DATUM.to_geodetic(at.east_m, at.north_m), at.heading_deg, 90))
    write_table(folder / "map/positions.csv", panoramas)
    write_table(folder / "queries.csv", frames, "hfov")


def with_roof(panorama, path, random):
    """A roof with a rack, which reaches the horizon ahead and behind. Its brightness changes."""
    image, extent, pattern = Image.open(panorama.path), panorama.extent, np.random.default_rng(0)
    roof = np.full((720, 1440, 3), 170, np.uint8)  # the whole sphere
    for _ in range(2500):
        (x, y), (width, height) = pattern.integers((0, 320), (1440, 520)), pattern.integers(4, 30, 2)
        cv2.rectangle(roof, (x, y), (x + width, y + height // 2), pattern.integers(20, 240, 3).tolist(), -1)
    azimuth_deg = extent.left_deg + np.linspace(0, extent.width_deg, image.width, dtype="f4")
    elevation_deg = extent.top_deg - np.linspace(0, extent.height_deg, image.height, dtype="f4")
    azimuth_deg, elevation_deg = np.meshgrid(azimuth_deg, elevation_deg)
    roof = cv2.remap(roof, 4 * (azimuth_deg + 180), 4 * (90 - elevation_deg), cv2.INTER_LINEAR)
    covered = elevation_deg < 4 * np.cos(np.radians(2 * azimuth_deg)) - 3
    rgb = np.where(covered[..., None], roof * random.uniform(0.6, 1), image.convert("RGB")).astype(np.uint8)
    Image.fromarray(rgb).save(path, quality=92, xmp=image.info.get("xmp", b""))


def drift_m(points_m, random):
    """(P, 2) errors that change smoothly with the position."""
    field = gaussian_filter(
        random.normal(size=(2, 400, 400)), (0, *[DRIFT_LENGTH_M / 2 / 5] * 2), mode="wrap"
    )
    field *= DRIFT_M / np.sqrt(2) / field.std()
    cells = (points_m / 5 + 200).astype("f4")[None]  # of 5 m
    return np.column_stack([cv2.remap(one, cells, None, cv2.INTER_LINEAR)[0] for one in field.astype("f4")])


def write_survey(panoramas, folder, sigma_m=""):
    folder.mkdir(parents=True, exist_ok=True)
    for one in panoramas:
        if one.path.parent != folder:
            shutil.copy2(one.path, folder)
    rows = [(one.path.name, *one.position, one.heading_deg, sigma_m) for one in panoramas]
    write_table(folder / "positions.csv", rows, "sigma_m")
    return folder


def write_video(panoramas, path):
    """A frame a second, and a track that goes on for two seconds at each end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as video:
        stream = video.add_stream("mpeg4", rate=1)
        stream.width, stream.height, stream.bit_rate = *Image.open(panoramas[0].path).size, 4_000_000
        for one in panoramas:
            video.mux(stream.encode(av.VideoFrame.from_image(Image.open(one.path))))
        video.mux(stream.encode())
    track = np.pad([one.position for one in panoramas], ((2, 2), (0, 0)), "reflect", reflect_type="odd")
    start = datetime(2026, 5, 1, tzinfo=timezone.utc)
    points = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><time>{(start + timedelta(seconds=n)).isoformat()}</time></trkpt>'
        for n, (lat, lon) in enumerate(track.tolist())
    )
    path.with_suffix(".gpx").write_text(f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>')


def build(fault, panoramas, folder, out, config):
    random, datum = np.random.default_rng(0), Datum(*panoramas[0].position)
    points_m = datum.to_enu(np.array([to_ecef(*one.position) for one in panoramas]))
    along_m = points_m[:, np.ptp(points_m, axis=0).argmax()]
    second_half = along_m > np.median(along_m)
    turns_deg = {"askew-60": 60, "askew-180": 180, "half-askew": 60 * second_half}.get(fault, 0)
    points_m += drift_m(points_m, random) if fault.endswith("drift") else 0
    points_m[second_half, 0] += ADDED_OFF_M * (fault == "added")
    panoramas = [
        replace(one, position=datum.to_geodetic(*at_m), heading_deg=(one.heading_deg + turn_deg) % 360)
        for one, at_m, turn_deg in zip(panoramas, points_m, np.resize(turns_deg, len(points_m)), strict=True)
    ]
    if fault == "roof":
        folder.mkdir(parents=True, exist_ok=True)
        for one in panoramas:
            if not (folder / one.path.name).exists():
                with_roof(one, folder / one.path.name, random)
        panoramas = [replace(one, path=folder / one.path.name) for one in panoramas]
    if fault == "lag":
        if not (video := folder / "survey.mp4").exists():
            write_video(panoramas, video)
        build_map(
            video, out, config=BuildConfig(threads=config.threads, video_start=str(2 - LAG_S), spacing_m=3)
        )
    elif fault == "added":
        first, second = ([panoramas[n] for n in np.flatnonzero(half)] for half in (~second_half, second_half))
        build_map(write_survey(first, folder / "first"), out, config=config)
        stated = BuildConfig(threads=config.threads, gnss_sigma_m=ADDED_SIGMA_M)
        add_panoramas(out, write_survey(second, folder / "second"), config=stated)
    else:
        sigma_m = DRIFT_M / np.sqrt(2) if fault == "stated-drift" else ""
        build_map(write_survey(panoramas, folder, sigma_m), out, config=config)


def copy_with_holes(map_path, out):
    """As a copy that set each file's length first, and stopped half way through the large arrays."""
    shutil.copytree(map_path, out, ignore=shutil.ignore_patterns(".*"))
    for file in out.glob("data-*/*.npy"):
        if (size := file.stat().st_size) > LARGE_BYTES:
            with file.open("r+b") as opened:
                opened.truncate(size // 2)
                opened.truncate(size)


def fixes_of(map_path, queries, threads, messages):
    """Each fix with its truth. What is refused goes to `messages`."""
    localizer, fixes = None, []
    for query in queries:
        try:
            localizer = localizer or Localizer.open(map_path, Config(threads=threads))
            fix = localizer.localize(query.image, Camera.from_hfov(query.hfov_deg))
            fixes += [(fix, query.truth)] * (fix.status == "fix")
        except PanolocError as error:
            messages.lines.append(str(error))
            if not localizer:
                break
    return fixes


def row(fault, fixes, count, off_map, lines):
    errors_m = np.array([error_m(*one) for one in fixes])
    in_circle = errors_m <= 2.448 * np.array([fix.sigma_m for fix, _ in fixes])
    said = [name for name, pattern in CAUSES.items() if any(re.search(pattern, line) for line in lines)]
    cells = [
        fault,
        f"{len(fixes)} of {count}",
        f"{sum(misleads(*one) for one in fixes)} ({np.mean([misleads(*one) for one in fixes] or 0):.0%})",
        f"{np.median(errors_m):.2f} m" if fixes else "",
        f"{in_circle.mean():.2f}" if fixes else "",
        off_map,
        ("false alarm" if said else "no alarm") if fault == "none" else ("yes" if fault in said else "no"),
    ]
    return f"| {' | '.join(cells)} |"


def main(
    source: Path,
    table: Path,
    work: Path,
    fault: Annotated[list[str] | None, typer.Option(help=f"none, {', '.join(CAUSES)}")] = None,
    count: int = 0,
    round_row: Annotated[int, typer.Option("--round")] = 0,
    off_map: Path | None = None,
    threads: int = 0,
):
    if str(source) == "town":
        source, table = work / "town/map", work / "town/queries.csv"
        if not table.exists():
            render_town(table.parent)
    queries, faults = read_queries(table), fault or ["none", *list(CAUSES)[:-2]]
    panoramas, on_map, strangers = [], queries, read_queries(off_map) if off_map else []
    if faults != ["holes"]:
        panoramas = read_panoramas(source, None, Skipped())
        ecef_m = np.array([to_ecef(*one.position) for one in panoramas])
        chosen = np.sort(np.argsort(distance_m(ecef_m, queries[round_row].ecef_m))[: count or None])
        panoramas = [panoramas[number] for number in chosen]
        on_map = [one for one in queries if distance_m(ecef_m[chosen], one.ecef_m).min() <= ON_MAP_M]
        strangers += [one for one in queries if distance_m(ecef_m[chosen], one.ecef_m).min() > OFF_MAP_M]
    logging.getLogger("panoloc_core").addHandler(messages := Messages())

    print("| Fault | Fixes | That mislead | Median error | In the 95% circle | Wrong off it | Cause named |")
    for name in faults:
        messages.lines.clear()
        shutil.rmtree(out := work / "maps" / name, ignore_errors=True)
        try:
            if name == "holes":
                copy_with_holes(source, out)
            else:
                build(name, panoramas, work / "surveys" / name, out, BuildConfig(threads=threads))
        except PanolocError as error:
            messages.lines.append(str(error))
        fixes, wrong = fixes_of(out, on_map, threads, messages), ""
        if name == "none" and strangers:
            found = fixes_of(out, strangers, threads, messages)
            wrong = f"{sum(misleads(*one) for one in found)} of {len(strangers)}"
        print(row(name, fixes, len(on_map), wrong, messages.lines), flush=True)


if __name__ == "__main__":
    typer.run(main)
