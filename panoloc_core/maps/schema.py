"""The JSON files of a map. docs/map-format.md describes them."""

import math
from typing import Annotated, Any, Final, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from panoloc_core.arrays import Array
from panoloc_core.config import Backbone, LocalFeatures, NetworkKind, PoolingName, Precision
from panoloc_core.geometry.grid import WIDE, Grid

FORMAT: Final = "panoloc-map"
VERSION = 3
OLDEST_VERSION = 2

MANIFEST = "map.json"
DATA_PATTERN = r"data-[0-9a-f]{12}"
META = "meta.json"
HEAD = "head.safetensors"
WINDOWS = "windows.npy"
SHORT_LIST = "short_list.faiss"
TRIALS = "trials.npy"
VIEWS = "views.safetensors"
POSES = "poses.npy"
TOKENS = "tokens.npy"
THUMBNAILS = "thumbnails.npy"
THUMBNAIL_ENDS = "thumbnail_ends.npy"
PROBES = "probes.safetensors"
LANDMARKS = "landmarks.npy"
LABELS = "labels.npy"
CHECKSUMS = "checksums.npy"
CELLS = "places.safetensors"
# Each model is NAME.onnx, and NAME.fp16.onnx for a GPU.
BACKBONE, DESCRIPTOR, KEYPOINTS, SEGMENTER = "backbone", "descriptor", "keypoints", "segmenter"
MODALITIES: Final = ("semantic", "depth")  # each names an encoder, and NAME.npy with its embeddings
PLACES = "places"
MODELS = (BACKBONE, DESCRIPTOR, KEYPOINTS, SEGMENTER, *MODALITIES, PLACES)
FILES = (META, f"{BACKBONE}.onnx", HEAD, POSES, TOKENS, WINDOWS, LANDMARKS, THUMBNAILS, THUMBNAIL_ENDS)

POSE_FIELDS: list[Any] = [
    ("latitude", "<f8"),
    ("longitude", "<f8"),
    ("altitude_m", "<f4"),
    ("heading_deg", "<f4"),
    ("spacing_m", "<f4"),
    ("heading_derived", "?"),
    ("pitch_deg", "<f4"),
    ("roll_deg", "<f4"),
    ("up_m", "<f4"),
    ("suspect", "?"),
    ("stray", "?"),
    ("recorded", "<f8", 3),
    ("linked", "?"),
    ("fit_m", "<f4"),
    ("credit", "<i4"),
    ("digest", "<u4"),
    ("heading_offset_deg", "<f4"),
    ("masked_share", "<f4"),
    ("recorded_sigma_m", "<f4"),
    ("stated_sigma_m", "<f4"),
    ("drift_m", "<f4"),
    ("sigma_m", "<f4"),
    ("time_s", "<f8"),
    ("lag_s", "<f4"),
    ("lag_m", "<f4"),
]
TRIAL_FIELDS: list[Any] = [("panorama", "<i4"), ("off_map", "?"), ("error_m", "<f4"), ("confidence", "<f4")]


def blank_poses(count: int) -> Array:
    """Records with NaN for what a source may not record, and 0 for all that has not been found yet."""
    poses = np.zeros(count, POSE_FIELDS)
    poses["recorded_sigma_m"] = poses["time_s"] = np.nan
    return poses


def on_grid(file: str, grid: Grid) -> str:
    """The name of TOKENS, WINDOWS or SHORT_LIST for one of the grids."""
    return file if grid == WIDE else f"{grid.name}_{file}"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Manifest(_Record):
    """The one file that is ever replaced: it names the folder with the map's data."""

    format: Literal["panoloc-map"]
    version: int = Field(ge=1)
    data: str = Field(pattern=f"^{DATA_PATTERN}$")
    sha256: dict[Annotated[str, Field(pattern=r"^\w[\w.]*$")], str]


class Logistic(_Record):
    weights: dict[str, float]
    bias: float

    def probability(self, evidence: dict[str, float]) -> float:
        return 0.5 + 0.5 * math.tanh(
            (self.bias + sum(w * evidence[name] for name, w in self.weights.items())) / 2
        )


