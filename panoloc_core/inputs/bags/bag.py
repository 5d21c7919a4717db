"""Recordings of ROS 2 (MCAP or sqlite3) and ROS 1, read without ROS."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rosbags.typesys import Stores, get_typestore

from panoloc_core.errors import PanolocError, UnreadableImageError, explain
from panoloc_core.inputs.bags.files import open_bag
from panoloc_core.inputs.topics import CameraTopics, choose_cameras, image_topics

_REPAIR = "if it is damaged, try 'mcap recover' or 'rosbag reindex'"


class Bag:
    def __init__(self, path: Path) -> None:
        self.path, self._ros2 = path, get_typestore(Stores.ROS2_HUMBLE)
        with self._reading():
            self._reader = open_bag(path, self._ros2)  # bags recorded on Humble carry no type definitions
        self._connections = [connection for connection in self._reader.connections if connection.msgcount]
        self.types = {absolute(connection.topic): connection.msgtype for connection in self._connections}

    def close(self) -> None:
        self._reader.close()

    def cameras(self, wanted: list[str]) -> list[CameraTopics]:
        cameras, images = choose_cameras(self.types, list(map(absolute, wanted))), image_topics(self.types)
        missing = [camera.image for camera in cameras if camera.image not in images]
        if missing or not cameras:
            raise PanolocError(
                f"{self.path}: no images on {', '.join(missing) or 'a camera topic'}; "
                f"its image topics are: {', '.join(images) or 'none'}"
            )
        return cameras

    def count(self, topics: Collection[str]) -> int:
        return sum(c.msgcount for c in self._connections if absolute(c.topic) in topics)

    def records(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Topic, time of recording in nanoseconds and serialized message, in order of time."""
        if connections := [c for c in self._connections if absolute(c.topic) in topics]:
            with self._reading(), closing(self._reader.messages(connections)) as records:
                for connection, time_ns, data in records:
                    yield absolute(connection.topic), time_ns, data

    def messages(self, topic: str) -> Iterator[Any]:
        """A topic's messages, without any that are corrupt."""
        for _, _, data in self.records([topic]):
            try:
                yield self.parse(topic, data)
            except UnreadableImageError:
                continue

    def parse(self, topic: str, data: bytes) -> Any:
        try:
            return self._reader.deserialize(data, self.types[topic])
        except Exception as error:  # generated code fails in many ways on corrupt bytes
            raise UnreadableImageError(f"a message on {topic} is corrupt") from error

    def ros2_type(self, topic: str) -> str:
        return self.types[topic].replace("tf/msg/tfMessage", "tf2_msgs/msg/TFMessage")

    def as_ros2(self, topic: str, data: bytes) -> bytes:
        with self._reading():
            return bytes(data if self._reader.is2 else self._ros2.ros1_to_cdr(data, self.ros2_type(topic)))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each storage and compression library has its own errors
            raise PanolocError(f"{self.path}: cannot read the bag: {explain(error)} ({_REPAIR})") from error


def absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")
