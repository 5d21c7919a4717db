"""What else is known when a frame is taken: the time, the odometry, and a coarse position."""

import math
from bisect import bisect_left, insort
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.messages import stamp_ns, yaw_of
from panoloc_core.inputs.moment import Moment, Prior

ODOMETRY = "nav_msgs/msg/Odometry"
NAVSAT = "sensor_msgs/msg/NavSatFix"
_GAP_NS = 2 * 10**9  # nothing is interpolated across a longer silence
_NEAR_NS = 10**8
_KEPT_NS = 30 * 10**9
_UNSTATED_SIGMA_M = 30.0


def choose_odometry(types: Mapping[str, str], wanted: str) -> str | None:
    """The wanted topic, or else the only one that is named odom, or else the only one of its type."""
    if wanted:
        return None if wanted.lower() == "none" else wanted
    found = [topic for topic, kind in types.items() if kind == ODOMETRY]
    found = [topic for topic in found if topic.endswith("/odom")] or found
    return found[0] if len(found) == 1 else None


def has_position(fix: Any) -> bool:
    return bool(
        fix.status.status != -1
        and abs(fix.latitude) <= 90
        and 0 < math.hypot(fix.latitude, fix.longitude) < 360
    )


class MotionLog:
    """Odometry and GNSS messages, live or recorded, by their stamps."""

    def __init__(self, map_frame: str, max_speed_mps: float, live: bool = False) -> None:
        self._map_frame, self._max_speed_mps, self._live = map_frame, max_speed_mps, live
        self._poses: list[tuple[int, float, float, float]] = []
        self._positions: list[tuple[int, float, float, float]] = []
        self.odometry_frame = ""

    def add_odometry(self, message: Any) -> None:
        """A pose in the map frame is a filter's output, with panoloc's own fixes in it, and is left out."""
        p, speed = message.pose.pose.position, message.twist.twist.linear.x
        yaw_rad = yaw_of(message.pose.pose.orientation)
        only_twist = speed and not (p.x or p.y)
        if (
            message.header.frame_id.lstrip("/") != self._map_frame
            and not only_twist
            and math.isfinite(p.x + p.y + yaw_rad)
        ):
            self.odometry_frame = message.header.frame_id
            self._add(self._poses, (stamp_ns(message.header), p.x, p.y, yaw_rad))

    def forget_odometry(self) -> None:
        self._poses.clear()

    def add_gnss(self, fix: Any) -> None:
        if has_position(fix):
            variance = float(max(fix.position_covariance[0], fix.position_covariance[4]))
            sigma_m = (
                variance**0.5
                if fix.position_covariance_type and 0 < variance < math.inf
                else _UNSTATED_SIGMA_M
            )
            self._add(self._positions, (stamp_ns(fix.header), fix.latitude, fix.longitude, sigma_m))

    def _add(
        self, entries: list[tuple[int, float, float, float]], entry: tuple[int, float, float, float]
    ) -> None:
        if self._live and entries and entry[0] < entries[-1][0] - _GAP_NS // 4:  # time ran backwards
            entries.clear()
        insort(entries, entry)
        if self._live and entries[0][0] < entry[0] - 2 * _KEPT_NS:
            del entries[: bisect_left(entries, (entry[0] - _KEPT_NS,))]

    def moment(self, time_ns: int, sequence: Hashable, camera: str) -> Moment:
        return Moment(time_ns / 1e9, self._odometry(time_ns), self._prior(time_ns), sequence, camera)

    def _odometry(self, time_ns: int) -> tuple[float, float, float] | None:
        index = bisect_left(self._poses, (time_ns,))
        if index < len(self._poses) and self._poses[index][0] == time_ns:
            return self._poses[index][1:]
        index = min(index, len(self._poses) - 1)  # live, the next message may not have come yet
        if index < 1:
            return None
        (first_ns, *first), (last_ns, *last) = self._poses[index - 1 : index + 1]
        if not 0 < last_ns - first_ns <= _GAP_NS or time_ns > last_ns + _NEAR_NS:
            return None
        step = np.subtract(last, first)
        step[2] = math.radians(wrap_deg(math.degrees(step[2])))
        x, y, yaw_rad = (first + step * (time_ns - first_ns) / (last_ns - first_ns)).tolist()
        return x, y, yaw_rad

    def _prior(self, time_ns: int) -> Prior | None:
        if not (index := bisect_left(self._positions, (time_ns + 1,))):
            return None
        then_ns, latitude, longitude, sigma_m = self._positions[index - 1]
        since_m = (time_ns - then_ns) / 1e9 * self._max_speed_mps
        return Prior(latitude, longitude, sigma_m + since_m / 4) if time_ns - then_ns <= 5 * _GAP_NS else None
