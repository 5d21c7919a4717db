"""An MCAP file whose recorder died, read where it lies. The layout is that of mcap.dev/spec."""

import io
import struct
from collections.abc import Collection, Generator
from pathlib import Path
from typing import Any, BinaryIO, cast

from rosbags.interfaces import Connection
from rosbags.rosbag2.storage_mcap import McapReader

_MAGIC = b"\x89MCAP0\r\n"
_RECORD_HEAD = struct.Struct("<BQ")  # its opcode, and the length of what follows
_CHUNK_HEAD = struct.Struct("<QQQIIQ")  # two times, size, CRC, length of the compression's name, size again
_UNWRITTEN, _FOOTER, _CHUNK, _DATA_END = 0x00, 0x02, 0x06, 0x0F
_END_WITHOUT_SUMMARY = _RECORD_HEAD.pack(_FOOTER, 20) + bytes(20) + _MAGIC


def is_cut_mcap(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(len(_MAGIC))
        file.seek(max(path.stat().st_size - len(_MAGIC), len(_MAGIC)))
        return start == _MAGIC and file.read() != _MAGIC


class CutMcapReader(McapReader):
    """Gives every message that was written whole. The file is neither changed nor copied."""

    def __init__(self, path: Path) -> None:
        super().__init__(cast(Any, _WholeRecords(path)))

    def messages(
        self, connections: Collection[Connection], start: int | None = None, stop: int | None = None
    ) -> Generator[tuple[Connection, int, bytes], None, None]:
        """In the file's order. rosbags would stop where two topics are slightly out of the order of time."""
        return self.messages_scan(connections, start, stop)


class _WholeRecords:
    """Stands in for the file's path, and opens as the file with a proper end."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def open(self, _: str) -> BinaryIO:
        with self._path.open("rb") as file:
            spans = _whole_spans(file, self._path.stat().st_size)
        return io.BufferedReader(_Spliced(self._path, spans, _END_WITHOUT_SUMMARY))


def _whole_spans(file: BinaryIO, size: int) -> list[range]:
    """The bytes up to the record that is cut, and if that is an uncompressed chunk, its whole records."""
    end = _end_of_whole_records(file, len(_MAGIC), size)
    if end == len(_MAGIC):  # not even a header: let rosbags refuse it
        return [range(size)]
    file.seek(end)
    head = file.read(_RECORD_HEAD.size + _CHUNK_HEAD.size)
    if len(head) == _RECORD_HEAD.size + _CHUNK_HEAD.size and head[0] == _CHUNK:
        *_, compression_name_length, _ = _CHUNK_HEAD.unpack_from(head, _RECORD_HEAD.size)
        if not compression_name_length:
            first = end + len(head)
            return [range(end), range(first, _end_of_whole_records(file, first, size))]
    return [range(end)]


def _end_of_whole_records(file: BinaryIO, offset: int, size: int) -> int:
    while offset + _RECORD_HEAD.size <= size:
        file.seek(offset)
        opcode, length = _RECORD_HEAD.unpack(file.read(_RECORD_HEAD.size))
        # After a loss of power, a file may end in zeros where its data never reached the disk.
        if opcode in (_UNWRITTEN, _DATA_END) or offset + _RECORD_HEAD.size + length > size:
            break
        offset += _RECORD_HEAD.size + length
    return offset


class _Spliced(io.RawIOBase):
    """Spans of a file one after the other, and then some more bytes."""

    def __init__(self, path: Path, spans: list[range], ending: bytes) -> None:
        self._file = path.open("rb")
        self._pieces: list[tuple[BinaryIO, range]] = [(self._file, span) for span in spans]
        self._pieces.append((io.BytesIO(ending), range(len(ending))))
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        size = sum(len(span) for _, span in self._pieces)
        self._offset = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._offset, io.SEEK_END: size}[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        skipped = self._offset
        for source, span in self._pieces:
            if skipped < len(span):
                source.seek(span.start + skipped)
                data = source.read(min(len(buffer), len(span) - skipped))
                buffer[: len(data)] = data
                self._offset += len(data)
                return len(data)
            skipped -= len(span)
        return 0

    def close(self) -> None:
        self._file.close()
        super().close()
