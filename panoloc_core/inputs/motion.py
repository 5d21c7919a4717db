"""What else is known when a frame is taken: the time, the odometry, and a coarse position."""

import logging
import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from panoloc_core.config import Config
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.accuracy import sigma_from_navsat
from panoloc_core.inputs.messages import stamp_ns, yaw_of
from panoloc_core.inputs.moment import Moment, Prior

log = logging.getLogger(__name__)

ODOMETRY = "nav_msgs/msg/Odometry"
NAVSAT = "sensor_msgs/msg/NavSatFix"
MAX_GAP_NS = 2 * 10**9  # nothing is interpolated across a longer silence
_NEAR_NS, _BACKWARDS_NS = 10**8, 5 * 10**8
_FASTEST_TURN_DEG_S = 360
_KEPT_NS = 30 * 10**9
_UNSTATED_SIGMA_M = 30.0

_Entry = tuple[int, float, float, float]  # a stamp, and x, y and yaw or latitude, longitude and sigma


def choose_odometry(types: Mapping[str, str], wanted: str) -> str | None:
    """The wanted topic, or else the only one that is named odom, or else the only one of its type.

    panoloc's own is never found, which a recording of the running nodes holds too.
    """
    if wanted:
        return None if wanted.lower() == "none" else wanted
    found = [
        topic for topic, kind in types.items() if kind == ODOMETRY and not topic.endswith("/panoloc/odometry")
    ]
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

    def __init__(self, config: Config, live: bool = False) -> None:
        self._config, self._live = config, live
        self._poses: list[_Entry] = []
        self._positions: list[_Entry] = []
        self._jumps_ns: list[int] = []
        self._restarts, self._warned = 0, False

    def add_odometry(self, message: Any) -> Moment | None:
        """The message's own moment, or None if it cannot be used."""
        if why := self._unusable(message):
            if not self._warned:
                log.warning("Ignoring odometry: %s", why)
            self._warned = True
            return None
        p = message.pose.pose.position
        entry = stamp_ns(message.header), p.x, p.y, yaw_of(message.pose.pose.orientation)
        if self._poses and self._live and entry[0] < self._poses[-1][0] - _BACKWARDS_NS:
            self.forget_odometry()
        if self._poses and (seconds := (entry[0] - (last := self._poses[-1])[0]) / 1e9) >= 0:
            too_far = math.dist(entry[1:3], last[1:3]) > 1.5 * self._config.max_speed_mps * seconds + 1
            if (
                too_far
                or abs(wrap_deg(math.degrees(entry[3] - last[3]))) > _FASTEST_TURN_DEG_S * seconds + 20
            ):
                self._jumps_ns.append(entry[0])
        self._add(self._poses, entry)
        return Moment(entry[0] / 1e9, entry[1:], epoch=self.epoch(entry[0]))

    def _unusable(self, message: Any) -> str:
        p, child = message.pose.pose.position, message.child_frame_id.lstrip("/")
        if message.header.frame_id.lstrip("/") == self._config.map_frame:
            return "it is in the map frame, so it may be a filter's output with panoloc's own fixes in it"
        if child not in ("", self._config.base_frame) and not child.rpartition("/")[2].startswith("base"):
            return f"it is the pose of {child}, not of {self._config.base_frame}"
        if not math.isfinite(p.x + p.y + yaw_of(message.pose.pose.orientation)):
            return "its pose is not a number"
        return (
            "it has a speed but no pose"
            if abs(message.twist.twist.linear.x) > 0.5 and not (p.x or p.y)
            else ""
        )

    def forget_odometry(self) -> None:
        self._restarts, self._poses, self._jumps_ns = self.epoch(math.inf) + 1, [], []

    def epoch(self, time_ns: float) -> int:
        """How often the odometry had jumped by then."""
        return self._restarts + bisect_right(self._jumps_ns, time_ns)

    def add_gnss(self, fix: Any) -> None:
        if has_position(fix):
            sigma_m = sigma_from_navsat(fix) or _UNSTATED_SIGMA_M
            self._add(self._positions, (stamp_ns(fix.header), fix.latitude, fix.longitude, sigma_m))

    def _add(self, entries: list[_Entry], entry: _Entry) -> None:
        if self._live and entries and entry[0] < entries[-1][0] - _BACKWARDS_NS:  # time ran backwards
            entries.clear()
        insort(entries, entry)
        if self._live and entries[0][0] < entry[0] - 2 * _KEPT_NS:
            del entries[: bisect_left(entries, (entry[0] - _KEPT_NS,))]

    def moment(self, time_ns: int, sequence: Hashable, camera: str) -> Moment:
        return Moment(
            time_ns / 1e9,
            self._odometry(time_ns),
            self._prior(time_ns),
            sequence,
            camera,
            self.epoch(time_ns),
        )

    def _odometry(self, time_ns: int) -> tuple[float, float, float] | None:
        index = bisect_left(self._poses, (time_ns,))
        if index < len(self._poses) and self._poses[index][0] == time_ns:
            return self._poses[index][1:]
        index = min(index, len(self._poses) - 1)  # live, the next message may not have come yet
        if index < 1:
            return None
        (first_ns, *first), (last_ns, *last) = self._poses[index - 1 : index + 1]
        if not 0 < last_ns - first_ns <= MAX_GAP_NS or time_ns > last_ns + _NEAR_NS:
            return None
        if self.epoch(first_ns) != self.epoch(last_ns):
            return None
        step = np.subtract(last, first)
        step[2] = math.radians(wrap_deg(math.degrees(step[2])))
        x, y, yaw_rad = (first + step * (time_ns - first_ns) / (last_ns - first_ns)).tolist()
        return x, y, yaw_rad

    def _prior(self, time_ns: int) -> Prior | None:
        if not (index := bisect_left(self._positions, (time_ns + 1,))):
            return None
        then_ns, latitude, longitude, sigma_m = self._positions[index - 1]
        since_m = (time_ns - then_ns) / 1e9 * self._config.max_speed_mps
        return (
            Prior(latitude, longitude, sigma_m + since_m / 4) if time_ns - then_ns <= 5 * MAX_GAP_NS else None
        )
