"""The records of a ROS 1 bag that has no index. The layout is that of wiki.ros.org/Bags/Format/2.0."""

import struct
from collections.abc import Iterator

from panoloc_core.inputs.bags.scanning import Channel, Message, Section, WrittenBytes, decompressed, sections

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"
_LONGEST_HEADER = 2**16  # a record's header has a few short fields, so a longer one is damage

_Fields = dict[bytes, bytes]


def is_cut(file: WrittenBytes) -> bool:
    """A missing index needs no test here: rosbags refuses such a file."""
    return bool(file.unwritten)


def scan(file: WrittenBytes) -> Iterator[Section]:
    return sections(file, len(MAGIC), (end for _, _, end in _records(file, len(MAGIC))), _parse)


def _records(data: bytes | WrittenBytes, offset: int = 0) -> Iterator[tuple[_Fields, int, int]]:
    """Each record's header, and the start and end of its content. The last may end past the data."""
    while 0 < (length := _number(data[offset : offset + 4])) <= _LONGEST_HEADER:
        if (start := offset + 4 + length + 4) > len(data):
            return
        head = data[offset + 4 : start]
        header, offset = _fields(head[:-4]), start + _number(head[-4:])
        # A recorder gives a chunk the length 0 until it is full. Uncompressed, its records just follow.
        if offset == start and header.get(b"compression", b"none") != b"none":
            offset = len(data)
        yield header, start, offset


def _parse(data: bytes) -> Iterator[Channel | Message]:
    for header, start, end in _records(data):
        content = data[start:end]
        if header[b"op"] == _CHUNK:
            if (compression := header[b"compression"].decode()) != "none":
                content = b"".join(decompressed(content, compression))
            yield from _parse(content)
        elif end > len(data):
            return
        elif header[b"op"] == _MESSAGE:
            sec, nanosec = struct.unpack("<II", header[b"time"])
            yield Message(_number(header[b"conn"]), sec * 10**9 + nanosec, content)
        elif header[b"op"] == _CONNECTION:
            about = _fields(content)
            kind, definition = about[b"type"].decode(), about[b"message_definition"].decode(errors="replace")
            yield Channel(
                _number(header[b"conn"]), header[b"topic"].decode(), kind.replace("/", "/msg/"), definition
            )


def _fields(data: bytes) -> _Fields:
    """Each is its length, and then name=value."""
    fields, offset = {}, 0
    while (start := offset + 4) < len(data):
        offset = start + _number(data[offset:start])
        name, _, value = data[start:offset].partition(b"=")
        fields[name] = value
    return fields


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")
