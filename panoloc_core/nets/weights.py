"""Finding published weights."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from textwrap import shorten

from panoloc_core.errors import PanolocError, build_extra, explain

FILES = ("config.json", "model.safetensors")
_REVISION = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*")  # such as v1.0 or refs/pr/3


class NoWeightsError(PanolocError):
    """Neither PANOLOC_WEIGHTS nor the model hub has a model."""


def find_weights(hub_name: str, files: tuple[str, ...] = FILES) -> Path:
    """The folder with a model's files: one under PANOLOC_WEIGHTS, or the model hub's copy.

    `hub_name` is OWNER/NAME, perhaps with @ and a branch, tag or commit. A folder must then bear that too.
    """
    repository, at, revision = hub_name.partition("@")
    if at and not _REVISION.fullmatch(revision):
        raise PanolocError(f"{hub_name}: after the @ comes a branch, a tag or a commit")
    root, short = os.environ.get("PANOLOC_WEIGHTS"), hub_name.split("/", 1)[1]
    for folder in (Path(root, short), Path(root, hub_name)) if root else ():
        if has_files(folder, files):
            return folder
    with build_extra():
        from huggingface_hub import snapshot_download

    download = partial(snapshot_download, repository, revision=revision or None, allow_patterns=list(files))
    with suppress(OSError):
        if has_files(cached := Path(download(local_files_only=True)), files):
            return cached
    try:
        if has_files(fetched := Path(download()), files):
            return fetched
        raise FileNotFoundError("its files are not there")
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise NoWeightsError(
            f"cannot download {hub_name} from the model hub; put its {' and '.join(files)} in a folder "
            f"named {short}, and set PANOLOC_WEIGHTS to its parent ({shorten(explain(error), 90)})"
        ) from error


def pinned(name: str, folder: Path) -> str:
    """NAME@COMMIT for the `folder` that the hub gave, as a branch may move. Otherwise the `name` as it is."""
    is_snapshot = folder.parent.name == "snapshots"  # where the hub's cache names each folder by its commit
    return f"{name.partition('@')[0]}@{folder.name}" if is_snapshot else name


def has_files(folder: Path, files: tuple[str, ...] = FILES) -> bool:
    return all((folder / name).is_file() for name in files)
