"""The verification node."""

import math
import time
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image, NavSatFix, PointCloud2
from std_msgs.msg import Header, String
from tf2_ros import TransformBroadcaster

from panoloc_core.errors import PanolocError
from panoloc_core.evaluate.pictures import beside_match
from panoloc_core.fix import Fix
from panoloc_core.inputs.messages import stamp_ns
from panoloc_core.localizer import Localizer
from panoloc_core.maps.map import Map
from panoloc_core.stopwatch import Stopwatch
from panoloc_ros import poses
from panoloc_ros.clouds import to_cloud, to_image
from panoloc_ros.handoff import Handoff, HandoffListener
from panoloc_ros.motion import MotionInput
from panoloc_ros.node import NodeConfig, PanolocNode
from panoloc_ros.status import ERROR, OK, SILENCE_S, WARN, Diagnostics, Health, result_message

_TF_PERIOD_S = 0.05
_TF_AHEAD = Duration(seconds=0.2)


class VerificationNode(PanolocNode):
    def __init__(self) -> None:
        super().__init__("verification")
        self._config: NodeConfig = self.configure(NodeConfig)
        self._geopose = None
        if self._config.publish_geopose:
            try:
                from geographic_msgs.msg import GeoPoseStamped
            except ImportError as error:
                raise PanolocError(
                    "geographic_msgs is not installed: install it, or set publish_geopose:=false"
                ) from error
            self._geopose = self.create_publisher(GeoPoseStamped, "geopose", 10)
        self._fix = self.create_publisher(NavSatFix, "fix", 10)
        self._pose = self.create_publisher(PoseWithCovarianceStamped, "pose", 10)
        self._tracked = self.create_publisher(PoseWithCovarianceStamped, "tracked_pose", 10)
        self._results = self.create_publisher(DiagnosticArray, "result", 10)
        self._scores = self.create_publisher(PointCloud2, "scores", 10)
        self._places = self.create_publisher(PointCloud2, "places", 10)
        self._place = self.create_publisher(String, "place", 10)
        self._debug = self.create_publisher(Image, "debug_image", 1)
        self._panoramas = self.create_publisher(
            PointCloud2, "panoramas", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        )
        self.follow_map(self._use_map)
        self._motion = MotionInput(self, self._config, lambda *pose: self._localizer.hint(*pose))
        if self._config.publish_tf:
            self._transforms = TransformBroadcaster(self)
            self.every(_TF_PERIOD_S, self._send_correction)

        self._frame_s = self._fix_s = -math.inf
        self._problem, self._confidence, self._latency_s = "", 0.0, 0.0
        self._faults: dict[str, str] = {}  # of each camera's set-up
        self._heard_s: dict[str, float] = {}  # when each camera's last frame came
        self._listener = HandoffListener(self, self._on_frame, self._on_problem)
        self._diagnostics = Diagnostics(self)
        self.every(1.0, lambda: self._diagnostics.publish({"fixes": self._health(), **self._set_ups()}))

    def _use_map(self, map_: Map) -> None:
        self._localizer = Localizer(map_, self._config, retrieves=False)
        self._correction: Any = None  # from odom to the map, and the odometry's epoch in which it holds
        points = poses.panorama_points(map_, np.arange(len(map_.database)))
        self._panoramas.publish(to_cloud(Header(frame_id=self._config.map_frame), **points))
        latitude, longitude = map_.meta.datum
        self.get_logger().info(
            f"{len(map_.database)} panoramas; the map's datum is {latitude:.8f}, {longitude:.8f}"
        )

    def _on_frame(self, frame: Handoff) -> None:
        watch, stamp = Stopwatch(), frame.header.stamp
        moment = self._motion.log.moment(stamp_ns(frame.header), "", frame.camera)
        fix, in_map = (
            self._localizer.verify(frame.retrieval, watch, moment if moment.time_s else None),
            Header(stamp=stamp, frame_id=self._config.map_frame),
        )
        self._frame_s, self._problem, self._confidence = time.monotonic(), "", fix.confidence
        self._faults[frame.camera], self._heard_s[frame.camera] = fix.problem, self._frame_s
        if fix.status == "fix":
            self._fix_s, of_vehicle = self._frame_s, Header(stamp=stamp, frame_id=self._config.base_frame)
            self._fix.publish(poses.navsat_fix(of_vehicle, fix))
            self._pose.publish(poses.map_pose(in_map, fix, self.map))
            if self._geopose:
                self._geopose.publish(poses.geo_pose(of_vehicle, fix))
        if fix.tracked:
            self._tracked.publish(poses.map_pose(in_map, fix.tracked, self.map))
        self._correction = None
        if fix.tracked and moment.odometry:
            self._correction = moment.epoch, poses.map_from_odom(fix.tracked, moment.odometry, self.map)
        if self.map.cells:
            self._places.publish(to_cloud(in_map, **poses.place_points(self.map, fix.places)))
            self._place.publish(String(data=fix.place))
        ms = {stage: frame.ms.get(stage, 0) + watch.ms.get(stage, 0) for stage in frame.ms | watch.ms}
        self._latency_s = sum(ms.values()) / 1000
        self._results.publish(result_message(frame.header, frame.camera, fix, ms))
        scores = {name: np.array(values, np.float32) for name, values in fix.scores.items()}
        self._scores.publish(
            to_cloud(in_map, **poses.panorama_points(self.map, np.array(fix.ranked)), **scores)
        )
        self._draw(frame, fix)

    def _send_correction(self) -> None:
        """Dated a little ahead, so that it can be looked up together with the newest odometry."""
        if self._correction and self._correction[0] == self._motion.log.epoch(math.inf):
            header = Header(
                stamp=(self.get_clock().now() + _TF_AHEAD).to_msg(), frame_id=self._config.map_frame
            )
            self._transforms.sendTransform(
                TransformStamped(
                    header=header,
                    child_frame_id=self._motion.log.odometry_frame,
                    transform=self._correction[1],
                )
            )

    def _draw(self, frame: Handoff, fix: Fix) -> None:
        if frame.preview is not None:
            self._debug.publish(to_image(frame.header, beside_match(self.map, frame.preview, fix), "rgb8"))

    def _on_problem(self, problem: str) -> None:
        self._frame_s, self._problem = time.monotonic(), f"bad input: {problem}"

    def _set_ups(self) -> dict[str, Health]:
        return {f"set-up of {camera}": _of_fault(fault) for camera, fault in self._faults.items()}

    def _health(self) -> Health:
        now_s = time.monotonic()
        values = {"confidence": round(self._confidence, 3), "latency_ms": round(1000 * self._latency_s, 1)}
        if now_s - self._frame_s > SILENCE_S:
            return Health(ERROR, "no candidates: the retrieval node's diagnostics name the cause")
        if self._problem:
            return Health(ERROR, self._problem)
        if now_s - self._fix_s > SILENCE_S:
            live = (camera for camera, heard_s in self._heard_s.items() if now_s - heard_s <= SILENCE_S)
            if fault := next(filter(None, map(self._faults.get, live)), ""):
                return _of_fault(fault)
            return Health(WARN, "off the map: no recent frame matches it well enough for a fix", values)
        if self._latency_s > self._config.max_latency_s:
            return Health(WARN, f"too slow: {self._latency_s:.2f} s from image to fix", values)
        return Health(OK, "ok", values)


def _of_fault(fault: str) -> Health:
    if not fault:
        return Health(OK, "ok")
    return Health(WARN if fault.startswith("suspected") else ERROR, fault)
