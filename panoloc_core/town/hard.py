"""A town that is hard to localize in, for finding a tracker's faults.

Its terraces repeat, along a street and from one street to another. The drive comes in another
season than the survey, past changed shops, with a narrow lens, and leaves the map now and then.
"""

from __future__ import annotations

import csv
import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from panoloc_core.geometry.camera import Camera
from panoloc_core.progress import track
from panoloc_core.town.dashcam import CAMERA, HFOV_DEG, Dashcam
from panoloc_core.town.dataset import (
    DATUM,
    JPEG_QUALITY,
    BagFrame,
    Station,
    stations_along,
    write_drive_bag,
    write_panoramas,
)
from panoloc_core.town.driving import DriveSample, simulate_drive
from panoloc_core.town.hard_layout import StreetGrid, build_hard_town
from panoloc_core.town.layout import Town
from panoloc_core.town.seasons import DULL

__all__ = ["Coverage", "DriveSample", "HardTown", "write_hard_dataset"]

Coverage = Literal["on", "edge", "off"]

_PANORAMA_SPACING_M = 8.0
_ON_MAP_M = 6.0  # in its lane on a surveyed street, a car is at most 4.5 m from a panorama
_OFF_MAP_M = 30.0  # beyond the 25 m within which a fix still counts as right
_UNREPORTED_PITCH_DEG = (1.0, 2.0)  # up or down: a camera levelled by eye


@dataclass(frozen=True, eq=False)
class HardTown:
    seed: int
    grid: StreetGrid
    panorama_stations: list[Station] = field(repr=False)
    unreported_pitch_deg: float
    camera: Camera = CAMERA
    """As a user would state it, without the pitch."""

    @staticmethod
    def generate(seed: int = 0) -> HardTown:
        """Lay out the streets. Each season's town takes seconds to paint, so it is built on first use."""
        if seed < 0:
            raise ValueError(f"seed must not be negative, got {seed}")
        rng = np.random.default_rng(seed)
        grid = StreetGrid.draw(rng)
        pitch_deg = float(rng.uniform(*_UNREPORTED_PITCH_DEG) * rng.choice([-1, 1]))
        return HardTown(seed, grid, stations_along(grid.surveyed_streets, _PANORAMA_SPACING_M), pitch_deg)

    @cached_property
    def survey(self) -> Town:
        """The town as the panoramas saw it."""
        return build_hard_town(self.seed, self.grid, later=False)

    @cached_property
    def later(self) -> Town:
        """The town as a drive sees it."""
        return build_hard_town(self.seed, self.grid, later=True)

    def on_map(self, station: Station) -> Coverage:
        """By the distance to the nearest panorama: "on" within 6 m, "off" beyond 30 m, else "edge"."""
        nearest_m = min(
            math.hypot(panorama.east_m - station.east_m, panorama.north_m - station.north_m)
            for panorama in self.panorama_stations
        )
        if nearest_m <= _ON_MAP_M:
            return "on"
        return "off" if nearest_m > _OFF_MAP_M else "edge"

    def drive(self, seed: int, seconds: float, rate_hz: float) -> list[DriveSample]:
        """A drive that starts on the map. Any duration and any rate sample the same drive of a seed."""
        return simulate_drive(self.grid, seed, seconds, rate_hz)

    def render(self, sample: DriveSample) -> NDArray[np.uint8]:
        """The (H, W, 3) RGB frame. The same sample always gives the same pixels."""
        return self._dashcam.shoot(sample.station, (self.seed, *sample.noise_seed))

    @cached_property
    def _dashcam(self) -> Dashcam:
        return Dashcam(self.later, DULL, self.unreported_pitch_deg)


def write_hard_dataset(out: Path, seed: int = 0, seconds: float = 300.0, rate_hz: float = 2.0) -> None:
    """Write panoramas/, drive/, drive.csv and drive-bag/. `seed` is both the town's and the drive's.

    The table gives a pose only on the map. The bag has the truth of every frame.
    """
    town = HardTown.generate(seed)
    samples = town.drive(seed, seconds, rate_hz)
    write_panoramas(out, town.survey, town.panorama_stations)
    (out / "drive").mkdir(exist_ok=True)
    frames = []
    with (out / "drive.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["image", "time", "latitude", "longitude", "heading", "hfov", "map"])
        for number, sample in enumerate(track(samples, "Rendering drive", len(samples))):
            image, at = f"drive/{number:06}.jpg", sample.station
            Image.fromarray(town.render(sample)).save(out / image, quality=JPEG_QUALITY)
            coverage = town.on_map(at)
            pose = [*DATUM.to_geodetic(at.east_m, at.north_m), at.heading_deg]
            table.writerow(
                [image, sample.time_s, *(pose if coverage == "on" else [""] * 3), HFOV_DEG, coverage]
            )
            frames.append(BagFrame(round(sample.time_s * 1e9), out / image, at, sample.odometry))
    write_drive_bag(out, town.camera, frames)
