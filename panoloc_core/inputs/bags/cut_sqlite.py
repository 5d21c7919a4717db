"""The rows of a sqlite3 bag, taken from its pages. The layout is that of sqlite.org/fileformat2.html.

SQLite itself finds rows through a tree, and where a branch of that is lost, so are the whole rows under it.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from panoloc_core.inputs.bags.scanning import Channel, Message, Section, WrittenBytes

MAGIC = b"SQLite format 3\0"
_HEADER = struct.Struct(">16xH10xI")  # the size of a page, and the number of pages
_LOG_HEADER_BYTES, _LOG_SALTS = 32, slice(16, 24)
_LOG_FRAME = struct.Struct(">I4x8s8x")  # the number of the page that follows, and the log's salts
_TABLE_LEAF = 0x0D
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)  # by serial type; from 12 on they are blobs and texts
_PAGES_A_SECTION = 256
_MOST_ROWS_A_PAGE = 4096

_Value = int | bytes | str


def is_cut(file: WrittenBytes) -> bool:
    """Whether it is not as long as it says, or its last messages are still in the write-ahead log."""
    page_bytes, pages = _sizes(file)
    is_logged = _log_of(file).is_file() and _log_of(file).stat().st_size > 0
    ends_in_zeros = file.unwritten >= 2 * page_bytes  # one page of them may be the end of a black image
    return is_logged or ends_in_zeros or len(file) + file.unwritten != page_bytes * pages


def scan(file: WrittenBytes) -> Iterator[Section]:
    pages = _Pages(file)
    for first in range(2, pages.last + 1, _PAGES_A_SECTION):  # page 1 lists the tables
        yield partial(pages.items, range(first, first + _PAGES_A_SECTION))


class _Pages:
    def __init__(self, file: WrittenBytes) -> None:
        self._file, (self._size, _) = file, _sizes(file)
        self._logged: dict[int, tuple[WrittenBytes, int]] = {}  # newer versions of pages, and where they are
        self._page_of_row: dict[int, int] = {}
        if _log_of(file).is_file():
            self._read_log(WrittenBytes(_log_of(file)))
        self.last = max([len(file) // self._size + 1, *self._logged])

    def items(self, numbers: range) -> Iterator[Channel | Message]:
        """Rows are known by their shape, as a page does not say whose it is."""
        for number in numbers:
            for row_id, row in self._rows(number):
                match row:
                    case [_, int(topic_id), int(time_ns), bytes(data)] if not self._is_copy(row_id, number):
                        yield Message(topic_id, time_ns, data)
                    case [_, str(topic), str(kind), "cdr", *_]:
                        yield Channel(row_id, topic, kind)

    def _is_copy(self, row_id: int, number: int) -> bool:
        """A table that outgrows its first page moves those rows, and the disk may have both pages."""
        return row_id <= _MOST_ROWS_A_PAGE and self._page_of_row.setdefault(row_id, number) != number

    def _read_log(self, log: WrittenBytes) -> None:
        step = _LOG_FRAME.size + self._size
        for offset in range(_LOG_HEADER_BYTES, len(log) - step + 1, step):
            number, salts = _LOG_FRAME.unpack(log[offset : offset + _LOG_FRAME.size])
            if salts != log[_LOG_SALTS]:  # left from before the log was begun anew
                return
            self._logged[number] = log, offset + _LOG_FRAME.size

    def _page(self, number: int) -> bytes:
        """Short or empty where it was not written."""
        source, offset = self._logged.get(number, (self._file, (number - 1) * self._size))
        page = source[offset : offset + self._size]
        if source.unwritten and page[:1] == bytes([_TABLE_LEAF]):  # its first row may well end in zeros
            return page.ljust(self._size, b"\0")
        return page

    def _rows(self, number: int) -> Iterator[tuple[int, list[_Value]]]:
        page = self._page(number)
        if len(page) < self._size or page[0] != _TABLE_LEAF:
            return
        for cell in range(min(int.from_bytes(page[3:5], "big"), self._size // 2 - 4)):
            with suppress(LookupError, ValueError):  # this row is not whole
                length, offset = _varint(page, struct.unpack_from(">H", page, 8 + 2 * cell)[0])
                row_id, offset = _varint(page, offset)
                yield row_id, _values(self._payload(page, offset, length))

    def _payload(self, page: bytes, offset: int, length: int) -> bytes:
        """What does not fit on a row's own page is in a chain of others, each after the next one's number."""
        most, least = self._size - 35, (self._size - 12) * 32 // 255 - 23
        if length <= most:
            return page[offset : offset + length]
        if length > self.last * self._size:
            raise ValueError("the row is longer than the file")
        filling = least + (length - least) % (self._size - 4)
        end = offset + (filling if filling <= most else least)
        payload, link = bytearray(page[offset:end]), page[end : end + 4]
        while len(payload) < length:
            if not (number := int.from_bytes(link, "big")) or len(more := self._page(number)) <= 4:
                raise ValueError("the row's chain of pages is broken")
            link = more[:4] if len(more) == self._size else b""
            payload += more[4:]
        return bytes(payload[:length])


def _values(payload: bytes) -> list[_Value]:
    """A row's columns: a header with the serial type of each, and then their bytes. NULL is given as 0."""
    header_end, at = _varint(payload, 0)
    values, offset = list[_Value](), header_end
    while at < header_end:
        serial_type, at = _varint(payload, at)
        length = _INTEGER_BYTES[serial_type] if serial_type < 12 else (serial_type - 12) // 2
        data, offset = payload[offset : offset + length], offset + length
        if serial_type < 12:
            values.append(1 if serial_type == 9 else int.from_bytes(data, "big", signed=True))
        else:
            values.append(data.decode() if serial_type % 2 else data)
    if offset != len(payload):
        raise ValueError("the row's columns do not fill it")
    return values


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    """A number under 2⁵⁶, seven bits a byte, and the offset after it."""
    value = 0
    for at in range(offset, offset + 8):
        value = value << 7 | data[at] & 0x7F
        if data[at] < 0x80:
            return value, at + 1
    raise ValueError("no length or row number is so large")


def _sizes(file: WrittenBytes) -> tuple[int, int]:
    """The bytes of a page, and the number of pages that the file should have."""
    page_bytes, pages = _HEADER.unpack(file[: _HEADER.size].ljust(_HEADER.size, b"\0"))
    return 65536 if page_bytes < 512 else page_bytes, pages  # 1 stands for the largest size


def _log_of(file: WrittenBytes) -> Path:
    return file.path.with_name(f"{file.path.name}-wal")
