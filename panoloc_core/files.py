"""Writing files so that a crash never leaves half of one."""

import errno
import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from panoloc_core.errors import PanolocError


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "panoloc")


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of files, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        sync(scratch)
        scratch.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # that of a failed write names none
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def resumable(folder: Path) -> Iterator[None]:
    """For work in `folder` that a full disk only interrupts."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise PanolocError(
            f"{folder}: {error.strerror}. Nothing is lost: make room, and run the same command to go on"
        ) from error


def claim_folder(folder: Path, marker: str) -> None:
    """Take a new or empty folder, or one that the same command marked before."""
    if folder.exists() and not (
        folder.is_dir() and ((folder / marker).exists() or not any(folder.iterdir()))
    ):
        raise PanolocError(
            f"{folder}: it exists and is not from this command, so it is left alone; choose another --out"
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / marker).touch()


def check_own(path: Path, start: str) -> None:
    """Refuse to replace a file unless it begins as ours do."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(start)) in (b"", start.encode()):
                return
    raise PanolocError(
        f"{path}: it exists and panoloc did not write it, so it is left alone; choose another --out"
    )
