"""Finding published weights."""

import os
from contextlib import suppress
from pathlib import Path

from panoloc_core.errors import PanolocError, build_extra, explain

HUB_NAMES = {"dinov2-small": "facebook/dinov2-small"}
FILES = ("config.json", "model.safetensors")
_NEEDED = " and ".join(FILES)


def find_weights(model: str) -> Path:
    """The folder of a model: `model` itself, one under PANOLOC_WEIGHTS, or the model hub's copy."""
    hub_name = HUB_NAMES.get(model, model)
    folders = [Path(model).expanduser()]
    if hub_name not in HUB_NAMES.values():
        if not _complete(folders[0]):
            raise PanolocError(
                f"model {model!r} is neither {' nor '.join(HUB_NAMES)} nor a folder with {_NEEDED}"
            )
    elif root := os.environ.get("PANOLOC_WEIGHTS"):
        folders += [Path(root, hub_name.split("/")[1]), Path(root, hub_name)]
    return next(filter(_complete, folders), None) or _download(hub_name)


def _complete(folder: Path) -> bool:
    return all((folder / name).is_file() for name in FILES)


def _download(hub_name: str) -> Path:
    with build_extra():
        from huggingface_hub import snapshot_download

    with suppress(OSError):
        if _complete(
            cached := Path(snapshot_download(hub_name, allow_patterns=list(FILES), local_files_only=True))
        ):
            return cached
    try:
        return Path(snapshot_download(hub_name, allow_patterns=list(FILES)))
    except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
        raise PanolocError(
            f"cannot download {hub_name} from the model hub ({explain(error)}); put its "
            f"{_NEEDED} in a folder and name that with --model"
        ) from error
