"""Finding published weights."""

import os
from contextlib import suppress
from pathlib import Path
from textwrap import shorten

from panoloc_core.errors import PanolocError, build_extra, explain

FILES = ("config.json", "model.safetensors")


class NoWeightsError(PanolocError):
    """Neither PANOLOC_WEIGHTS nor the model hub has a model."""


def find_weights(hub_name: str, files: tuple[str, ...] = FILES) -> Path:
    """The folder with a model's files: one under PANOLOC_WEIGHTS, or the model hub's copy."""
    root, short = os.environ.get("PANOLOC_WEIGHTS"), hub_name.split("/")[1]
    for folder in (Path(root, short), Path(root, hub_name)) if root else ():
        if has_files(folder, files):
            return folder
    with build_extra():
        from huggingface_hub import snapshot_download

    with suppress(OSError):
        cached = Path(snapshot_download(hub_name, allow_patterns=list(files), local_files_only=True))
        if has_files(cached, files):
            return cached
    try:
        if has_files(fetched := Path(snapshot_download(hub_name, allow_patterns=list(files))), files):
            return fetched
        raise FileNotFoundError("its files are not there")
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise NoWeightsError(
            f"cannot download {hub_name} from the model hub; put its {' and '.join(files)} in a folder "
            f"named {short}, and set PANOLOC_WEIGHTS to its parent ({shorten(explain(error), 90)})"
        ) from error


def has_files(folder: Path, files: tuple[str, ...] = FILES) -> bool:
    return all((folder / name).is_file() for name in files)
