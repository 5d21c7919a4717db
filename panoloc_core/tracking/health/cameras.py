"""The monitors of all the cameras that one localizer serves."""

import logging
import statistics

from panoloc_core.inputs.moment import Moment
from panoloc_core.recent import Recent
from panoloc_core.tracking.health.monitor import CameraMonitor

log = logging.getLogger(__name__)


class Health:
    def __init__(self) -> None:
        self._of_sequence = Recent[Recent[CameraMonitor]](lambda: Recent(CameraMonitor))

    def monitor(self, moment: Moment | None) -> CameraMonitor:
        """Frames without a moment share one."""
        return self._of_sequence[moment and moment.sequence][moment and moment.camera]

    def odometry_scale(self, now: Moment) -> float:
        """What the tracker is to multiply the odometry's steps by, or zero if it must not use them.

        What one camera has found holds for the vehicle's others too.
        """
        watches = [monitor.odometry for monitor in self._of_sequence[now.sequence].values.values()]
        if any(watch.is_stuck or watch.turns_wrong_way for watch in watches):
            return 0.0
        if known := [watch.scale for watch in watches if watch.is_verified or watch.scale != 1]:
            return statistics.median_low(known)
        return 0.0 if any(now.time_s < watch.doubted_until_s for watch in watches) else 1.0

    def report(self, monitor: CameraMonitor, moment: Moment | None) -> str:
        """A camera's faults as one line. Each cause is logged the first time."""
        faults = monitor.faults()
        for fault in faults:
            if (cause := fault.partition(":")[0]) not in monitor.logged:
                monitor.logged.add(cause)
                log.warning("%s: %s", (moment and moment.camera) or "The set-up", fault)
        return ". ".join(faults)
