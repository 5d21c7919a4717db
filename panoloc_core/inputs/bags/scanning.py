"""Finding the whole messages of a file that has no usable index. The file is neither changed nor copied."""

import bz2
import heapq
import os
import struct
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DISK_BLOCK = 4096
_FEWEST_UNWRITTEN = 16  # a finished file may end in a few zeros of its own
_SECTION_BYTES = 2**19  # under a recorder's usual chunk, so that most chunks are a section of their own
_PIECE_BYTES = 2**16
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}


class Channel(NamedTuple):
    number: int  # within its file
    topic: str
    kind: str  # such as sensor_msgs/msg/Image
    definition: str = ""  # the text of its .msg files, if the bag has it


class Message(NamedTuple):
    channel: int
    time_ns: int
    data: bytes


Record = tuple[str, int, bytes]  # the topic, the time of recording in nanoseconds, and the serialized message
Section = Callable[[], Iterator[Channel | Message]]  # reads a small part of a file


class WrittenBytes:
    """The bytes of a file that reached the disk, to be sliced like `bytes`.

    After a loss of power a file may end in blocks of zeros. A message that runs into them only looks whole.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._descriptor = path, -1
        self._closing: Callable[[], object] = lambda: None
        self._size = size = path.stat().st_size
        end = self._end_of_data()
        last_block = (size - 1) // _DISK_BLOCK * _DISK_BLOCK
        if end <= min(last_block, size - _FEWEST_UNWRITTEN):
            self._size = end
        self.unwritten = size - self._size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        if self._descriptor < 0:
            self._descriptor = os.open(self.path, os.O_RDONLY)
            self._closing = weakref.finalize(self, os.close, self._descriptor)
        start, stop, _ = span.indices(self._size)
        return os.pread(self._descriptor, max(stop - start, 0), start)

    def close(self) -> None:
        """Until the next slice."""
        self._closing()
        self._descriptor = -1

    def _end_of_data(self) -> int:
        for start in reversed(range(0, self._size, _PIECE_BYTES)):
            if data := self[start : start + _PIECE_BYTES].rstrip(b"\0"):
                return start + len(data)
        return 0


def decompressed(data: bytes | WrittenBytes, compression: str) -> Iterator[bytes]:
    """In pieces, as far as the data goes: what stands before a cut is not lost with it."""
    decompressor = _DECOMPRESSORS[compression]()
    for offset in range(0, len(data), _PIECE_BYTES):
        piece = data[offset : offset + _PIECE_BYTES]
        while piece:
            try:
                yield decompressor.decompress(piece)
            except (zstd.ZstdError, RuntimeError, OSError):  # as zstd, lz4 and bz2 refuse their input
                return
            piece = b""
            if decompressor.eof:
                piece, decompressor = decompressor.unused_data, _DECOMPRESSORS[compression]()


def sections(
    file: WrittenBytes, start: int, record_ends: Iterable[int], parse: Callable[[bytes], Iterator[Any]]
) -> Iterator[Section]:
    """Runs of a file's records, from `start`. `parse` reads such a run, whose last record may be cut."""

    def read(span: slice) -> Iterator[Channel | Message]:
        return parse(file[span])

    end = start
    for end in record_ends:
        if end - start >= _SECTION_BYTES:
            yield partial(read, slice(start, end))
            start = end
    yield partial(read, slice(start, end))


def in_time_order(sources: Iterable[tuple[int, Iterator[Record]]]) -> Iterator[Record]:
    """Merges sorted sources. Each comes with its first time, and is not begun before then."""

    def announced(start_ns: int, records: Iterator[Record]) -> Iterator[tuple[int, Record | None]]:
        yield start_ns, None
        for record in records:
            yield record[1], record

    merged = heapq.merge(*(announced(*source) for source in sources), key=itemgetter(0))
    return (record for _, record in merged if record)


class ScannedFile:
    """Reads all of a file once, and keeps which of its sections hold which channels."""

    def __init__(self, all_sections: Iterable[Section]) -> None:
        self._channels: dict[int, Channel] = {}
        self._index: list[tuple[int, set[int], Section]] = []
        counts = Counter[int]()
        for section in all_sections:
            if messages := self._read(section):
                counts.update(numbers := [message.channel for message in messages])
                self._index.append((messages[0].time_ns, set(numbers), section))
        self.counts = {channel: counts[number] for number, channel in self._channels.items()}
        self.start_ns = min((start_ns for start_ns, _, _ in self._index), default=0)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        wanted = {number: one.topic for number, one in self._channels.items() if one.topic in topics}

        def of(section: Section) -> Iterator[Record]:
            for number, time_ns, data in self._read(section):
                if number in wanted:
                    yield wanted[number], time_ns, data

        return in_time_order(
            (start_ns, of(section)) for start_ns, numbers, section in self._index if numbers & wanted.keys()
        )

    def _read(self, section: Section) -> list[Message]:
        """A section's messages by time, up to any bytes that make no sense."""
        messages = []
        with suppress(struct.error, LookupError, ValueError):
            for item in section():
                if isinstance(item, Channel):
                    self._channels.setdefault(item.number, item)
                else:
                    messages.append(item)
        return sorted(messages, key=lambda message: message.time_ns)
