"""Arrays that took long to compute, kept on disk so that a stopped job resumes."""

import hashlib
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from panoloc_core.arrays import Array
from panoloc_core.files import replacing


class Stash:
    """One file, named after all that its arrays depend on."""

    def __init__(self, folder: Path, *key: object) -> None:
        self._folder, self.key = folder, hashlib.sha256(ascii(key).encode()).hexdigest()[:24]

    @property
    def _path(self) -> Path:
        return self._folder / f"{self.key}.safetensors"

    def names(self) -> list[str]:
        """None until it is written whole."""
        try:
            with safe_open(self._path, "numpy") as file:
                return list(file.keys())
        except (OSError, SafetensorError):
            return []

    def write(self, **arrays: Array) -> None:
        with replacing(self._path) as scratch:
            scratch.write_bytes(save({name: np.asarray(a, order="C") for name, a in arrays.items()}))

    def read(self, name: str) -> Array:
        """Half precision comes back as single."""
        with safe_open(self._path, "numpy") as file:
            array = file.get_tensor(name)
        return np.array(array, np.float32 if array.dtype == np.float16 else None)


def halved(features: Array) -> Array:
    return features.clip(-6e4, 6e4).astype(np.float16)
