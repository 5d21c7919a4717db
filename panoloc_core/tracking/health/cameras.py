"""The monitors of all the cameras that one localizer serves."""

import logging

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

    def odometry_scale(self, moment: Moment) -> float:
        """What one camera has found holds for the vehicle's others too."""
        scales = [monitor.odometry_scale for monitor in self._of_sequence[moment.sequence].values.values()]
        return next((scale for scale in scales if scale not in (0, 1)), min(scales, default=1.0))

    def report(self, monitor: CameraMonitor, moment: Moment | None) -> str:
        """A camera's faults as one line. Each cause is logged the first time."""
        faults = monitor.faults()
        for fault in faults:
            if (cause := fault.partition(":")[0]) not in monitor.logged:
                monitor.logged.add(cause)
                log.warning("%s: %s", (moment and moment.camera) or "The set-up", fault)
        return ". ".join(faults)
