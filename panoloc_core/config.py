"""The configuration that the command, the Python API and the nodes share."""

import logging
import os
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from panoloc_core.errors import PanolocError, about, explain
from panoloc_core.parameter_files import ParameterFile, ParameterFileError

log = logging.getLogger(__name__)

Precision = Literal["int8", "fp16", "fp32"]
PoolingName = Literal["netvlad", "gem", "rmac"]
NetworkKind = Literal["dinov2", "cnn", "image", "aliked", "head", "unet", "encoder", "vae"]
SegmenterKind = Literal["head", "stdconv", "equiconv"]
Scheme = Literal["panoloc", "camvid", "cityscapes", "cvrg-pano"]
Modality = Literal["semantic", "depth"]
PlaceModel = Literal["mixture", "triplet", "holistic"]
PlaceInput = Literal["features", "pixels"]
EncoderPreset = Literal["slim", "thesis"]
LocalFeatures = Literal["aliked", "sift"]
Runtime = Literal["auto", "onnx", "tensorrt"]
Layers = Literal["auto", "head", "last-stage"]
Device = Literal["auto", "cpu"]
Backbone = Literal["dinov2-with-registers-small", "dinov2-small"]  # whose tokens verification can read
DEFAULT_MODEL: Backbone = "dinov2-with-registers-small"
_HIGHEST_GEOID_M = 110
_LAUNCH_ONLY = ("map", "use_sim_time")


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    threads: int = Field(default=0, ge=0, le=256, description="CPU threads; 0 takes one a core, up to 8")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise PanolocError(f"bad setting: {explain(error)}") from error

    @property
    def thread_count(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        sharing = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))  # torchrun's processes on this machine
        return self.threads or min((cores or 1) // sharing, 8) or 1


class Config(_Settings):
    """How frames are localized. Whatever a map's calibration depends on is fixed by the map instead."""

    min_confidence: float = Field(
        default=0.9, ge=0.0, le=1.0, description="Least probability of being within 25 m that makes a fix"
    )
    semantic_weight: float = Field(
        default=-1.0, ge=-1.0, le=10.0, description="Of the semantic score; a negative one takes the map's"
    )
    depth_weight: float = Field(
        default=-1.0, ge=-1.0, le=10.0, description="Of the depth score; a negative one takes the map's"
    )
    runtime: Runtime = Field(
        default="auto", description="tensorrt, onnx, or auto for TensorRT where it works"
    )
    cameras: str = Field(default="", description="Image topics, separated by commas; empty finds the cameras")
    track: bool = Field(default=True, description="Follow the vehicle through sequences and live frames")
    max_speed_mps: float = Field(
        default=40.0, ge=0.1, le=150.0, description="Bounds a step that has no odometry"
    )
    odometry: str = Field(default="", description="An Odometry topic; empty finds it, and 'none' takes none")
    gnss_topic: str = Field(
        default="", description="A NavSatFix topic to use as a coarse prior; empty takes none"
    )
    base_frame: str = Field(default="base_link", min_length=1, description="The vehicle's TF frame")
    map_frame: str = Field(
        default="map", min_length=1, description="The frame of poses: ENU at the map's datum"
    )
    publish_geopose: bool = Field(default=True, description="Publish geopose, which needs geographic_msgs")
    publish_tf: bool = Field(default=False, description="Publish map to odom from the continuous pose")
    widen_shared_errors: bool = Field(
        default=True,
        description="Widen the covariances of fix and pose by what earlier fixes share with them",
    )
    geoid_height_m: str = Field(
        default="", description="Added to the map's altitudes to make them ellipsoidal; empty publishes none"
    )
    max_latency_s: float = Field(
        default=0.5, ge=0.001, le=60.0, description="Diagnostics call a frame that takes longer too slow"
    )

    @field_validator("cameras", mode="before")
    @classmethod
    def _join_list(cls, value: object) -> object:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else value

    @field_validator("gnss_topic")
    @classmethod
    def _not_our_own(cls, topic: str) -> str:
        if topic.endswith("panoloc/fix"):
            raise ValueError("that is panoloc's own output")
        return topic

    @field_validator("geoid_height_m", mode="before")
    @classmethod
    def _metres_or_empty(cls, value: object) -> str:
        """Text, because a ROS parameter cannot be either a number or nothing."""
        if (text := str(value).strip()) and not abs(float(text)) <= _HIGHEST_GEOID_M:
            raise ValueError(f"the geoid is within {_HIGHEST_GEOID_M} m of the ellipsoid")
        return text

    @property
    def known_geoid_height_m(self) -> float | None:
        return float(self.geoid_height_m) if self.geoid_height_m else None

    @property
    def camera_topics(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"[^\s,\[\]'\"]+", self.cameras)))


