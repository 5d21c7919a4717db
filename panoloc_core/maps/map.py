"""Reading a map."""

import json
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError, explain
from panoloc_core.geometry.geodesy import Datum
from panoloc_core.inputs.eastings import MAP_FRAME, Georeference
from panoloc_core.inputs.images import decode_jpeg
from panoloc_core.maps import schema
from panoloc_core.maps.cells import Cells, Mixture
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.integrity import damaged, verify_files
from panoloc_core.maps.notes import survey_notes
from panoloc_core.maps.schema import Manifest, Meta


@dataclass(frozen=True)
class Map:
    folder: Path  # the data folder inside the map's directory
    fingerprint: int  # the same for two maps only if their files are
    meta: Meta
    database: PanoramaDatabase
    head: dict[str, Array]
    cell_arrays: dict[str, Array]

    @classmethod
    def open(cls, path: str | Path, thorough: bool = False) -> "Map":
        """Open and verify a map. Unless `thorough`, its large arrays are verified as they are read."""
        path = Path(path)
        manifest = read_manifest(path)
        if manifest.version < schema.OLDEST_VERSION:
            raise PanolocError(
                f"{path}: the map has format version {manifest.version}, which this panoloc no longer reads; "
                "build it again from its panoramas with 'panoloc map build'"
            )
        folder = path / manifest.data
        try:
            verify_files(folder, manifest, thorough)
            return cls(
                folder,
                zlib.crc32(repr(sorted(manifest.sha256.items())).encode()),
                Meta.model_validate_json((folder / schema.META).read_bytes()),
                PanoramaDatabase(folder),
                load_file(folder / schema.HEAD),
                load_file(folder / schema.CELLS) if schema.CELLS in manifest.sha256 else {},
            )
        except (ValueError, RuntimeError, SafetensorError, FileNotFoundError) as error:
            if read_manifest(path) != manifest:  # a build replaced it meanwhile
                return cls.open(path, thorough)
            raise damaged(path, error) from error

    @cached_property
    def datum(self) -> Datum:
        return Datum(*self.meta.datum)

    def georeference(self, crs: str = "") -> Georeference:
        """Without a `crs`, a table is in the map frame, or in the CRS that the map was built from."""
        return Georeference(crs, self.datum, tuple(dict.fromkeys((MAP_FRAME, self.meta.crs or MAP_FRAME))))

    @cached_property
    def cells(self) -> Cells | None:
        if not self.meta.placing:
            return None
        arrays = self.cell_arrays
        mixture = Mixture(arrays["means"], arrays["log_variances"], arrays["calibration"])
        return Cells(self.meta.placing.names, mixture, arrays["centres_m"], arrays["of_panorama"])

    @cached_property
    def notes(self) -> list[str]:
        """What was wrong with its survey as a whole."""
        return survey_notes(self.database.poses, self.meta.names)

    def thumbnail(self, panorama: int) -> Array:
        """The panorama's levelled band, as RGB."""
        return decode_jpeg(self.database.jpeg(panorama).tobytes())

    def credit(self, panorama: int) -> str:
        """Its author and licence, as far as they are known."""
        credits = self.meta.credits
        return ", ".join(filter(None, credits[self.database.poses["credit"][panorama]])) if credits else ""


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
        raise damaged(path, f"{schema.MANIFEST} is not a map's manifest: {explain(error)}") from error


class NewerMapError(PanolocError):
    """A later release made this map."""
