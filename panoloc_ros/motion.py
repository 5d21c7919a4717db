"""The verification node's other inputs: odometry, a coarse GNSS fix, and a pose set by hand."""

import math
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import NavSatFix

from panoloc_core.geometry.rotations import heading_deg
from panoloc_core.inputs.messages import yaw_of
from panoloc_core.inputs.motion import MotionLog, choose_odometry
from panoloc_ros.node import NodeConfig, PanolocNode
from panoloc_ros.odometry import OdometryOutput

# Best effort matches every publisher. The queue holds a burst, as a bag's player sends.
_QOS = QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)

Hint = Callable[[float, float, float, float, float], None]


class MotionInput:
    def __init__(self, node: PanolocNode, config: NodeConfig, hint: Hint, output: OdometryOutput) -> None:
        self.log = MotionLog(config, live=True)
        self._node, self._config, self._hint, self._output = node, config, hint, output
        self._odometry: tuple[str, Any] | None = None
        self._wanted = config.odometry
        if self._wanted and self._wanted.lower() != "none":
            self._wanted = node.outside_topic("odometry", self._wanted)
        if config.gnss_topic:
            topic = node.outside_topic("gnss_topic", config.gnss_topic)
            node.create_subscription(NavSatFix, topic, self.log.add_gnss, _QOS)
        if config.track:
            node.create_subscription(
                PoseWithCovarianceStamped, f"{node.scope}/initialpose", self._on_pose, 10
            )
        node.every(0.25, self._find_odometry)

    def _find_odometry(self) -> None:
        node = self._node
        types = node.published_types("nav_msgs/", node.scope)
        types.pop(self._output.topic, None)
        topic = choose_odometry(types, self._wanted)
        if topic and not (self._odometry and self._odometry[0] == topic):
            if self._odometry:
                node.destroy_subscription(self._odometry[1])
                self.log.forget_odometry()
            self._odometry = topic, node.create_subscription(Odometry, topic, self._on_odometry, _QOS)
            node.get_logger().info(f"Tracking with the Odometry on {topic}")

    def _on_odometry(self, message: Odometry) -> None:
        if now := self.log.add_odometry(message):
            self._output.on_odometry(message, now)

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        pose, variances = message.pose.pose, message.pose.covariance
        numbers = (
            pose.position.x,
            pose.position.y,
            yaw_of(pose.orientation),
            variances[0],
            variances[7],
            variances[35],
        )
        if message.header.frame_id.lstrip("/") != self._config.map_frame or not all(
            map(math.isfinite, numbers)
        ):
            self._node.get_logger().warning(
                f"Ignoring initialpose: it must be a pose in {self._config.map_frame!r}"
            )
            return
        east_m, north_m, yaw_rad, *spreads = numbers
        sigma_m, sigma_rad = math.sqrt(max(0, *spreads[:2])), math.sqrt(max(0, spreads[2]))
        self._hint(
            *self._node.map.datum.to_geodetic(east_m, north_m),
            heading_deg(yaw_rad),
            sigma_m,
            math.degrees(sigma_rad),
        )
        self._node.get_logger().info(f"Tracking anew from {east_m:.0f} m east and {north_m:.0f} m north")
