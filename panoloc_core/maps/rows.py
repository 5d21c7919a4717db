"""Writing the files that grow with a map, one panorama at a time."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.grid import GRIDS
from panoloc_core.maps import schema
from panoloc_core.maps.index import write_short_list


def write_rows(folder: Path, poses: Array, panoramas: Iterable[dict[str, Array]]) -> None:
    """Each of `panoramas` is as `PanoramaDatabase.stored` gives it.

    These are plain writes: on a full disk those raise an error, where a memory map raises a signal.
    """
    files: dict[str, BinaryIO] = {}
    ends, checksums = [0], defaultdict[str, list[int]](list)
    with ExitStack() as stack:
        for parts in panoramas:
            for name, part in parts.items():
                if name not in files:
                    files[name] = stack.enter_context((folder / name).open("wb"))
                    _header(
                        files[name], part, (0,) if name == schema.THUMBNAILS else (len(poses), *part.shape)
                    )
                files[name].write(row := part.tobytes())
                checksums[name].append(zlib.crc32(row))
            ends.append(ends[-1] + len(parts[schema.THUMBNAILS]))
        files[schema.THUMBNAILS].seek(0)  # numpy leaves room in a header for its first axis to grow
        _header(files[schema.THUMBNAILS], parts[schema.THUMBNAILS], (ends[-1],))
    np.save(folder / schema.THUMBNAIL_ENDS, np.array(ends[1:], "<i8"))
    table = np.zeros(len(poses), [(name, "<u4") for name in sorted(checksums)])
    for name, column in checksums.items():
        table[name] = column
    np.save(folder / schema.CHECKSUMS, table)
    np.save(folder / schema.POSES, poses)
    for grid in GRIDS.values():
        if schema.on_grid(schema.WINDOWS, grid) in files:
            write_short_list(folder, grid)


def _header(file: BinaryIO, like: Array, shape: tuple[int, ...]) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(like.dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
