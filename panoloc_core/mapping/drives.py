"""Drives simulated from a map's own panoramas, on which its probabilities are calibrated."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.estimation.retrieval import CANDIDATES, SAME_SPOT_M
from panoloc_core.features.extractor import Extractor, Features
from panoloc_core.features.warp import warp_frame
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.geodesy import distance_m, offsets_enu_m
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import heading_deg, wrap_deg
from panoloc_core.inputs.moment import Moment
from panoloc_core.mapping.extract import Extracted
from panoloc_core.mapping.views import View, facing_seen, frame_size, photograph
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.progress import track_parallel
from panoloc_core.train.augment import other_day

NEIGHBOURHOOD_M = 50.0  # a view is off the map when the panoramas this near it are left out
_FRAMES = 10  # of a drive: about 100 m, time enough for weak evidence to add up
_LONGEST_STEP_M = 25.0  # farther than this, the next panorama may be in another street
_SHARPEST_TURN = -0.2  # the cosine between two steps: a corner, but no turning back
_SPEEDS_MPS = (4.0, 14.0)
_HFOVS_DEG = (45.0, 110.0)
_HFOV_ERROR = 0.02  # the standard deviation of a stated field of view, as a share of it
_PITCH_DEG = (2.0, 3.0)  # mean and standard deviation of a tilt that nobody reports
_FORWARD_SHARE = 0.6  # of the cameras; the others face anywhere
_ODOMETRY_ERROR = 0.02  # of its scale
# A survey's own pictures match better than a camera does years later. So on half of the drives, up to
# this share of each frame is replaced, as if its buildings had been.
_MOST_REBUILT = 0.7


@dataclass(frozen=True)
class DriveFrame(View):
    mirrored: Features | None  # a stand-in for a place off the map, where the map is too small to supply one
    moment: Moment  # its `sequence` is the number of the drive
    placement: Placement


@dataclass(frozen=True)
class _Shot:
    """A frame that is yet to be taken."""

    panorama: int
    heading_deg: float  # of the camera
    stated: Camera
    true: Camera
    size: tuple[int, int]
    rebuilt_share: float
    moment: Moment


def simulate_drives(
    items: Mapping[int, Extracted],
    database: PanoramaDatabase,
    extractor: Extractor,
    count: int,
    seed: int,
    threads: int,
) -> list[DriveFrame]:
    """`count` frames, each drive's in order. There is a frame at each of the `items` on the way."""
    random, usable = np.random.default_rng(seed), np.isin(np.arange(len(database)), list(items))
    unvisited, shots = usable.copy(), list[_Shot]()
    while len(shots) < count:
        unvisited |= usable & ~unvisited.any()
        route = _route(database, int(random.choice(np.flatnonzero(unvisited))), usable)
        unvisited[route] = False
        shots += _plan_shots(database, route, len(shots), random)

    def picture(shot: _Shot, panorama: int) -> tuple[float, Array]:
        band = items[panorama].band()
        turn_deg = wrap_deg(shot.heading_deg - float(database.poses["heading_deg"][shot.panorama]))
        azimuth_deg = facing_seen(band, turn_deg)
        return azimuth_deg, photograph(band, azimuth_deg, shot.true, shot.size)

    def take(number: int) -> DriveFrame:
        shot, random = shots[number], np.random.default_rng([seed, number])
        far = distance_m(database.ecef_m, database.ecef_m[shot.panorama]) > NEIGHBOURHOOD_M
        has_elsewhere = can_spare_neighbourhood(database, shot.panorama)
        azimuth_deg, rgb = picture(shot, shot.panorama)
        if shot.rebuilt_share and has_elsewhere and (far & usable).any():
            donor = picture(shot, int(random.choice(np.flatnonzero(far & usable))))[1]
            rgb = _partly_rebuilt(rgb, donor, shot.rebuilt_share, random)
        rgb = other_day(rgb, random)
        features, mirrored = extractor.of_frame(warp_frame(rgb, shot.stated)), None
        if not has_elsewhere:
            mirrored = extractor.of_frame(warp_frame(np.ascontiguousarray(rgb[:, ::-1]), shot.stated))
        assert shot.stated.placement
        return DriveFrame(shot.panorama, azimuth_deg, features, mirrored, shot.moment, shot.stated.placement)

    return track_parallel(take, range(count), "Simulating drives", threads)