class DriveModel(_Record):
    """Turns each hypothesis's evidence into a likelihood, and says how those of a drive add up.

    The defaults are what the fit starts from, and what a map of format 2 runs with.
    """

    weights: dict[str, float] = {
        "tokens": 2.5,
        "solved": 0.0,
        "inliers": 4.0,
        "support": 1.0,
        "width": 3.5,
        "inlier_share": 1.0,
        "no_rival_tokens": 0.0,
        "no_rival_inliers": 0.0,
        "semantic": 0.0,
        "depth": 0.0,
    }
    bias: float = 4.5
    miss_ratio: float = 0.15  # a frame on the map whose place is not found, against one off the map
    evidence_length_m: float = 15.0  # frames that are this far apart count as independent
    look_alike_ratio: float = 20.0  # what a wrong place usually gains from each of them
    twin_ratio: float = 10.0  # how many times that it may gain where streets repeat
    sigma_scale: float = 1.5  # of a tracked pose


class Calibration(Logistic):
    """Turns an answer's evidence into a probability, and its spreads into standard deviations."""

    drive: DriveModel = DriveModel()
    sigma_scale: float
    heading_sigma_scale: float
    solved_scales: tuple[float, float] = (1.0, 1.0)  # those two, for a pose that was solved
    map_sigmas: tuple[float, float] = (0.0, 0.0)  # of a usual panorama, in metres and degrees
    ceiling: Logistic | None = None  # on the confidence, where the map is too small to show its look-alikes

    def probability(self, evidence: dict[str, float]) -> float:
        return min(super().probability(evidence), self.ceiling.probability(evidence) if self.ceiling else 1)

    def scales(self, solved: bool) -> tuple[float, float]:
        return self.solved_scales if solved else (self.sigma_scale, self.heading_sigma_scale)


class Retrieving(_Record):
    """How descriptors are made."""

    network: NetworkKind | None = None  # None where they come from the backbone
    pooling: PoolingName | None = "netvlad"
    views: Literal[0, 4, 8, 12] = 0  # gnomonic; 0 for sliding windows
    image_size: tuple[int, int] | None = None  # the input of a whole-image model
    backbone: Backbone = "dinov2-small"
    grids: tuple[Literal["wide", "narrow"], ...] = ("wide",)

    @property
    def pools_backbone(self) -> bool:
        """Whether the descriptor is NetVLAD over sliding windows of the backbone's own tokens."""
        return not (self.network or self.views) and self.pooling == "netvlad"


class Scenery(_Record):
    """How masks and depth are made, and what their scores weigh."""

    segmenter: Literal["head", "unet"] | None
    unet_height: int = 0  # of the panoramas that it was trained on
    weights: dict[str, float] = {}
    source: str = "default"  # what --segmenter named, which only `panoloc bench` reads again

    @property
    def modalities(self) -> tuple[str, ...]:
        return MODALITIES if self.segmenter else ("depth",)


class Placing(_Record):
    names: list[str]
    # The map's descriptor, the tokens pooled by a head of its own, the frame's pixels, or those of its strip.
    observes: Literal["descriptor", "tokens", "pixels", "window"] = "descriptor"
    grows: bool = False  # `map build` made the places from the positions, so `map add` makes more


class Meta(_Record):
    model: str  # a name, or the path that was given
    retrieving: Retrieving = Retrieving()
    keypoints: LocalFeatures | None = None
    scenery: Scenery | None = None
    placing: Placing | None = None
    licences: dict[str, str] = {}  # of the trained models, where they state one
    precision: Precision
    seed: int
    trust_headings: bool
    datum: tuple[float, float]
    datum_given: bool = False  # by the user, to this build or to one that it replaced
    crs: str = ""  # what --crs named
    source: str  # the panoramas' folder and table, which only `panoloc bench` reads again
    positions: str | None
    calibration: Calibration
    names: list[str]
    skipped: dict[str, str]
    suspects: dict[str, str] = {}
    credits: list[tuple[str, str]] = []  # authors and licences, by the poses' `credit`
    added: int = 0  # panoramas, since the map's descriptor was fitted

    @property
    def models(self) -> list[str]:
        return [
            BACKBONE,
            *[DESCRIPTOR] * bool(self.retrieving.network),
            *[KEYPOINTS] * (self.keypoints == "aliked"),
            *[SEGMENTER] * bool(self.scenery and self.scenery.segmenter),
            *(self.scenery.modalities if self.scenery else ()),
            *[PLACES] * bool(self.placing),
        ]
