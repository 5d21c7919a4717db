"""The verification node. A worker solves the frames, so that the odometry never waits for one."""

import math
import time
from functools import partial

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image, NavSatFix, PointCloud2
from std_msgs.msg import Header, String

from panoloc_core.errors import PanolocError
from panoloc_core.evaluate.pictures import beside_match
from panoloc_core.fix import Fix
from panoloc_core.inputs.messages import stamp_ns
from panoloc_core.inputs.moment import Moment
from panoloc_core.localizer import Localizer
from panoloc_core.maps.map import Map
from panoloc_core.stopwatch import Stopwatch
from panoloc_ros import poses
from panoloc_ros.clouds import to_cloud, to_image
from panoloc_ros.handoff import QUEUE, Handoff, HandoffListener
from panoloc_ros.motion import MotionInput
from panoloc_ros.node import NodeConfig, PanolocNode
from panoloc_ros.odometry import OdometryOutput
from panoloc_ros.status import ERROR, OK, SILENCE_S, WARN, Diagnostics, Health, result_message
from panoloc_ros.worker import Worker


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
        self._odometry = OdometryOutput(self, self._config)
        self._worker = Worker(QUEUE)
        self._localizer: Localizer  # only the worker touches it
        self.follow_map(self._use_map)
        self._motion = MotionInput(self, self._config, self._on_hint, self._odometry)

        self._frame_s = self._fix_s = -math.inf
        self._problem, self._confidence, self._latency_s = "", 0.0, 0.0
        self._faults: dict[str, tuple[float, str]] = {}  # of each camera's set-up, at its last frame
        self._listener = HandoffListener(self, self._on_frame, self._on_problem)
        self._diagnostics = Diagnostics(self)
        self.every(1.0, self._report)

    def destroy_node(self) -> None:
        self._worker.close()
        super().destroy_node()

    def _use_map(self, map_: Map) -> None:
        self._worker.submit(partial(self._start_with, Localizer(map_, self._config, retrieves=False)))
        points = poses.panorama_points(map_, np.arange(len(map_.database)))
        self._panoramas.publish(to_cloud(Header(frame_id=self._config.map_frame), **points))
        latitude, longitude = map_.meta.datum
        self.get_logger().info(
            f"{len(map_.database)} panoramas; the map's datum is {latitude:.8f}, {longitude:.8f}"
        )

    def _start_with(self, localizer: Localizer) -> None:
        self._localizer = localizer
        self._odometry.pose.forget()

    def _on_hint(self, *pose: float) -> None:
        self._worker.submit(partial(self._hint, *pose))

    def _hint(
        self, latitude: float, longitude: float, heading_deg: float, sigma_m: float, sigma_deg: float
    ) -> None:
        self._localizer.hint(latitude, longitude, heading_deg, sigma_m, sigma_deg)
        self._odometry.pose.forget()

    def _on_frame(self, frame: Handoff) -> None:
        moment = self._motion.log.moment(stamp_ns(frame.header), "", frame.camera)
        self._worker.offer(partial(self._verify, frame, moment if moment.time_s else None))

    def _verify(self, frame: Handoff, moment: Moment | None) -> None:
        watch = Stopwatch()
        try:
            fix = self._localizer.verify(frame.retrieval, watch, moment)
            if moment:
                self._odometry.pose.correct(moment, fix)
            self._frame_s, self._problem, self._confidence = time.monotonic(), "", fix.confidence
            # A copy, because the report may be reading it.
            self._faults = self._faults | {frame.camera: (self._frame_s, fix.problem)}
            self._publish_poses(frame.header, fix)
            self._publish_details(frame, fix, watch)
        except PanolocError as error:
            self._on_problem(str(error))

    def _publish_poses(self, image: Header, fix: Fix) -> None:
        config = self._config
        in_map, of_vehicle = (
            Header(stamp=image.stamp, frame_id=name) for name in (config.map_frame, config.base_frame)
        )
        if fix.status == "fix":
            self._fix_s, weight = self._frame_s, fix.independence if config.widen_shared_errors else 1.0
            self._fix.publish(poses.navsat_fix(of_vehicle, fix, weight, config.known_geoid_height_m))
            self._pose.publish(poses.fix_pose(in_map, fix, weight))
            if self._geopose:
                self._geopose.publish(poses.geo_pose(of_vehicle, fix, config.known_geoid_height_m))
        if fix.tracked:
            self._tracked.publish(poses.tracked_pose(in_map, fix.tracked))

    def _publish_details(self, frame: Handoff, fix: Fix, watch: Stopwatch) -> None:
        map_, in_map = self._localizer.map, Header(stamp=frame.header.stamp, frame_id=self._config.map_frame)
        if map_.cells:
            self._places.publish(to_cloud(in_map, **poses.place_points(map_, fix.places)))
            self._place.publish(String(data=fix.place))
        ms = {stage: frame.ms.get(stage, 0) + watch.ms.get(stage, 0) for stage in frame.ms | watch.ms}
        self._latency_s = sum(ms.values()) / 1000
        self._results.publish(result_message(frame.header, frame.camera, fix, ms))
        scores = {name: np.array(values, np.float32) for name, values in fix.scores.items()}
        self._scores.publish(to_cloud(in_map, **poses.panorama_points(map_, np.array(fix.ranked)), **scores))
        if frame.preview is not None:
            self._debug.publish(to_image(frame.header, beside_match(map_, frame.preview, fix), "rgb8"))

    def _report(self) -> None:
        self._worker.check()
        self._diagnostics.publish({"fixes": self._health(), **self._odometry.health(), **self._set_ups()})

    def _on_problem(self, problem: str) -> None:
        self._frame_s, self._problem = time.monotonic(), f"bad input: {problem}"

    def _set_ups(self) -> dict[str, Health]:
        return {f"set-up of {camera}": _of_fault(fault) for camera, (_, fault) in self._faults.items()}

    def _health(self) -> Health:
        now_s = time.monotonic()
        values = {"confidence": round(self._confidence, 3), "latency_ms": round(1000 * self._latency_s, 1)}
        if now_s - self._frame_s > SILENCE_S:
            return Health(ERROR, "no candidates: the retrieval node's diagnostics name the cause")
        if self._problem:
            return Health(ERROR, self._problem)
        if now_s - self._fix_s > SILENCE_S:
            for seen_s, fault in self._faults.values():
                if fault and now_s - seen_s <= SILENCE_S:  # a camera that has gone explains nothing
                    return _of_fault(fault)
            return Health(WARN, "off the map: no recent frame matches it well enough for a fix", values)
        if self._latency_s > self._config.max_latency_s:
            return Health(WARN, f"too slow: {self._latency_s:.2f} s from image to fix", values)
        return Health(OK, "ok", values)


def _of_fault(fault: str) -> Health:
    if not fault:
        return Health(OK, "ok")
    return Health(WARN if fault.startswith("suspected") else ERROR, fault)
