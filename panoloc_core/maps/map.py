"""Reading a map."""

import json
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import faiss
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from panoloc_core.arrays import Array, unit
from panoloc_core.errors import PanolocError, explain
from panoloc_core.files import sha256
from panoloc_core.geometry import grid
from panoloc_core.geometry.geodesy import Datum, to_ecef
from panoloc_core.inputs.images import decode_jpeg
from panoloc_core.labels import unpack_labels
from panoloc_core.maps import schema
from panoloc_core.maps.cells import Cells, Mixture
from panoloc_core.maps.schema import Manifest, Meta


class Places:
    """What is searched: the panoramas' poses, tokens and window descriptors, mapped from a data folder."""

    def __init__(self, folder: Path) -> None:
        self.poses: Array = np.load(folder / schema.POSES)
        self.ecef_m = to_ecef(self.poses["latitude"], self.poses["longitude"])
        self._tokens = np.asarray(np.load(folder / schema.TOKENS, mmap_mode="r"))
        self.has_landmarks = (folder / schema.LANDMARKS).exists()
        if self.has_landmarks:
            self._landmarks = np.asarray(np.load(folder / schema.LANDMARKS, mmap_mode="r"))
        files = {name: folder / f"{name}.npy" for name in schema.MODALITIES}
        self._embeddings = {n: np.asarray(np.load(f, mmap_mode="r")) for n, f in files.items() if f.exists()}
        if self._embeddings:
            self._labels = np.asarray(np.load(folder / schema.LABELS, mmap_mode="r"))
        self.token_width: int = self._tokens.shape[-1]
        self._index = faiss.read_index(str(folder / schema.INDEX), faiss.IO_FLAG_MMAP_IFC)
        self.windows, rest = divmod(self._index.ntotal, len(self.poses))  # or gnomonic views
        if rest or len(self.poses) != len(self._tokens):
            raise ValueError("its files disagree on the number of panoramas")

    def __len__(self) -> int:
        return len(self.poses)

    def search(self, descriptor: Array, count: int) -> tuple[Array, Array, Array]:
        """Panorama, window and similarity of the best `count` windows, best first."""
        similarities, ids = self._index.search(descriptor[None], min(count, self._index.ntotal))
        return ids[0] // self.windows, ids[0] % self.windows, similarities[0]

    def similarities(self, descriptor: Array, panoramas: Array) -> Array:
        """(panoramas, windows)."""
        ids = panoramas[:, None] * self.windows + np.arange(self.windows)
        return np.asarray(self.descriptors(ids.ravel()) @ descriptor).reshape(ids.shape)

    def descriptors(self, ids: Array) -> Array:
        return np.asarray(self._index.reconstruct_batch(ids))

    def records(self, panorama: int) -> Array:
        """Its landmarks, as stored."""
        return np.asarray(self._landmarks[panorama])

    def embeddings(self, modality: str, panoramas: Array, windows: Array) -> Array:
        return unit(self._embeddings[modality][panoramas, windows % grid.WINDOWS].astype(np.float32))

    def labels(self, panorama: int) -> tuple[Array, Array]:
        """Its mask and its depth bins, coarsely."""
        return unpack_labels(self._labels[panorama])

    def cylinder(self, panorama: int) -> Array:
        return unit(self._tokens[panorama].astype(np.float32))

    def tokens(self, panorama: int, first_column: int, count: int) -> Array:
        """(count, ROWS, width) tokens of some columns, wrapping round the seam."""
        columns = np.arange(first_column, first_column + count) % grid.COLUMNS
        return unit(self._tokens[panorama, :, columns].astype(np.float32))


@dataclass(frozen=True)
class Map:
    folder: Path  # the data folder inside the map's directory
    fingerprint: int  # the same for two maps only if their files are
    meta: Meta
    places: Places
    head: dict[str, Array]
    cell_arrays: dict[str, Array]
    _thumbnails: Array
    _thumbnail_ends: Array

    @classmethod
    def open(cls, path: str | Path) -> "Map":
        """Open a map once every file has passed its checksum."""
        path = Path(path)
        manifest = read_manifest(path)
        folder = path / manifest.data
        try:
            for name in sorted({*schema.FILES, *manifest.sha256}):
                if not (folder / name).is_file():
                    raise ValueError(f"{manifest.data}/{name} is missing")
                if sha256(folder / name) != manifest.sha256.get(name):
                    raise ValueError(f"{manifest.data}/{name} does not match its checksum")
            head = load_file(folder / schema.HEAD)
            if manifest.version == 1:  # its descriptor pools the whitened tokens
                head |= {f"local.{name}": head[f"whiten.{name}"] for name in ("mean", "matrix")}
            return cls(
                folder,
                zlib.crc32(repr(sorted(manifest.sha256.items())).encode()),
                Meta.model_validate_json((folder / schema.META).read_bytes()),
                Places(folder),
                head,
                load_file(folder / schema.CELLS) if schema.CELLS in manifest.sha256 else {},
                np.load(folder / schema.THUMBNAILS, mmap_mode="r"),
                np.load(folder / schema.THUMBNAIL_ENDS),
            )
        except (ValueError, RuntimeError, SafetensorError, FileNotFoundError) as error:
            if read_manifest(path) != manifest:  # a build replaced it meanwhile
                return cls.open(path)
            raise _damaged(path, error) from error

    @cached_property
    def datum(self) -> Datum:
        return Datum(*self.meta.datum)

    @cached_property
    def cells(self) -> Cells | None:
        if not self.meta.placing:
            return None
        arrays = self.cell_arrays
        mixture = Mixture(arrays["means"], arrays["log_variances"], arrays["calibration"])
        return Cells(self.meta.placing.names, mixture, arrays["centres_m"], arrays["of_panorama"])

    def thumbnail(self, panorama: int) -> Array:
        """The panorama's levelled band, as RGB."""
        start = self._thumbnail_ends[panorama - 1] if panorama else 0
        return decode_jpeg(self._thumbnails[start : self._thumbnail_ends[panorama]].tobytes())


def read_manifest(path: Path) -> Manifest:
    if not (path / schema.MANIFEST).is_file():
        cause = f"it has no {schema.MANIFEST}" if path.exists() else "there is no such folder"
        raise PanolocError(f"{path}: not a map ({cause}); make or finish one with 'panoloc map build'")
    try:
        fields = json.loads((path / schema.MANIFEST).read_bytes())
        if fields["format"] == schema.FORMAT and fields["version"] > schema.VERSION:
            raise NewerMapError(
                f"{path}: the map has format version {fields['version']}, newer than this panoloc "
                f"reads ({schema.VERSION}); upgrade panoloc"
            )
        return Manifest.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path, f"{schema.MANIFEST} is not a map's manifest: {explain(error)}") from error


class NewerMapError(PanolocError):
    """A later release made this map."""


def _damaged(path: Path, cause: Exception | str) -> PanolocError:
    reason = cause if isinstance(cause, str) else explain(cause)
    return PanolocError(f"{path}: the map is damaged ({reason}); copy or build it again")
