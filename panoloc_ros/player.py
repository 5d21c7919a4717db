"""Plays a bag through the live nodes on simulated time, and evaluates what comes back."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from pydantic import Field
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from rosidl_runtime_py.utilities import get_message
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from panoloc_core.errors import PanolocError, UnreadableImageError
from panoloc_core.evaluate.run import REPORT, Evaluation
from panoloc_core.evaluate.summary import summary_lines
from panoloc_core.inputs.bags.bag import Bag, DamagedBagError
from panoloc_core.inputs.bags.frames import DAMAGED_PART, BagFrames
from panoloc_core.inputs.bags.pictures import Picture, holds_video, read_pictures
from panoloc_core.inputs.bags.scanning import Record
from panoloc_core.inputs.bags.truth import BagTruth, truth_topics
from panoloc_core.inputs.frame import Frame, Truth, failed_frame
from panoloc_core.inputs.messages import stamp_ns
from panoloc_core.inputs.topics import CameraTopics
from panoloc_core.outputs.result import Result
from panoloc_ros.clouds import to_image
from panoloc_ros.node import NodeConfig, PanolocNode
from panoloc_ros.status import read_result

_START_TIMEOUT_S = 120.0
_ANSWER_TIMEOUT_S = 30.0
_SETTLE_S = 1.0
_PENDING_FRAMES = 100
_BURST = 10


class PlayerConfig(NodeConfig):
    bag: str = Field(min_length=1, description="The bag to play")
    out: str = Field(default="panoloc-replay", description="Folder for the fixes, the tracks and the report")
    rate: float = Field(default=0.0, ge=0.0, le=100.0, description="Speed; 0 waits for each frame's answer")
    truth_topic: str = Field(default="", description="The NavSatFix topic, if the bag has several")


class PlayerNode(PanolocNode):
    """Only what the nodes read is played. The truth is never published."""

    def __init__(self) -> None:
        super().__init__("player")
        self._config: PlayerConfig = self.configure(PlayerConfig)
        config = self._config
        self._bag, self._out = Bag(Path(config.bag).expanduser()), Path(config.out).expanduser()
        self._frames = BagFrames(self._bag, config)
        for topic, why in self._frames.unmounted.items():
            raise PanolocError(f"{config.bag}: {topic}: {why}; mend base_frame, or use 'panoloc eval'")
        self._truth = (
            BagTruth(self._bag, config.truth_topic, config.gnss_topic)
            if config.truth_topic or {*truth_topics(self._bag)} - {self._frames.gnss_topic}
            else None
        )
        self._evaluation = Evaluation(self.map, config, self._out)
        self._inputs = [
            topic for camera in self._frames.cameras.values() for topic in (camera.info, camera.image)
        ]
        topics = filter(None, (self._frames.odometry_topic, self._frames.gnss_topic))
        self._motion = {topic: deque(self._stamped(topic)) for topic in topics}
        self._inputs += self._motion
        self._videos = {topic for topic in self._frames.cameras if holds_video(self._bag, topic)}
        self._outlets = {
            topic: self._outlet(topic)
            for topic in (*self._inputs, "/tf", "/tf_static")
            if topic in self._bag.types
        }
        self._time = self.create_publisher(Clock, "/clock", 10)
        self._answers = self.create_subscription(DiagnosticArray, "result", self._on_result, 100)
        self._pending: deque[Frame] = deque(maxlen=_PENDING_FRAMES)
        self._sent_ns: dict[str, int] = {}
        self._played = 0
        self._script = self._play()
        self.every(0.005, lambda: next(self._script, None))

    def _outlet(self, topic: str) -> Publisher:
        """A video is played as raw images, and each calibration where the nodes look for it."""
        kind = Image if topic in self._videos else get_message(self._bag.ros2_type(topic))
        names = {one.info: CameraTopics(one.image).info for one in self._frames.cameras.values()}
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        qos = latched if topic == "/tf_static" else 200 if topic in self._motion else 10
        return self.create_publisher(kind, names.get(topic, topic), qos)

    def _play(self) -> Iterator[None]:
        """Yields whenever it waits, so that the node's callbacks run."""
        if not (yield from self._until(self._connected, _START_TIMEOUT_S)):
            raise PanolocError("the retrieval and verification nodes did not start")
        for topic, _, data in self._records("/tf_static"):
            self._publish(topic, data)
        for camera in self._frames.cameras.values():
            for topic, _, data in islice(self._records(camera.info), 1):
                self._publish(topic, data)
        yield from self._until(lambda: False, _SETTLE_S)

        last_rows = []
        try:
            yield from self._play_records()
        except DamagedBagError as error:
            self.get_logger().warning(str(error))
            last_rows = [Result(failed_frame(DAMAGED_PART, error), None, str(error), {})]
        except PanolocError:
            if len(self._evaluation):
                self._write_fixes("the replay was cut short")
            raise
        yield from self._until(lambda: not self._pending, 2 * _SETTLE_S)
        self.get_logger().info(f"The nodes answered {len(self._evaluation)} of {self._played} frames")
        for result in last_rows:
            self._evaluation.add(result, None)
        self._write()
        self.finished = True

    def _play_records(self) -> Iterator[None]:
        cameras, rate = self._frames.cameras, self._config.rate
        others = self._outlets.keys() - {"/tf_static", *self._motion, *cameras}
        total, start_s, first_ns, time_ns = self._bag.count(cameras), time.monotonic(), None, 0
        for item in read_pictures(self._bag, cameras, others):
            # A decoder gives its pictures late, and the clock must not run back for them.
            time_ns = max(time_ns, item.recorded_ns if isinstance(item, Picture) else item[1])
            first_ns = first_ns or time_ns
            while rate and time.monotonic() < start_s + (time_ns - first_ns) / 1e9 / rate:
                yield
            self._time.publish(Clock(clock=_time(time_ns)))
            if isinstance(item, Picture):
                self._played += 1
                self.get_logger().info(f"Frame {self._played} of {total}", throttle_duration_sec=5.0)
                yield from self._play_image(item)
            else:
                self._frames.take_note(item)
                self._publish(item[0], item[2])

    def _play_image(self, picture: Picture) -> Iterator[None]:
        frame = self._frames.frame(picture)
        try:
            message = self._image_message(picture, frame)
        except PanolocError as error:
            self._evaluation.add(Result(frame, None, str(error), {}), self._true(frame))
            return
        # Up to the first message from the frame's time or later, for the node to interpolate.
        for name, waiting in self._motion.items():
            while waiting and self._sent_ns.get(name, -1) < (frame.stamp_ns or 0):
                self._sent_ns[name], data = waiting.popleft()
                self._publish(name, data)
                if len(waiting) % _BURST == 0:
                    yield
        self._pending.append(frame)
        self._outlets[picture.topic].publish(message)
        yield
        if not self._config.rate and not (
            yield from self._until(lambda: not self._pending, _ANSWER_TIMEOUT_S)
        ):
            raise PanolocError(f"the nodes did not answer frame {frame.name}")

    def _image_message(self, picture: Picture, frame: Frame) -> Image | bytes:
        if frame.camera and picture.topic not in self._videos:
            return self._bag.as_ros2(picture.topic, picture.data)
        rgb = frame.load()  # which says what is wrong with a frame that has no camera
        return to_image(Header(stamp=_time(picture.stamp_ns), frame_id=picture.frame_id), rgb, "rgb8")

    def _publish(self, topic: str, data: bytes) -> None:
        with suppress(UnreadableImageError):
            self._outlets[topic].publish(self._bag.as_ros2(topic, data))

    def _records(self, topic: str) -> Iterator[Record]:
        with suppress(DamagedBagError):  # it is reported when the frames have been played
            yield from self._bag.records([topic])

    def _stamped(self, topic: str) -> Iterator[tuple[int, bytes]]:
        for _, _, data in self._records(topic):
            with suppress(UnreadableImageError):
                yield stamp_ns(self._bag.parse(topic, data).header), data

    def _connected(self) -> bool:
        nodes = self.count_publishers(self._answers.topic_name)
        return nodes >= 2 and all(self._outlets[topic].get_subscription_count() for topic in self._inputs)

    def _on_result(self, message: DiagnosticArray) -> None:
        for frame in self._pending:
            if frame.topic == message.status[0].name and stamp_ns(message.header) in (0, frame.stamp_ns):
                self._pending.remove(frame)
                self._evaluation.add(Result(frame, *read_result(message)), self._true(frame))
                return

    def _true(self, frame: Frame) -> Truth | None:
        return self._truth.at(frame.stamp_ns or 0) if self._truth else None

    def _write_fixes(self, why: str) -> None:
        self._evaluation.write_fixes()
        self.get_logger().info(f"Wrote {self._out / 'fixes.csv'}; {why}")

    def _write(self) -> None:
        if not self._truth:
            self._write_fixes("a report needs a NavSatFix topic as truth")
            return
        for line in summary_lines(self._evaluation.write(self._bag.path), self._out / REPORT):
            self.get_logger().info(line)

    @staticmethod
    def _until(condition: Callable[[], bool], timeout_s: float) -> Generator[None, None, bool]:
        deadline_s = time.monotonic() + timeout_s
        while not condition() and time.monotonic() < deadline_s:
            yield
        return condition()


def _time(time_ns: int) -> Time:
    sec, nanosec = divmod(time_ns, 10**9)
    return Time(sec=sec, nanosec=nanosec)
