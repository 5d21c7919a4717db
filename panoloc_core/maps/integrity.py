"""Making sure that all that is read from a map is what was written.

Opening checks the small files whole. The arrays that grow with the map are too large for that, so each
panorama's part of them has a checksum of its own, which is checked when that part is first read.
"""

import hashlib
import logging
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError, explain
from panoloc_core.files import cache_folder, sha256
from panoloc_core.maps import schema
from panoloc_core.progress import track_parallel

log = logging.getLogger(__name__)

_CHECKED_UP_TO = 64_000_000  # bytes of an array that opening still reads, in about a tenth of a second
_WITHOUT_ROW_CHECKSUMS = (schema.CHECKSUMS, schema.POSES, schema.THUMBNAIL_ENDS, schema.TRIALS)


def damaged(map_path: Path, cause: Exception | str) -> PanolocError:
    reason = cause if isinstance(cause, str) else explain(cause)
    return PanolocError(f"{map_path}: the map is damaged ({reason}); copy or build it again")


def verify_files(folder: Path, manifest: schema.Manifest, thorough: bool) -> None:
    """Raises ValueError. Unless `thorough`, the large arrays are left to `Rows`."""

    def check(name: str) -> None:
        if not (file := folder / name).is_file():
            raise ValueError(f"{manifest.data}/{name} is missing")
        if name == schema.VIEWS and not thorough:  # only `map add` reads it
            return
        expected = manifest.sha256.get(name)
        is_large = file.suffix == ".npy" and file.stat().st_size > _CHECKED_UP_TO
        if thorough or not is_large or name in _WITHOUT_ROW_CHECKSUMS:
            whole = sha256(file) == expected
        else:
            whole = schema.CHECKSUMS in manifest.sha256 or _matched_once(file, expected)
        if not whole:
            raise ValueError(f"{manifest.data}/{name} does not match its checksum")

    track_parallel(check, sorted({*schema.FILES, *manifest.sha256}), "Verifying the map", threads=4)


def _matched_once(file: Path, expected: str | None) -> bool:
    """For a map of format 2, which has no checksums of rows. The cache remembers a file until it changes."""
    status = file.stat()
    facts = expected, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    receipt = cache_folder() / "verified" / hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
    with suppress(OSError):
        if receipt.exists():
            return True
    log.info("Reading all of %s, as a map of format 2 cannot be verified in parts", file.name)
    if sha256(file) != expected:
        return False
    with suppress(OSError):  # without a cache, every opening reads it
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()
    return True


def mapped(path: Path) -> Array:
    """An array that is read from its file only where it is used. A file that is too short is refused."""
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path.name}: {error}") from error


class Rows:
    """A memory-mapped array with a row for each panorama. Reading a damaged row raises PanolocError."""

    def __init__(self, path: Path) -> None:
        self._path, self._array = path, mapped(path)
        self.shape = self._array.shape
        table = path.with_name(schema.CHECKSUMS)
        self._checksums = mapped(table)[path.name] if table.exists() else np.zeros(0)
        self._unchecked = np.arange(len(self)) < len(self._checksums)

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, key: Any) -> Array:
        """As numpy indexes. The first index chooses the panoramas."""
        self._check(key[0] if isinstance(key, tuple) else key)
        return np.asarray(self._array[key])

    def _row(self, panorama: int) -> Array:
        return np.asarray(self._array[panorama])

    def _check(self, panoramas: int | slice | Array) -> None:
        if not self._unchecked[panoramas].any():
            return
        numbers = np.arange(len(self))[panoramas] if isinstance(panoramas, slice) else np.unique(panoramas)
        for panorama in numbers[self._unchecked[numbers]].tolist():
            if zlib.crc32(self._row(panorama).tobytes()) != self._checksums[panorama]:
                folder, name = self._path.parent, self._path.name
                raise damaged(folder.parent, f"part of {folder.name}/{name} does not match its checksum")
            self._unchecked[panorama] = False


class RaggedRows(Rows):
    """Rows of different lengths, end to end. They are read one at a time."""

    def __init__(self, path: Path, ends: Array) -> None:
        self._ends = ends
        super().__init__(path)

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, panorama: int) -> Array:
        self._check(panorama)
        return self._row(panorama)

    def _row(self, panorama: int) -> Array:
        return self._array[self._ends[panorama - 1] if panorama else 0 : self._ends[panorama]]
