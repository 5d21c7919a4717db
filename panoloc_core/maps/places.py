"""What is searched: the panoramas' poses, and their features, which are read only when they are needed."""

from functools import cached_property
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.geometry import grid
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.geometry.nearness import Nearness
from panoloc_core.labels import unpack_labels
from panoloc_core.maps import schema
from panoloc_core.maps.index import WindowIndex

_ROWS = (schema.TOKENS, schema.LANDMARKS, schema.LABELS, *(f"{name}.npy" for name in schema.MODALITIES))


class Places:
    def __init__(self, folder: Path) -> None:
        self.poses: Array = np.load(folder / schema.POSES)
        self.ecef_m = to_ecef(self.poses["latitude"], self.poses["longitude"])
        self.index = WindowIndex(folder, len(self.poses))
        self._rows = {name: _mapped(folder / name) for name in _ROWS if (folder / name).exists()}
        self._rows[schema.WINDOWS] = self.index.codes
        self._jpegs, self._jpeg_ends = (
            _mapped(folder / n) for n in (schema.THUMBNAILS, schema.THUMBNAIL_ENDS)
        )
        if any(len(rows) != len(self.poses) for rows in self._rows.values()):
            raise ValueError("its files disagree on the number of panoramas")
        self.has_landmarks = schema.LANDMARKS in self._rows
        self.token_width: int = self._rows[schema.TOKENS].shape[-1]
        self.windows = self.index.windows  # or gnomonic views

    def __len__(self) -> int:
        return len(self.poses)

    @cached_property
    def nearness(self) -> Nearness:
        return Nearness(self.ecef_m)

    def similarities(self, descriptor: Array, panoramas: Array) -> Array:
        """(panoramas, windows)."""
        ids = panoramas[:, None] * self.windows + np.arange(self.windows)
        return np.asarray(self.index.descriptors(ids.ravel()) @ descriptor).reshape(ids.shape)

    def stored(self, panorama: int) -> dict[str, Array]:
        """Its part of each file that grows with the map."""
        return {name: rows[panorama] for name, rows in self._rows.items()} | {
            schema.THUMBNAILS: self.jpeg(panorama)
        }

    def jpeg(self, panorama: int) -> Array:
        return self._jpegs[self._jpeg_ends[panorama - 1] if panorama else 0 : self._jpeg_ends[panorama]]

    def records(self, panorama: int) -> Array:
        """Its landmarks, as stored."""
        return np.asarray(self._rows[schema.LANDMARKS][panorama])

    def embeddings(self, modality: str, panoramas: Array, windows: Array) -> Array:
        return unit(self._rows[f"{modality}.npy"][panoramas, windows % grid.WINDOWS].astype(np.float32))

    def labels(self, panorama: int) -> tuple[Array, Array]:
        """Its mask and its depth bins, coarsely."""
        return unpack_labels(self._rows[schema.LABELS][panorama])

    def cylinder(self, panorama: int) -> Array:
        return unit(self._rows[schema.TOKENS][panorama].astype(np.float32))

    def tokens(self, panorama: int, first_column: int, count: int) -> Array:
        """(count, ROWS, width) tokens of some columns, wrapping round the seam."""
        columns = np.arange(first_column, first_column + count) % grid.COLUMNS
        return unit(self._rows[schema.TOKENS][panorama, :, columns].astype(np.float32))


def _mapped(path: Path) -> Array:
    """A file that is too short is refused here."""
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path.name}: {error}") from error
