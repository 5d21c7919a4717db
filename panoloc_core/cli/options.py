"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, cast, get_args

from typer import Argument, Option

from panoloc_core import config
from panoloc_core.errors import PanolocError

MapPath = Annotated[Path, Argument(metavar="MAP", help="A map made by 'panoloc map build'.")]
BuildThreads = Annotated[int, Option(help="CPU threads. By default one a core, up to 8.", show_default=False)]
Threads = Annotated[int | None, Option(help="CPU threads. By default one a core, up to 8.")]
Settings = Annotated[Path | None, Option("--config", help="A YAML file of settings; options override it.")]
MinConfidence = Annotated[float | None, Option(help="Least confidence that makes a fix. By default 0.9.")]

Runtime = Annotated[
    config.Runtime | None, Option(help="What runs the networks. By default auto: TensorRT where it works.")
]
Panoramas = Annotated[Path, Argument(help="A folder of equirectangular panoramas.")]
Positions = Annotated[Path | None, Option(help="A table of poses. By default the folder's positions.csv.")]
Datum = Annotated[
    str | None,
    Option(metavar="LAT,LON", help="The origin of the map frame, and of a table's x and y in metres."),
]
Crs = Annotated[
    str,
    Option(
        help="Of a table's eastings and northings, such as EPSG:2154; 'map' is metres from the datum.",
        show_default=False,
    ),
]
Model = Annotated[
    str,
    Option(
        help="dinov2-with-registers-small, dinov2-small, dinov2-base, sfrs, gem, rmac, "
        "each perhaps with @REVISION; or a folder or file of weights."
    ),
]
Pooling = Annotated[config.PoolingName | None, Option(help="By default the model's own.")]
Device = Annotated[config.Device, Option(help="auto takes a CUDA GPU if PyTorch finds one.")]
Places = Annotated[
    Path | None,
    Option(
        help="Named GeoJSON polygons, or a table with 'image' and 'place'. By default from the positions."
    ),
]
Panoramic = Annotated[bool, Option("--panoramas", help="The images are whole equirectangular panoramas.")]

Cameras = Annotated[
    str | None,
    Option(help="Image topics, separated by commas. By default every camera.", rich_help_panel="Bags"),
]
BaseFrame = Annotated[
    str | None, Option(help="The vehicle's TF frame. By default base_link.", rich_help_panel="Bags")
]
Odometry = Annotated[
    str | None, Option(help="The Odometry topic, or 'none'. By default it is found.", rich_help_panel="Bags")
]
GnssTopic = Annotated[
    str | None, Option(help="A NavSatFix topic to use as a coarse prior.", rich_help_panel="Bags")
]
Track = Annotated[
    bool | None,
    Option(help="Track through bags, videos and timed tables. On by default.", show_default=False),
]
Smooth = Annotated[
    bool, Option("--smooth", help="Also give each frame the pose that its whole sequence supports.")
]
TruthTopic = Annotated[
    str | None, Option(help="The NavSatFix topic, if there are several.", rich_help_panel="Bags")
]


def schemes(names: list[str] | None, count: int) -> list[config.Scheme]:
    """A label scheme for each of `count` sets."""
    known, names = get_args(config.Scheme), [name.lower() for name in names or ["panoloc"]]
    if len(names) not in (1, count) or not set(names) <= set(known):
        raise PanolocError(f"--labels takes {', '.join(known)}: once, or once for each of the {count} sets")
    return cast(list[config.Scheme], names * (count // len(names)))


def _camera(text: str) -> object:
    return Option(help=text, rich_help_panel="Camera")


Hfov = Annotated[
    float | None, _camera("Horizontal field of view in degrees, for frames without an hfov column.")
]
CameraInfo = Annotated[
    Path | None, _camera("A calibration file of ROS, Kalibr or OpenCV, for unrectified frames.")
]
Pitch = Annotated[float | None, _camera("Degrees by which the camera looks up.")]
Roll = Annotated[float | None, _camera("Degrees by which the camera's right side is down.")]
