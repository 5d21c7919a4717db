"""A frame's place in a sequence."""

import cmath
import math
from collections.abc import Hashable
from dataclasses import dataclass

from panoloc_core.errors import PanolocError
from panoloc_core.geometry.geodesy import check_position
from panoloc_core.geometry.rotations import wrap_deg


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
    epoch: int = 0  # changes when the odometry jumps, as at a restart

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (self.time_s, *(self.odometry or ())))):
            raise PanolocError("the time or the odometry holds a value that is not a finite number")

    def since(self, then: "Moment") -> tuple[float, float, float] | None:
        """Metres forward and to the left, and degrees turned to the left, if the odometry can tell."""
        if not (self.odometry and then.odometry and self.epoch == then.epoch):
            return None
        x, y, turn_rad = (now - before for now, before in zip(self.odometry, then.odometry, strict=True))
        step = complex(x, y) * cmath.exp(-1j * then.odometry[2])
        return step.real, step.imag, wrap_deg(math.degrees(turn_rad))