class BuildConfig(_Settings):
    """How a map is built."""

    model: str = Field(default=DEFAULT_MODEL, description="A model's name, folder or file")
    pooling: PoolingName | None = Field(default=None, description="By default the model's own")
    views: Literal[0, 4, 8, 12] = Field(default=0, description="Gnomonic views; 0 takes sliding windows")
    precision: Precision = Field(default="int8", description="Arithmetic of the networks on a CPU")
    device: Device = Field(default="auto", description="auto takes a CUDA GPU if PyTorch finds one")
    keypoints: LocalFeatures | None = Field(default=None, description="By default ALIKED if it can be had")
    gnss_sigma_m: float | None = Field(
        default=None, ge=0.0, le=50.0, description="The positions' least error; by default as recorded, or 2"
    )
    segmenter: str = Field(default="default", description="A file from training, 'default' or 'none'")
    depth_head: Path | None = Field(default=None, description="By default fitted to the map's landmarks")
    encoders: tuple[Path, ...] = Field(default=(), description="SimCLR files in place of the shipped ones")
    places: Path | None = Field(default=None, description="Named polygons, or a table of labels")
    place_model: Path | None = Field(default=None, description="By default one is fitted to the map")
    trust_headings: bool = Field(default=False, description="Believe headings that are all the same")
    seed: int = Field(default=0, ge=0, description="Seed of everything that is fitted to the map")
    ray: str = Field(default="", description="The address of a Ray cluster that describes the panoramas")
    spacing_m: float = Field(default=6.0, ge=0.5, le=100.0, description="Between a recording's panoramas")
    video_start: str = Field(default="", description="A time, or seconds after the track's first point")
    camera: str = Field(default="", description="A bag's topic of panoramas; empty finds it")
    gnss_topic: str = Field(default="", description="A bag's NavSatFix topic; empty finds it")
    datum: tuple[float, float] | None = Field(default=None, description="The map frame's origin, in degrees")
    crs: str = Field(default="", description="Of a table's eastings and northings; 'map' is from the datum")

    @field_validator("datum", mode="before")
    @classmethod
    def _latitude_and_longitude(cls, value: Any) -> tuple[float, float] | None:
        if value is None:
            return None
        parts = re.split(r"\s*[,;]\s*|\s+", value.strip("[]() ")) if isinstance(value, str) else value
        try:
            latitude, longitude = map(float, parts)
        except (TypeError, ValueError) as error:
            raise ValueError("expected LATITUDE,LONGITUDE in degrees, with decimal points") from error
        if not (abs(latitude) <= 90 and abs(longitude) <= 180):
            raise ValueError("the latitude comes first and is within ±90°, and the longitude within ±180°")
        return latitude, longitude

    @field_validator("crs", mode="before")
    @classmethod
    def _crs_as_text(cls, value: object) -> str:
        """An EPSG number, or pyproj's CRS, does as well."""
        text = "" if value is None else str(value).strip()
        return "map" if text.lower() == "map" else text


class TrainConfig(BuildConfig):
    """How a descriptor is trained."""

    layers: Layers = Field(default="auto", description="auto is last-stage for a CNN on a GPU, and else head")
    epochs: int = Field(default=4, ge=1, le=1000, description="Passes over the training views")
    views_per_panorama: int = Field(default=3, ge=1, le=64, description="Altered views, the training queries")


class StepConfig(BuildConfig):
    """How any other model is trained."""

    steps: int = Field(default=2000, ge=1, le=10**8, description="Batches")
    init: Path | None = Field(default=None, description="A trained file to go on from")
    licence: str = Field(default="", max_length=500, description="Stated by every map that uses the model")


class SegmenterConfig(StepConfig):
    kind: SegmenterKind = "head"
    backbone: Backbone = Field(default=DEFAULT_MODEL, description="Whose tokens a head reads")
    batch: int = Field(default=0, ge=0, le=1024, description="Images a step; 0 is 8, or 2 for a UNet")
    crops: int = Field(default=6, ge=1, le=64, description="Of each image, for the head")
    width: int = Field(default=16, ge=2, le=128, description="Channels of a UNet's first level")
    height: int = Field(default=256, ge=64, le=1024, multiple_of=16, description="Of a UNet's images")


class PlaceConfig(StepConfig):
    kind: PlaceModel = "mixture"
    input: PlaceInput = "features"
    held_out: float = Field(
        default=0.2, ge=0.0, le=0.9, description="Share of the images that tests the model"
    )


def load_config(path: Path | None, **overrides: Any) -> Config:
    """The settings of a YAML file, if there is one, under those overrides that are not None."""
    given = {name: value for name, value in overrides.items() if value is not None}
    if path is None:
        return Config(**given)
    with about(path):
        try:
            file = ParameterFile(path, Config.model_fields)
            values = file.values(overridden=(*given, *_LAUNCH_ONLY))
        except ParameterFileError as error:
            raise PanolocError(str(error)) from error
        if file.unused:
            log.warning("%s: not using the sections for other nodes: %s", path, ", ".join(file.unused))
        return Config(**values | given)
