"""The JSON files of a map. docs/map-format.md describes them."""

from typing import Annotated, Final, Literal

from pydantic import BaseModel, ConfigDict, Field

from panoloc_core.config import Precision

FORMAT: Final = "panoloc-map"
VERSION = 1

MANIFEST = "map.json"
DATA_PATTERN = r"data-[0-9a-f]{12}"
META = "meta.json"
BACKBONE = "backbone.onnx"
HEAD = "head.safetensors"
INDEX = "windows.faiss"
POSES = "poses.npy"
TOKENS = "tokens.npy"
THUMBNAILS = "thumbnails.npy"
THUMBNAIL_ENDS = "thumbnail_ends.npy"
FILES = (META, BACKBONE, HEAD, INDEX, POSES, TOKENS, THUMBNAILS, THUMBNAIL_ENDS)

POSE_FIELDS = [
    ("latitude", "<f8"),
    ("longitude", "<f8"),
    ("altitude_m", "<f4"),
    ("heading_deg", "<f4"),
    ("spacing_m", "<f4"),
    ("heading_derived", "?"),
]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Manifest(_Record):
    """The one file that is ever replaced: it names the folder with the map's data."""

    format: Literal["panoloc-map"]
    version: int = Field(ge=1)
    data: str = Field(pattern=f"^{DATA_PATTERN}$")
    sha256: dict[Annotated[str, Field(pattern=r"^\w[\w.]*$")], str]


class Calibration(_Record):
    """Turns a match's evidence into a probability and standard deviations."""

    weights: dict[str, float]
    bias: float
    sigma_scale: float
    heading_sigma_scale: float


class Meta(_Record):
    model: str
    precision: Precision
    seed: int
    trust_headings: bool
    datum: tuple[float, float]
    source: str  # the panoramas' folder and table, which only `panoloc bench` reads again
    positions: str | None
    calibration: Calibration
    names: list[str]
    skipped: dict[str, str]
