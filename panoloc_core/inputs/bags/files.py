"""Which files make a bag, also as a recorder leaves them that was killed or lost power."""

import logging
import re
from pathlib import Path, PurePath

import yaml

log = logging.getLogger(__name__)

PACKED = ".zstd"  # rosbag2 compresses each finished file of a recording in mode `file`
_SUFFIX = re.compile(r"\.(mcap|db3)(\.zstd)?$|\.bag(\.active)?$")  # ROS 1 renames `.active` when it finishes
_METADATA = "metadata.yaml"


def is_bag(path: Path) -> bool:
    files = path.iterdir() if path.is_dir() else [path]
    return any(_SUFFIX.search(file.name) or file.name == _METADATA for file in files)


def bag_files(path: Path) -> list[Path]:
    """In the order of their splits.

    A recorder writes metadata.yaml last, if at all, and `ros2 bag reindex` writes one that may lack the
    storage, the compression and some files. So it only serves to leave out files of another recording.
    """
    if path.name == _METADATA:
        path = path.parent
    if not path.is_dir():
        return [path]
    names = {one.name for one in path.iterdir() if _SUFFIX.search(one.name) and not one.name.startswith(".")}
    names -= {name.removesuffix(".bag") + ".orig.bag" for name in names}  # `rosbag reindex` keeps a backup
    listed = _listed(path / _METADATA)
    recordings = {_split(name)[0] for name in listed}
    if ours := {name for name in names if _split(name)[0] in recordings}:
        names, present = ours, set(map(_split, ours))
        for name in sorted(listed):
            if _split(name) not in present:
                log.warning("%s is missing; reading the bag's other files", path / name)
    return [path / name for name in sorted(names, key=lambda name: (_split(name), name))]


def _split(name: str) -> tuple[str, int]:
    """The recording's name, and the number of this file in it."""
    stem = _SUFFIX.sub("", name)
    recording, _, number = stem.rpartition("_")
    return (recording, int(number)) if number.isdecimal() else (stem, -1)


def _listed(metadata: Path) -> list[str]:
    try:
        paths = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]["relative_file_paths"]
        return [PurePath(path).name for path in paths]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return []
