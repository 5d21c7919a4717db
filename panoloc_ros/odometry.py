"""The continuous pose: `odometry` in the map frame, and the transform from that frame to the odometry's."""

import math
import time

from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from rclpy.time import Time
from std_msgs.msg import Header
from tf2_ros import TransformBroadcaster

from panoloc_core.inputs.moment import Moment
from panoloc_core.tracking.continuous import ContinuousPose
from panoloc_ros import poses
from panoloc_ros.node import NodeConfig, PanolocNode
from panoloc_ros.status import OK, SILENCE_S, WARN, Health

# TF does not extrapolate, so the transform is dated ahead, as AMCL's is. It can then be looked up for
# odometry and scans that are newer than the message that it came of.
_TF_AHEAD = Duration(seconds=0.2)


class OdometryOutput:
    def __init__(self, node: PanolocNode, config: NodeConfig) -> None:
        self._config = config
        self._publisher = node.create_publisher(Odometry, "odometry", 50)
        self._transforms = TransformBroadcaster(node) if config.publish_tf else None
        self._heard_s = self._published_s = -math.inf
        self.pose = ContinuousPose(config.min_confidence)

    @property
    def topic(self) -> str:
        return str(self._publisher.topic_name)

    def on_odometry(self, message: Odometry, now: Moment) -> None:
        self._heard_s = time.monotonic()
        if not (now.odometry and (pose := self.pose.at(now))):
            return
        self._published_s, frame, stamp = self._heard_s, self._config.map_frame, message.header.stamp
        if self._transforms:
            self._transforms.sendTransform(
                TransformStamped(
                    header=Header(stamp=(Time.from_msg(stamp) + _TF_AHEAD).to_msg(), frame_id=frame),
                    child_frame_id=message.header.frame_id,
                    transform=poses.level_transform(*pose.map_from_odom(now.odometry)),
                )
            )
        self._publisher.publish(
            Odometry(
                header=Header(stamp=stamp, frame_id=frame),
                child_frame_id=self._config.base_frame,
                pose=poses.level_pose(pose),
                twist=poses.scaled_twist(message.twist, self.pose.odometry_scale),
            )
        )

    def health(self) -> dict[str, Health]:
        """Nothing on a vehicle that has no odometry, and has not asked for the transform."""
        now_s = time.monotonic()
        if now_s - self._published_s <= 1:
            health = Health(OK, "ok")
        elif now_s - self._heard_s <= SILENCE_S:
            health = Health(WARN, "no track: no sure tracked pose has usable odometry at its frame's stamp")
        elif self._transforms or math.isfinite(self._heard_s):
            health = Health(WARN, "no odometry: no usable Odometry is coming; publish it, or set odometry")
        else:
            return {}
        return {"continuous pose": health}
