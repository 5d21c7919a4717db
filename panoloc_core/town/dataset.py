"""The town as files: panoramas along its streets, a drive under other light, and views of another town."""

import csv
import math
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.geodesy import Datum
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import enu_from_camera, heading_deg, yaw_rad
from panoloc_core.geometry.sphere import Extent
from panoloc_core.progress import track
from panoloc_core.town import bag
from panoloc_core.town.layout import Town
from panoloc_core.town.render import NOON, OVERCAST, View, render
from panoloc_core.town.surfaces import Vec2

DATUM = Datum(47.0, 8.0)
PANORAMA_HEIGHT_M = 2.3
CAMERA_HEIGHT_M = 1.8
HFOV_DEG = 90.0
FRAME_SIZE = (640, 360)
JPEG_QUALITY = 92
LANE_M = 1.5
_CORNER_M = 5.0


@dataclass(frozen=True)
class Station:
    east_m: float
    north_m: float
    heading_deg: float


class Odometry(NamedTuple):
    """A pose by dead reckoning, in the frame of the drive's first station."""

    x_m: float
    y_m: float
    yaw_rad: float


class BagFrame(NamedTuple):
    elapsed_ns: int
    image: Path
    station: Station
    odometry: Odometry


def panorama_stations(town: Town, spacing_m: float = 8.0) -> list[Station]:
    """Along every centre line, facing anywhere, so that no mistake in a convention can cancel."""
    return stations_along(town.streets, spacing_m)


def stations_along(streets: Iterable[tuple[Vec2, Vec2]], spacing_m: float) -> list[Station]:
    """`panorama_stations`, for any centre lines."""
    random, stations = np.random.default_rng(0), list[Station]()
    for start, end in streets:
        for east_m, north_m in np.linspace(start, end, round(math.dist(start, end) / spacing_m) + 1).tolist():
            if all(math.dist((east_m, north_m), (s.east_m, s.north_m)) > spacing_m / 2 for s in stations):
                stations.append(Station(east_m, north_m, float(random.uniform(0, 360))))
    return stations


def drive_stations(town: Town, step_m: float = 5.0) -> list[Station]:
    """Once round the outer streets, anticlockwise in the right lane, with rounded corners."""
    west, east = town.grid_x_m[0] - LANE_M, town.grid_x_m[-1] + LANE_M
    south, north = town.grid_y_m[0] - LANE_M, town.grid_y_m[-1] + LANE_M
    points = []
    for quarter, corner in enumerate([(east, south), (east, north), (west, north), (west, south)]):
        angles = np.radians(90 * quarter + np.linspace(-90, 0, 10))
        centre = np.array(corner) - _CORNER_M * np.sign(corner)
        points += list(centre + _CORNER_M * np.column_stack([np.cos(angles), np.sin(angles)]))
    path = np.array([points[-1], *points])
    along_m = np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1)))
    stops_m = np.arange(0, along_m[-1] - 1, step_m)
    here, ahead = (
        np.column_stack([np.interp(stops_m + d, along_m, axis) for axis in path.T]) for d in (0, 0.1)
    )
    return [
        Station(a[0], a[1], heading_deg(math.atan2(*(b - a)[::-1]))) for a, b in zip(here, ahead, strict=True)
    ]


def drifting_odometry(stations: list[Station], drift_deg: float = 0.1) -> list[tuple[float, float, float]]:
    """x, y and yaw from the first station, with wheels 2% too large and a gyro that drifts at each step."""
    drift_rad = np.radians(drift_deg) * np.arange(len(stations)) - yaw_rad(stations[0].heading_deg)
    points = np.array([complex(at.east_m, at.north_m) for at in stations])
    path = np.cumsum(1.02 * np.diff(points, prepend=points[0]) * np.exp(1j * drift_rad))
    return [
        (p.real, p.imag, yaw_rad(at.heading_deg) + d)
        for p, at, d in zip(path, stations, drift_rad, strict=True)
    ]


