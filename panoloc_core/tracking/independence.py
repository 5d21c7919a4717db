"""How much of a fix's error is new, and so how much a filter may count it.

Fixes that are taken close together rest on the same landmarks, and err together. A Kalman filter takes each
for independent, and grows surer with every frame. So a fix gets a weight from 0 to 1, by which its covariance
is divided before it is fused. The weights add up to 1 over the distance after which the error is a new one.
"""

import math
from dataclasses import dataclass

from panoloc_core.arrays import Array
from panoloc_core.inputs.moment import Moment
from panoloc_core.recent import Recent
from panoloc_core.tracking.travel import TRAVEL, ViewMemory


@dataclass(frozen=True)
class IndependenceParams:
    # Against the map, London's errors have lost half of their correlation after 10 m, and all after 20 m.
    # A longer length makes a filter lean on its own motion model for longer, and gained no coverage.
    error_length_m: float = 10.0
    new_view_m: float = 4.0  # about how far a camera drives until its view is wholly new
    # A filter whose own uncertainty grows with time needs a little even while the vehicle stands. Those
    # weights fall off as 1 / time, and add up to 0.3 in the first minute, and to 1.2 in an hour.
    standing_share: float = 0.25
    standing_s: float = 30.0
    least: float = 1e-6  # keeps the covariance finite
    shared_s: float = 10.0  # a camera whose last fix is older than this takes no part of the weight


PARAMS = IndependenceParams()


class _Camera:
    def __init__(self) -> None:
        self.fixed_at_s = -math.inf
        self._last: Moment | None = None
        self._views = ViewMemory()
        self._unspent = 1.0  # the weight that has gathered since its last fix
        self._stood_s = 0.0

    def advance(self, now: Moment, tokens: Array, odometry_scale: float) -> None:
        novelty = self._views.change(tokens, now.time_s).novelty
        last, self._last = self._last, now
        if not last:
            return
        if (seconds := now.time_s - last.time_s) < 0:  # the clock was set back, so filters begin anew
            self._unspent, self._stood_s, self.fixed_at_s = 1.0, 0.0, -math.inf
            return
        if odometry_scale and (step := now.since(last)):
            distance_m = abs(odometry_scale) * math.hypot(*step[:2]) + TRAVEL.m_per_deg_turned * abs(step[2])
        else:
            distance_m = novelty * max(PARAMS.new_view_m, TRAVEL.usual_speed_mps * seconds)
        driven = min(distance_m / PARAMS.error_length_m, 1)
        waited = PARAMS.standing_share * math.log1p(seconds / (PARAMS.standing_s + self._stood_s))
        self._stood_s = (self._stood_s + seconds) * (1 - driven)
        self._unspent = min(self._unspent + driven + waited, 1)

    def spend(self, now: Moment) -> float:
        weight, self._unspent, self.fixed_at_s = self._unspent, 0.0, now.time_s
        return weight


class Independence:
    """Of the fixes of one sequence."""

    def __init__(self) -> None:
        self._cameras = Recent(_Camera)

    def weigh(self, now: Moment, tokens: Array, odometry_scale: float, is_fix: bool) -> float:
        """A frame's weight, or 0 unless it is a fix. Every frame must come here, as it shows the way driven.

        The cameras that give fixes share the weight evenly, because they share the map's error.
        """
        camera = self._cameras[now.camera]
        camera.advance(now, tokens, odometry_scale)
        if not is_fix:
            return 0.0
        since_s = camera.fixed_at_s
        weight = camera.spend(now)
        sharing = sum(
            other.fixed_at_s >= since_s and abs(other.fixed_at_s - now.time_s) <= PARAMS.shared_s
            for other in self._cameras.values.values()
        )
        return max(weight / sharing, PARAMS.least)
