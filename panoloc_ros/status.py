"""What the nodes say about themselves on /diagnostics, and about each frame on `result`."""

import json
import time
from dataclasses import asdict, dataclass, field
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Header

from panoloc_core.fix import Fix, Solved, Tracked
from panoloc_core.geometry.ellipses import as_tuples

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
SILENCE_S = 3.0  # after this long without input, say so


@dataclass(frozen=True)
class Health:
    level: bytes
    message: str  # "cause: detail"
    values: dict[str, Any] = field(default_factory=dict)

    def status(self, name: str) -> DiagnosticStatus:
        values = [KeyValue(key=key, value=json.dumps(value)) for key, value in self.values.items()]
        return DiagnosticStatus(
            level=self.level, name=name, message=self.message, hardware_id="panoloc", values=values
        )


class Diagnostics:
    """Publishes the health of a node's parts, and logs when a cause appears or goes."""

    def __init__(self, node: Node) -> None:
        self._node, self._started = node, time.monotonic()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._causes: dict[str, str] = {}

    def publish(self, parts: dict[str, Health]) -> None:
        node = self._node
        statuses = [
            health.status(f"{node.get_fully_qualified_name()}: {part}") for part, health in parts.items()
        ]
        self._publisher.publish(
            DiagnosticArray(header=Header(stamp=node.get_clock().now().to_msg()), status=statuses)
        )
        if time.monotonic() - self._started < SILENCE_S:  # the others may still be starting
            return
        for part, health in parts.items():
            if (cause := health.message.partition(":")[0]) != self._causes.get(part):
                self._causes[part] = cause
                if health.level == OK:
                    node.get_logger().info(f"{part}: {health.message}")
                else:
                    node.get_logger().warning(f"{part}: {health.message}")


def result_message(header: Header, camera: str, outcome: Fix | str, ms: dict[str, float]) -> DiagnosticArray:
    """The best guess for a frame, or the problem that prevented one."""
    if isinstance(outcome, str):
        health = Health(ERROR, outcome)
    else:
        health = Health(OK if outcome.status == "fix" else WARN, outcome.status, asdict(outcome) | {"ms": ms})
    return DiagnosticArray(header=header, status=[health.status(camera)])


def read_result(message: DiagnosticArray) -> tuple[Fix | None, str, dict[str, float]]:
    """The fix, problem and times of a `result_message`."""
    (status,) = message.status
    if status.level == ERROR:
        return None, status.message, {}
    values = {pair.key: json.loads(pair.value) for pair in status.values}
    ms = values.pop("ms")
    values["ranked"], values["covariance_m2"] = tuple(values["ranked"]), as_tuples(values["covariance_m2"])
    if tracked := values["tracked"]:
        values["tracked"] = Tracked(**tracked | {"covariance_m2": as_tuples(tracked["covariance_m2"])})
    values["solved"] = values["solved"] and Solved(**values["solved"])
    return Fix(**values), "", ms
