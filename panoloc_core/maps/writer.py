"""Replacing a map in one step, so that a build killed at any point leaves the old one whole.

A build works in a hidden folder of the map's directory. Its result becomes a new data folder, and only then
is the manifest, which names the data folder in use, replaced.
"""

import fcntl
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from panoloc_core.errors import PanolocError
from panoloc_core.files import resumable, sha256, sync
from panoloc_core.maps import schema
from panoloc_core.maps.map import NewerMapError, read_manifest
from panoloc_core.progress import track

WORK = ".panoloc-build"


class MapWriter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / WORK / "checkpoints"  # outlives a killed build
        self.draft = path / WORK / "draft"
        shutil.rmtree(self.draft, ignore_errors=True)
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        self.draft.mkdir()

    def publish(self) -> None:
        files = sorted(self.draft.iterdir())
        manifest = schema.Manifest(
            format=schema.FORMAT,
            version=schema.VERSION,
            data=f"data-{uuid.uuid4().hex[:12]}",
            sha256={file.name: sha256(file) for file in track(files, "Sealing the map", len(files))},
        )
        pending = self.path / WORK / schema.MANIFEST
        pending.write_text(manifest.model_dump_json(indent=2) + "\n")
        for written in (*files, self.draft, pending):
            sync(written)
        self.draft.rename(self.path / manifest.data)
        sync(self.path)
        pending.replace(self.path / schema.MANIFEST)
        sync(self.path)
        for folder in (*_data_folders(self.path), self.path / WORK):
            if folder.name != manifest.data:
                shutil.rmtree(folder)


def check_target(path: Path) -> None:
    """Only a map (whole, damaged or half built), an empty folder or a new name may be written to."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    try:
        read_manifest(path)
    except NewerMapError:
        raise
    except PanolocError as error:
        half_built = (path / WORK).is_dir() and not (path / schema.MANIFEST).exists()
        if not half_built and not (
            path.is_dir() and any((f / schema.TOKENS).exists() for f in _data_folders(path))
        ):
            raise PanolocError(
                f"{path}: it exists and is not a map, so it is left alone; choose another --out"
            ) from error


@contextmanager
def write_map(path: Path) -> Iterator[MapWriter]:
    check_target(path)
    made = [] if path.exists() else [path]
    path.mkdir(parents=True, exist_ok=True)
    lock = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise PanolocError(f"{path}: another build is writing to this map") from error
        try:
            with resumable(path):
                yield MapWriter(path)
        finally:
            shutil.rmtree(path / WORK / "draft", ignore_errors=True)
            for leftover in (path / WORK / "checkpoints", path / WORK, *made):
                with suppress(OSError):
                    leftover.rmdir()  # only if a failed build left it empty
    finally:
        os.close(lock)


def _data_folders(path: Path) -> list[Path]:
    return [
        entry for entry in path.iterdir() if entry.is_dir() and re.fullmatch(schema.DATA_PATTERN, entry.name)
    ]