def render_panorama(
    town: Town, at: Station, width: int = 1024, pitch_deg: float = 0, roll_deg: float = 0
) -> View:
    rays = Extent().rays(width, width // 2) @ enu_from_camera(at.heading_deg, pitch_deg, roll_deg).T
    return render(town, (at.east_m, at.north_m, PANORAMA_HEIGHT_M), rays, NOON)


def render_frame(
    town: Town, at: Station, camera: Camera | None = None, size: tuple[int, int] = FRAME_SIZE
) -> View:
    """Another day: other light, other cars and people."""
    camera = (camera or Camera.from_hfov(HFOV_DEG)).resized(*size)
    rays = camera.pinhole_rays() @ enu_from_camera(at.heading_deg, camera.pitch_deg, camera.roll_deg).T
    return render(town, (at.east_m, at.north_m, CAMERA_HEIGHT_M), rays, OVERCAST, traffic_seed=1)


def write_dataset(out: Path, seed: int = 3, blocks: int = 2) -> None:
    """Write panoramas/, drive.csv, drive-bag/, off-map.csv, and truth/ with masks and depth."""
    town, elsewhere = Town.generate(seed, blocks), Town.generate(seed + 1, 1)
    write_panoramas(out, town, panorama_stations(town))
    _write_set(out, "drive", drive_stations(town), lambda at: render_frame(town, at))
    _write_bag(out, drive_stations(town))
    far_away = [
        (at, Station(at.east_m + 1000, at.north_m, at.heading_deg)) for at in drive_stations(elsewhere, 10)
    ]
    places = {shifted: at for at, shifted in far_away}
    _write_set(out, "off-map", list(places), lambda at: render_frame(elsewhere, places[at]))


def write_panoramas(out: Path, town: Town, stations: list[Station]) -> None:
    """Write panoramas/ with its positions.csv, and their masks and depth in truth/."""
    _write_set(out, "panoramas", stations, lambda at: render_panorama(town, at))


def _write_set(out: Path, name: str, stations: list[Station], shoot: Callable[[Station], View]) -> None:
    panoramic = name == "panoramas"
    (out / name).mkdir(parents=True, exist_ok=True)
    with (out / name / "positions.csv" if panoramic else out / f"{name}.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["image", "latitude", "longitude", "heading", *([] if panoramic else ["hfov"])])
        for number, at in enumerate(track(stations, f"Rendering {name}", len(stations))):
            image = f"{number:04}.jpg"
            write_view(shoot(at), out / name / image, out / "truth" / name)
            pose = [*DATUM.to_geodetic(at.east_m, at.north_m), at.heading_deg]
            table.writerow([image, *pose] if panoramic else [f"{name}/{image}", *pose, HFOV_DEG])


def _write_bag(out: Path, stations: list[Station]) -> None:
    camera = replace(
        Camera.from_hfov(HFOV_DEG).resized(*FRAME_SIZE), placement=Placement(up_m=CAMERA_HEIGHT_M)
    )
    frames = [
        BagFrame(number * bag.PERIOD_NS, out / f"drive/{number:04}.jpg", at, Odometry(*odometry))
        for number, (at, odometry) in enumerate(zip(stations, drifting_odometry(stations), strict=True))
    ]
    write_drive_bag(out, camera, frames)


def write_drive_bag(out: Path, camera: Camera, frames: Sequence[BagFrame]) -> None:
    """Write drive-bag/ with the camera's mounting and images, odometry, and the truth as GNSS fixes."""
    records = [bag.mounting_record("camera", camera)]
    for elapsed_ns, image, at, odometry in frames:
        time_ns = bag.START_NS + elapsed_ns
        records.append(bag.odometry_record(time_ns, *odometry))
        records += bag.camera_records("camera", time_ns, camera, image.read_bytes())
        records.append(bag.truth_record(time_ns, *DATUM.to_geodetic(at.east_m, at.north_m)))
    shutil.rmtree(out / "drive-bag", ignore_errors=True)
    bag.write_bag(out / "drive-bag", records)


def write_view(view: View, image: Path, truth: Path) -> None:
    """The image, and in `truth` its mask and its depth in centimetres."""
    for folder in (image.parent, truth):
        folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(view.rgb).save(image, quality=JPEG_QUALITY)
    depth_cm = np.where(view.depth_m < 655, view.depth_m * 100, 0).round().astype(np.uint16)
    for kind, values in (("mask", view.mask), ("depth", depth_cm)):
        (truth / f"{image.stem}-{kind}.png").write_bytes(cv2.imencode(".png", values)[1].tobytes())
