"""A bag's topics and messages, over all of its files."""

import logging
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from panoloc_core.errors import PanolocError, UnreadableImageError, explain
from panoloc_core.inputs.bags.files import PACKED, bag_files
from panoloc_core.inputs.bags.message_types import ros2_types, types_for
from panoloc_core.inputs.bags.scanning import Record, WrittenBytes, decompressed, in_time_order
from panoloc_core.inputs.bags.storage import BagFile
from panoloc_core.inputs.topics import CameraTopics, choose_cameras, image_topics

log = logging.getLogger(__name__)

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # a ROS 2 message that is not compressed begins with a zero


class DamagedBagError(PanolocError):
    """Some of a bag's messages cannot be read. The others have been given."""


class Bag:
    def __init__(self, path: Path) -> None:
        self.path, self._failures = path, dict[Path, str]()
        self._files = self._open_files()
        self._is_ros1 = any(file.is_ros1 for file in self._files)
        self._counts, self._definitions, self.types = Counter[str](), dict[str, str](), dict[str, str]()
        for file in self._files:
            for channel, count in file.counts.items():
                if count:
                    self._counts[topic := absolute(channel.topic)] += count
                    self.types[topic], self._definitions[topic] = channel.kind, channel.definition

    def close(self) -> None:
        for file in self._files:
            file.close()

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
        return sum(self._counts[topic] for topic in topics)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """In order of time. If some turn out to be damaged, a `DamagedBagError` follows the others."""
        yield from in_time_order((file.start_ns, self._records_of(file, topics)) for file in self._files)
        for file in self._files:
            if problem := self._failures.get(file.name, file.lost and f"{file.lost} messages are damaged"):
                raise DamagedBagError(f"{file.name}: cannot read all of the bag: {problem}")

    def messages(self, topic: str) -> Iterator[Any]:
        """A topic's messages, without any that are damaged."""
        with suppress(DamagedBagError):  # it has been logged
            for _, _, data in self.records([topic]):
                with suppress(UnreadableImageError):
                    yield self.parse(topic, data)

    def parse(self, topic: str, data: bytes) -> Any:
        with _parsing(topic):
            types = types_for(kind := self.types[topic], self._definitions[topic])
            return types.deserialize_ros1(data, kind) if self._is_ros1 else types.deserialize_cdr(data, kind)

    def ros2_type(self, topic: str) -> str:
        return self.types[topic].replace("tf/msg/tfMessage", "tf2_msgs/msg/TFMessage")

    def as_ros2(self, topic: str, data: bytes) -> bytes:
        with _parsing(topic):
            return bytes(ros2_types().ros1_to_cdr(data, self.ros2_type(topic)) if self._is_ros1 else data)

    def _records_of(self, file: BagFile, topics: Collection[str]) -> Iterator[Record]:
        names = {channel.topic for channel in file.counts if absolute(channel.topic) in topics}
        try:
            for name, time_ns, data in file.records(names):
                if not self._is_ros1 and data.startswith(_ZSTD_MAGIC):  # recorded in mode `message`
                    data = b"".join(decompressed(data, "zstd"))
                yield absolute(name), time_ns, data
        except OSError as error:
            if file.name not in self._failures:
                log.warning("%s breaks off: %s", file.name, explain(error))
            self._failures[file.name] = explain(error)

    def _open_files(self) -> list[BagFile]:
        """Those that hold messages. One that is no bag at all is passed over if there are others."""
        files, refused = dict[str, BagFile](), dict[Path, str]()
        try:
            for path in bag_files(self.path):
                # Both exist if the recorder died while it compressed the file. The fuller one is kept.
                twin = files.get(name := path.name.removesuffix(PACKED))
                try:
                    file = BagFile(self._unpacked(path) if path.suffix == PACKED else path, path)
                except PanolocError as error:
                    refused[path] = str(error)
                else:
                    if _total(file) > (_total(twin) if twin else 0):
                        files[name] = file
        except OSError as error:
            raise PanolocError(f"{self.path}: cannot read the bag: {explain(error)}") from error
        if not files:
            path, why = next(
                iter(refused.items()), (self.path, "it was cut off before any message was written whole")
            )
            raise PanolocError(f"{path}: cannot read the bag: {why}")
        for path, why in refused.items():
            log.warning("Skipped %s: %s", path, why)
        if len({file.is_ros1 for file in files.values()}) > 1:
            raise PanolocError(f"{self.path}: it holds bags of both ROS 1 and ROS 2; name one of them")
        return list(files.values())

    def _unpacked(self, path: Path) -> Path:
        with (copy := self._scratch / path.stem).open("wb") as file:
            file.writelines(decompressed(WrittenBytes(path), "zstd"))
        return copy

    @cached_property
    def _scratch(self) -> Path:
        """A folder that lasts as long as this object."""
        folder = Path(tempfile.mkdtemp(prefix="panoloc-bag-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder


@contextmanager
def _parsing(topic: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # generated code fails in many ways on corrupt bytes
        raise UnreadableImageError(f"a message on {topic} is corrupt") from error


def _total(file: BagFile) -> int:
    return sum(file.counts.values())


def absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")
