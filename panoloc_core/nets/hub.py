"""Other people's segmenters and depth models, as transformers loads them."""

from pathlib import Path
from typing import Any

import torch
from PIL import Image

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError, explain
from panoloc_core.nets.weights import FILES, find_weights, has_files, pinned

_FILES = (*FILES, "preprocessor_config.json")


def find_hub_model(name: str) -> tuple[Path, str]:
    """Its folder, and a name that gives the same weights again."""
    if has_files(folder := Path(name).expanduser(), _FILES):
        return folder, name
    if name.partition("@")[0].count("/") != 1 or name.startswith(("/", ".", "~")) or folder.exists():
        raise PanolocError(
            f"{name}: neither OWNER/NAME[@REVISION] on the model hub, nor a folder with {', '.join(_FILES)}"
        )
    folder = find_weights(name, _FILES)
    return folder, pinned(name, folder)


class HubModel:
    """Only safetensors are read, and no code that comes with a model is run."""

    def __init__(self, name: str, task: str, device: torch.device) -> None:
        import transformers

        folder, _ = find_hub_model(name)
        safely = {"trust_remote_code": False}
        try:
            self._prepare = transformers.AutoImageProcessor.from_pretrained(folder, **safely)
            loader = getattr(transformers, f"AutoModelFor{task}")
            self._model = loader.from_pretrained(folder, use_safetensors=True, **safely).to(device).eval()
        except (OSError, ValueError, ImportError) as error:
            raise PanolocError(f"{name}: transformers cannot load it: {explain(error)[:300]}") from error
        self.config = self._model.config

    def __call__(self, rgb: Array) -> Any:
        inputs = self._prepare(images=Image.fromarray(rgb), return_tensors="pt").to(self._model.device)
        with torch.inference_mode():
            return self._model(**inputs)
