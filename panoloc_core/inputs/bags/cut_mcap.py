"""The records of an MCAP file that has no index. The layout is that of mcap.dev/spec."""

import struct
import zlib
from collections.abc import Iterator
from functools import partial

from panoloc_core.inputs.bags.scanning import Channel, Message, Section, WrittenBytes, decompressed, sections

MAGIC = b"\x89MCAP0\r\n"
_RECORD_HEAD = struct.Struct("<BQ")  # its opcode, and the length of what follows
_CHUNK_HEAD = struct.Struct("<24xI")  # after two times and a size, the CRC of the records or 0
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # the channel, and the time of recording
_UNWRITTEN, _FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _DATA_END = 0x00, 0x02, 0x03, 0x04, 0x05, 0x06, 0x0F

_Schemas = dict[int, tuple[str, str]]  # by number, a type's name and its definition


def is_cut(file: WrittenBytes) -> bool:
    return file[-len(MAGIC) :] != MAGIC


def scan(file: WrittenBytes) -> Iterator[Section]:
    ends = (end for _, _, end in _records(file, len(MAGIC)))
    return sections(file, len(MAGIC), ends, partial(_parse, schemas={}))


def _records(data: bytes | WrittenBytes, offset: int = 0) -> Iterator[tuple[int, int, int]]:
    """Each record's opcode, and the start and end of its content. The last may end past the data."""
    while (start := offset + _RECORD_HEAD.size) <= len(data):
        opcode, length = _RECORD_HEAD.unpack(data[offset:start])
        if opcode in (_UNWRITTEN, _DATA_END, _FOOTER):
            return
        yield opcode, start, (offset := start + length)


def _parse(data: bytes, schemas: _Schemas) -> Iterator[Channel | Message]:
    for opcode, start, end in _records(data):
        if opcode == _CHUNK:
            yield from _parse(_records_in_chunk(data[start:end], is_whole=end <= len(data)), schemas)
        elif end > len(data):
            return
        elif opcode == _MESSAGE:
            channel, time_ns = _MESSAGE_HEAD.unpack_from(data, start)
            yield Message(channel, time_ns, data[start + _MESSAGE_HEAD.size : end])
        elif opcode == _SCHEMA:
            (number,), (name, encoding, text) = (
                struct.unpack_from("<H", data, start),
                _texts(data, start + 2, 3),
            )
            schemas[number] = name, text if encoding == "ros2msg" else ""
        elif opcode == _CHANNEL:
            (number, schema), (topic,) = struct.unpack_from("<HH", data, start), _texts(data, start + 4, 1)
            yield Channel(number, topic, *schemas.get(schema, ("", "")))


def _records_in_chunk(chunk: bytes, is_whole: bool) -> bytes:
    (crc,), (compression,) = _CHUNK_HEAD.unpack_from(chunk), _texts(chunk, _CHUNK_HEAD.size, 1)
    records = chunk[_CHUNK_HEAD.size + 4 + len(compression) + 8 :]  # after that name, and their length
    if compression:
        records = b"".join(decompressed(records, compression))
    return b"" if is_whole and crc and zlib.crc32(records) != crc else records


def _texts(data: bytes, offset: int, count: int) -> Iterator[str]:
    """Strings in a row, each after its length."""
    for _ in range(count):
        start = offset + 4
        offset = start + struct.unpack_from("<I", data, offset)[0]
        yield data[start:offset].decode(errors="replace")
