"""What is searched: the panoramas' poses, and their features, which are read only when they are needed."""

from functools import cached_property
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.geometry.grid import GRIDS, WIDE, WINDOWS, Grid
from panoloc_core.geometry.nearness import Nearness
from panoloc_core.labels import unpack_labels
from panoloc_core.maps import schema
from panoloc_core.maps.index import WindowIndex
from panoloc_core.maps.integrity import RaggedRows, Rows, mapped

_STREET_WIDTH_M = 10.0
_ROWS = (schema.LANDMARKS, schema.LABELS, *(f"{name}.npy" for name in schema.MODALITIES))


def _read_poses(path: Path) -> Array:
    """With the fields that a map of format 2 lacks left blank."""
    stored = np.load(path)
    if stored.dtype == schema.POSE_FIELDS:
        return np.asarray(stored)
    poses = schema.blank_poses(len(stored))
    for name in set(stored.dtype.names or ()) & set(poses.dtype.names or ()):
        poses[name] = stored[name]
    return poses


class GridLayer:
    """The panoramas' tokens and their windows' descriptors, on one grid."""

    def __init__(self, folder: Path, grid: Grid) -> None:
        self.grid = grid
        self.index = WindowIndex(folder, grid)
        self.windows = self.index.windows  # or gnomonic views
        self.stored_tokens = Rows(folder / schema.on_grid(schema.TOKENS, grid))  # (N, ROWS, columns, width)

    def similarities(self, descriptor: Array, panoramas: Array) -> Array:
        """(panoramas, windows)."""
        ids = panoramas[:, None] * self.windows + np.arange(self.windows)
        return np.asarray(self.index.descriptors(ids.ravel()) @ descriptor).reshape(ids.shape)

    def cylinder(self, panorama: int) -> Array:
        """(ROWS, columns, width) tokens."""
        return unit(self.stored_tokens[panorama].astype(np.float32))

    def tokens(self, panorama: int, first_column: int, count: int) -> Array:
        """(count, ROWS, width) tokens of some columns, wrapping round the seam."""
        columns = np.arange(first_column, first_column + count) % self.grid.columns
        return unit(self.stored_tokens[panorama, :, columns].astype(np.float32))


class PanoramaDatabase:
    def __init__(self, folder: Path) -> None:
        self.poses: Array = _read_poses(folder / schema.POSES)
        self.ecef_m = to_ecef(self.poses["latitude"], self.poses["longitude"])
        grids = (grid for grid in GRIDS.values() if (folder / schema.on_grid(schema.TOKENS, grid)).exists())
        self.layers = {grid: GridLayer(folder, grid) for grid in grids}
        self.wide = self.layers[WIDE]
        self._rows = {name: Rows(folder / name) for name in _ROWS if (folder / name).exists()}
        for grid, layer in self.layers.items():
            self._rows[schema.on_grid(schema.TOKENS, grid)] = layer.stored_tokens
            self._rows[schema.on_grid(schema.WINDOWS, grid)] = layer.index.codes
        self._rows[schema.THUMBNAILS] = RaggedRows(
            folder / schema.THUMBNAILS, mapped(folder / schema.THUMBNAIL_ENDS)
        )
        if any(len(rows) != len(self.poses) for rows in self._rows.values()):
            raise ValueError("its files disagree on the number of panoramas")
        self.token_width: int = self.wide.stored_tokens.shape[-1]

    def __len__(self) -> int:
        return len(self.poses)

    @cached_property
    def nearness(self) -> Nearness:
        return Nearness(self.ecef_m)

    @cached_property
    def pose_volume(self) -> float:
        """Of all the poses that the map covers, in m² times degrees."""
        return float(self.poses["spacing_m"].sum(dtype=float)) * _STREET_WIDTH_M * 360

    def stored(self, panorama: int) -> dict[str, Array]:
        """Its part of each file that grows with the map."""
        return {name: rows[panorama] for name, rows in self._rows.items()}

    def jpeg(self, panorama: int) -> Array:
        return self._rows[schema.THUMBNAILS][panorama]

    def records(self, panorama: int) -> Array:
        """Its landmarks, as stored."""
        return self._rows[schema.LANDMARKS][panorama]

    def embeddings(self, modality: str, panoramas: Array, windows: Array) -> Array:
        return unit(self._rows[f"{modality}.npy"][panoramas, windows % WINDOWS].astype(np.float32))

    def labels(self, panorama: int) -> tuple[Array, Array]:
        """Its mask and its depth bins, coarsely."""
        return unpack_labels(self._rows[schema.LABELS][panorama])
