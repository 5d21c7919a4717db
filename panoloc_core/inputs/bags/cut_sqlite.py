"""A sqlite3 bag whose recorder died, copied row by row into one that rosbags can read."""

import shutil
import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path

_MAGIC = b"SQLite format 3\0"
_HEADER = struct.Struct(">16sH10xI")  # the magic, the size of a page, and the number of pages


def is_cut_sqlite(path: Path) -> bool:
    """Whether it is shorter than it says, or its last messages are still in the write-ahead log."""
    if _log_of(path).is_file() and _log_of(path).stat().st_size:
        return True
    with path.open("rb") as file:
        magic, page_bytes, pages = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
    page_bytes = 65536 if page_bytes == 1 else page_bytes  # as SQLite's file format defines
    return bool(magic == _MAGIC and path.stat().st_size < page_bytes * pages)


def copy_whole_rows(path: Path, folder: Path) -> Path:
    """The new database in `folder`. SQLite would write beside the original, so it gets a copy to read."""
    damaged, mended = folder / f"{path.name}.damaged", folder / path.name
    shutil.copyfile(path, damaged)
    if _log_of(path).is_file():
        shutil.copyfile(_log_of(path), _log_of(damaged))
    with closing(sqlite3.connect(damaged)) as source, closing(sqlite3.connect(mended)) as target, target:
        source.execute("PRAGMA writable_schema = ON")  # which also makes it open a file that is too short
        tables = source.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall()
        for name, creation in tables:
            target.execute(creation)
            _copy_table(source, target, '"{}"'.format(name.replace('"', '""')))
    damaged.unlink()
    return mended


def _copy_table(source: sqlite3.Connection, target: sqlite3.Connection, table: str) -> None:
    """A query for each row, as a cursor reads ahead and would lose the row before the damage."""
    query, last_id = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1", -1
    while True:
        row = None
        with suppress(sqlite3.DatabaseError):
            row = source.execute(query, (last_id,)).fetchone()
        if row is None:
            return
        last_id, *values = row
        target.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")
