"""One camera's subscriptions, its newest frame, and why that frame cannot be used."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_ros import Buffer, TransformException

from panoloc_core.errors import PanolocError, about, explain
from panoloc_core.geometry.camera import Camera
from panoloc_core.inputs.messages import camera_from_info, matrix_from_transform, mount, stamp_ns
from panoloc_core.inputs.topics import COMPRESSED_IMAGE, CameraTopics
from panoloc_ros.status import ERROR, OK, SILENCE_S, WARN, Health

_STALE_TRANSFORM_NS = 500_000_000


class NotReadyError(PanolocError):
    """The frame's calibration or transform may still be on its way."""


@dataclass
class Arrival:
    """An image as it came. Frames that are dropped are never deserialized."""

    data: bytes
    kind: type
    at_s: float

    @cached_property
    def message(self) -> Any:
        return deserialize_message(self.data, self.kind)


class CameraInput:
    def __init__(self, node: Node, topics: CameraTopics, wake: Callable[[], None]) -> None:
        self.topics = topics
        self.newest: list[Arrival] = []  # at most one; a list, because taking from it is atomic
        self.served_s = 0.0
        self.problem = ""
        self.work_s = 0.0
        self.used = 0
        self._node, self._wake = node, wake
        self._info: CameraInfo | None = None
        self._received, self._received_s, self._stamp_ns = 0, -math.inf, 0
        self._subscriptions: dict[str, tuple[object, Any]] = {}

    def connect(self) -> None:
        """Subscribe reliably if all publishers allow it, as large frames are otherwise lost."""
        for topic in (self.topics.image, self.topics.info):
            if not (publishers := self._node.get_publishers_info_by_topic(topic)):
                continue
            offers = [publisher.qos_profile for publisher in publishers]
            qos = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
            if all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers):
                qos.reliability = ReliabilityPolicy.RELIABLE
            if topic == self.topics.info and len({offer.durability for offer in offers}) == 1:
                qos.durability = offers[0].durability  # a calibration may be latched
            key = publishers[0].topic_type, qos.reliability, qos.durability
            if (old := self._subscriptions.get(topic)) and old[0] == key:
                continue
            if old:
                self._node.destroy_subscription(old[1])
            self._subscriptions[topic] = key, self._subscribe(topic, key[0], qos)

    def close(self) -> None:
        for _, subscription in self._subscriptions.values():
            self._node.destroy_subscription(subscription)

    def _subscribe(self, topic: str, type_name: str, qos: QoSProfile) -> Any:
        kind = CompressedImage if type_name == COMPRESSED_IMAGE else Image

        def on_image(data: bytes) -> None:
            self._received, self._received_s = self._received + 1, time.monotonic()
            self.newest[:] = [Arrival(data, kind, self._received_s)]
            self._wake()

        def on_info(info: CameraInfo) -> None:
            self._info = info

        if topic == self.topics.info:
            return self._node.create_subscription(CameraInfo, topic, on_info, qos)
        return self._node.create_subscription(kind, topic, on_image, qos, raw=True)

    def camera(self, image: Any, transforms: Buffer, base_frame: str) -> Camera:
        """The image's calibration and mounting."""
        if (info := self._info) is None:
            raise NotReadyError(f"no calibration: nothing has come on {self.topics.info}")
        with about(f"no calibration: {self.topics.info}"):
            lens = camera_from_info(info, self.topics.rectified)
        time_ns, previous_ns, frame = (
            stamp_ns(image.header),
            self._stamp_ns,
            image.header.frame_id.lstrip("/"),
        )
        self._stamp_ns = time_ns
        if time_ns < previous_ns - _STALE_TRANSFORM_NS:
            transforms.clear()  # or tf2 ignores every new transform as too old; static ones stay
        cause = f"no transform: from {base_frame} to {frame!r}"
        try:
            when = Time(nanoseconds=time_ns)
            link = transforms.lookup_transform(
                base_frame, frame, when if transforms.can_transform(base_frame, frame, when) else Time()
            )
        except TransformException as error:
            raise NotReadyError(f"{cause}: {explain(error)}") from error
        if stamp_ns(link.header) and abs(stamp_ns(link.header) - time_ns) > _STALE_TRANSFORM_NS:
            raise NotReadyError(f"{cause}: the latest is not from the image's time")
        with about(cause):
            return mount(lens, matrix_from_transform(link.transform))

    def health(self, max_latency_s: float) -> Health:
        values = {"received": self._received, "used": self.used, "ms": round(1000 * self.work_s, 1)}
        if time.monotonic() - self._received_s > SILENCE_S:
            return Health(ERROR, f"no images: nothing on {self.topics.image} for {SILENCE_S:g} s", values)
        if self.problem:
            return Health(ERROR, self.problem, values)
        if self.work_s > max_latency_s:
            return Health(WARN, f"too slow: a frame takes {self.work_s:.2f} s", values)
        return Health(OK, "ok", values)
