"""A frame's place in a sequence."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

from panoloc_core.errors import PanolocError
from panoloc_core.geometry.geodesy import check_position


@dataclass(frozen=True)
class Prior:
    """A coarse position, as from a poor GNSS receiver."""

    latitude: float
    longitude: float
    sigma_m: float

    def __post_init__(self) -> None:
        check_position(self.latitude, self.longitude)
        if not 0 <= self.sigma_m < math.inf:
            raise PanolocError(f"a prior's sigma must be a number of metres, not {self.sigma_m}")


@dataclass(frozen=True)
class Moment:
    """Frames that come with a moment of the same `sequence` are tracked together."""

    time_s: float
    odometry: tuple[float, float, float] | None = None  # the vehicle's x, y and anticlockwise yaw in radians
    prior: Prior | None = None
    sequence: Hashable = ""
    camera: str = ""

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (self.time_s, *(self.odometry or ())))):
            raise PanolocError("the time or the odometry holds a value that is not a finite number")