def can_spare_neighbourhood(database: PanoramaDatabase, panorama: int) -> bool:
    """Whether enough of the map is left without it to try a view off the map."""
    far = distance_m(database.ecef_m, database.ecef_m[panorama]) > NEIGHBOURHOOD_M
    return bool(far.sum() >= max(len(database) / 2, CANDIDATES))


def _route(database: PanoramaDatabase, start: int, usable: Array) -> list[int]:
    """From panorama to nearest panorama, never turning back."""
    route, course = [start], None
    while len(route) < _FRAMES:
        here_m = database.ecef_m[route[-1]]
        nearby = database.nearness.within(here_m, _LONGEST_STEP_M)
        steps_m = database.ecef_m[nearby] - here_m
        onward = (np.linalg.norm(steps_m, axis=1) > SAME_SPOT_M) & ~np.isin(nearby, route) & usable[nearby]
        if course is not None:
            onward &= unit(steps_m) @ course > _SHARPEST_TURN
        if not onward.any():
            break
        route.append(int(nearby[onward.argmax()]))
        course = unit(database.ecef_m[route[-1]] - database.ecef_m[route[-3:][0]])
    return route


def _plan_shots(
    database: PanoramaDatabase, route: list[int], sequence: int, random: np.random.Generator
) -> list[_Shot]:
    """One vehicle with one camera, at a steady speed."""
    hfov_deg = random.uniform(*_HFOVS_DEG)
    yaw_deg = 0.0 if random.random() < _FORWARD_SHARE else random.uniform(-180, 180)
    stated = replace(Camera.from_hfov(hfov_deg), placement=Placement(yaw_deg=yaw_deg))
    true = Camera.from_hfov(hfov_deg * random.normal(1, _HFOV_ERROR), random.normal(*_PITCH_DEG))
    size = frame_size(hfov_deg, random.choice([4 / 3, 16 / 9]))
    rebuilt_share = max(random.uniform(-_MOST_REBUILT, _MOST_REBUILT), 0)
    has_odometry, odometry_scale = random.random() < 0.5, random.normal(1, _ODOMETRY_ERROR)

    path_m = offsets_enu_m(database.ecef_m[route[0]], database.ecef_m[route])[:, :2]
    steps_m = np.linalg.norm(np.diff(path_m, axis=0, prepend=path_m[:1]), axis=1)
    times_s = steps_m.cumsum() / random.uniform(*_SPEEDS_MPS)
    courses = np.gradient(path_m, axis=0) if len(route) > 1 else random.normal(size=(1, 2))
    shots = []
    for panorama, time_s, position_m, (east, north) in zip(route, times_s, path_m, courses, strict=True):
        yaw_rad = math.atan2(north, east)
        x_m, y_m = (odometry_scale * position_m).tolist()
        moment = Moment(float(time_s), (x_m, y_m, yaw_rad) if has_odometry else None, sequence=sequence)
        shots.append(
            _Shot(panorama, heading_deg(yaw_rad) - yaw_deg, stated, true, size, rebuilt_share, moment)
        )
    return shots


def _partly_rebuilt(rgb: Array, donor: Array, share: float, random: np.random.Generator) -> Array:
    """Both edges, where the nearest buildings are, come from another street, mirrored to match none."""
    width, left_share = rgb.shape[1], random.uniform(0, share)
    across = np.arange(width)[:, None] / width
    return np.where((across < left_share) | (across > 1 - share + left_share), donor[:, ::-1], rgb)
