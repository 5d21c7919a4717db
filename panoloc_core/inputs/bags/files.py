"""Opening a bag's files, also as a recorder leaves them that was killed or lost power."""

import logging
import shutil
import tempfile
import weakref
from pathlib import Path

import yaml
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import Reader
from rosbags.typesys.store import Typestore

from panoloc_core.errors import PanolocError
from panoloc_core.inputs.bags.cut_mcap import CutMcapReader, is_cut_mcap
from panoloc_core.inputs.bags.cut_sqlite import copy_whole_rows, is_cut_sqlite
from panoloc_core.inputs.frame import BAG_SUFFIXES

log = logging.getLogger(__name__)


def open_bag(path: Path, default_types: Typestore) -> AnyReader:
    """`default_types` serve bags that carry no type definitions."""
    files = sorted(one for one in path.iterdir() if one.suffix in BAG_SUFFIXES) if path.is_dir() else [path]
    written = [file for file in files if _has_begun(file)] or files
    cut_mcaps = [file for file in written if file.suffix == ".mcap" and is_cut_mcap(file)]
    cut_databases = [file for file in written if file.suffix == ".db3" and is_cut_sqlite(file)]
    unfinished = [file for file in files if file not in written or file in cut_mcaps + cut_databases]
    for file in unfinished:
        log.warning("%s: the recording was cut off; reading the messages that were written whole", file)

    if not files or (not unfinished and _names_its_storage(path / "metadata.yaml")):
        reader = AnyReader([path], default_typestore=default_types)
    elif cut_databases:
        reader = _reader_of_copies(written, cut_databases, default_types)
    else:
        reader = AnyReader(written, default_typestore=default_types)
        for part in reader.readers:
            if isinstance(part, Reader) and isinstance(part.path, Path) and part.path in cut_mcaps:
                part.storage = CutMcapReader(part.path)
    reader.open()
    if unfinished and not reader.message_count:
        reader.close()
        raise PanolocError("it was cut off before any message was written whole")
    return reader


def _has_begun(file: Path) -> bool:
    """The last file of a split recording may be empty, or zeros where its data never reached the disk."""
    with file.open("rb") as opened:
        return any(opened.read(8))


def _names_its_storage(metadata: Path) -> bool:
    """A recorder writes this file last, if at all. Humble's `ros2 bag reindex` leaves the name empty."""
    try:
        return bool(
            yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]["storage_identifier"]
        )
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return False


def _reader_of_copies(files: list[Path], cut: list[Path], default_types: Typestore) -> AnyReader:
    """The copies of the `cut` databases last as long as the reader."""
    folder = Path(tempfile.mkdtemp(prefix="panoloc-bag-"))
    try:
        whole = [copy_whole_rows(file, folder) if file in cut else file for file in files]
        reader = AnyReader(whole, default_typestore=default_types)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(reader, shutil.rmtree, folder, ignore_errors=True)
    return reader
