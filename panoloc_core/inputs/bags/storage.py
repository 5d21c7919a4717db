"""One file of a bag: read by its index if that is sound, and else by scanning it."""

import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rosbags import rosbag1
from rosbags.interfaces import MessageDefinitionFormat
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader

from panoloc_core.errors import PanolocError
from panoloc_core.inputs.bags import cut_mcap, cut_ros1, cut_sqlite
from panoloc_core.inputs.bags.scanning import Channel, Record, ScannedFile, WrittenBytes

log = logging.getLogger(__name__)

_FORMATS: list[tuple[Any, Any]] = [
    (cut_mcap, McapReader),
    (cut_sqlite, Sqlite3Reader),
    (cut_ros1, rosbag1.Reader),
]


class _IndexedFile:
    """A file that rosbags has opened, with the members of a `ScannedFile`."""

    def __init__(self, reader: Any) -> None:
        reader.open()
        self._reader, self.counts = reader, dict[Channel, int]()
        for one in reader.connections:
            definition = one.msgdef.data if one.msgdef.format == MessageDefinitionFormat.MSG else ""
            self.counts[Channel(one.id, one.topic, one.msgtype, definition)] = one.msgcount
        self.start_ns: int = getattr(reader, "metadata", reader).start_time
        # MCAP's indexes are optional. Without them, rosbags stops at messages out of order, or gives none.
        self.lacks_index = isinstance(reader, McapReader) and not any(c.channel_count for c in reader.chunks)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        if connections := [one for one in self._reader.connections if one.topic in topics]:
            for connection, time_ns, data in self._reader.messages(connections):
                yield connection.topic, time_ns, data

    def close(self) -> None:
        self._reader.close()


class BagFile:
    """`name` is the user's file, of which `path` may be the unpacked copy."""

    def __init__(self, path: Path, name: Path) -> None:
        self.name, self._bytes = name, WrittenBytes(path)
        self.lost = 0  # messages that its index lists, and that turned out to be damaged
        start = self._bytes[:16]
        formats = [one for one in _FORMATS if one[0].MAGIC.startswith(start[: len(one[0].MAGIC)])]
        if not formats:
            raise PanolocError("it is no MCAP file, sqlite3 database or ROS 1 bag of version 2.0")
        self._layout, reader = formats[0]
        self.is_ros1 = self._layout is cut_ros1
        indexed = None
        if not self._layout.is_cut(self._bytes):
            with suppress(Exception):  # each storage library has its own errors
                indexed = _IndexedFile(reader(path))
        if indexed is None:
            log.warning("%s: the recording was cut off; reading the messages that were written whole", name)
        self._indexed = indexed
        self._source = indexed if indexed and not indexed.lacks_index else self._scan()
        self.counts, self.start_ns = self._source.counts, self._source.start_ns
        self._bytes.close()  # a bag may have hundreds of files

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """In order of time. `topics` are named as the file has them."""
        source, last_ns, given_at_last = self._source, -1, 0
        try:
            for record in source.records(topics):
                last_ns, given_at_last = record[1], given_at_last + 1 if record[1] == last_ns else 1
                yield record
            return
        except Exception:
            if source is not self._indexed:
                raise
        self._give_up_the_index()
        for record in self._source.records(topics):
            given_at_last -= record[1] == last_ns
            if record[1] > last_ns or (record[1] == last_ns and given_at_last < 0):
                yield record

    def close(self) -> None:
        self._bytes.close()
        if self._indexed:
            self._indexed.close()

    def _give_up_the_index(self) -> None:
        if self._source is self._indexed:
            self._source = self._scan()
            self.lost = max(sum(self.counts.values()) - sum(self._source.counts.values()), 0)
            log.warning(
                "%s is damaged: %d of its messages are lost; reading the others", self.name, self.lost
            )

    def _scan(self) -> ScannedFile:
        return ScannedFile(self._layout.scan(self._bytes))
