"""Cameras from calibration files and from EXIF."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PIL import ExifTags

from panoloc_core.errors import PanolocError, about
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.mounting import Placement
from panoloc_core.inputs.calibration_files import read_calibration
from panoloc_core.inputs.images import open_image, upright_size

_FILM_DIAGONAL_MM = math.hypot(36, 24)
_RESOLUTION_UNIT_MM = {2: 25.4, 3: 10.0, 4: 1.0}


def camera_from_ros(
    size: tuple[int, int], matrix: Sequence[float], model: str, distortion: Sequence[float]
) -> Camera:
    """From the fields that calibration files and `CameraInfo` share. It describes unrectified images."""
    fx, _, cx, _, fy, cy, _, _, _ = map(float, matrix)
    model = {"": "plumb_bob", "fisheye": "equidistant"}.get(model.lower(), model.lower())
    coefficients = tuple(map(float, distortion))
    while coefficients and coefficients[-1] == 0:  # drivers pad the list to various lengths
        coefficients = coefficients[:-1]
    if model == "plumb_bob" and len(coefficients) > 5:
        model = "rational_polynomial"
    count = {"plumb_bob": 5, "equidistant": 4}.get(model, 8)
    return Camera(fx, fy, cx, cy, size, model, coefficients + (0.0,) * (count - len(coefficients)))


def in_mode(camera: Camera, region: Sequence[int], binning: Sequence[int]) -> Camera:
    """A lens that was calibrated on the whole sensor, for images of a region of it with binned pixels.

    As in `CameraInfo`, `region` is left, top, width and height before binning, and zeros mean neither.
    """
    assert camera.size
    left, top, width, height = map(int, region if all(region[2:]) else (0, 0, *camera.size))
    across, down = (max(int(factor), 1) for factor in binning)
    camera = replace(camera, cx=camera.cx - left, cy=camera.cy - top, size=(width, height))
    if across == down:  # the shape stays, and a Camera fits every resolution
        return camera
    return replace(
        camera,
        fx=camera.fx / across,
        fy=camera.fy / down,
        cx=(camera.cx + 0.5) / across - 0.5,
        cy=(camera.cy + 0.5) / down - 0.5,
        size=(width // across, height // down),
    )


def read_camera(path: str | Path, topics: Sequence[str] = ()) -> Camera:
    """Read the YAML of ROS's camera_calibration, a `CameraInfo` saved by `ros2 topic echo`, Kalibr's
    camchain, or the YAML, XML or JSON of OpenCV's calibration programs.

    Of a camchain with several cameras, the one that was calibrated on the image `topics`.
    """
    with about(path):
        size, matrix, model, distortion, mounting, region, binning = read_calibration(Path(path), topics)
        return replace(
            in_mode(camera_from_ros(size, matrix, model, distortion), region, binning),
            pitch_deg=mounting.get("pitch_deg", 0.0),
            roll_deg=mounting.get("roll_deg", 0.0),
            placement=Placement(yaw_deg=mounting["yaw_deg"]) if "yaw_deg" in mounting else None,
        )


def camera_from_exif(path: Path) -> Camera:
    """A pinhole camera from a photo's focal length, if the file also says how large the sensor is."""
    with open_image(path) as image:
        (width, height), exif = upright_size(image), image.getexif()
        tags = {ExifTags.TAGS.get(key): value for key, value in exif.get_ifd(ExifTags.IFD.Exif).items()}

    def number(name: str) -> float:
        try:
            return max(0.0, float(tags.get(name, 0)))  # NaN, from 0/0, becomes 0
        except (TypeError, ValueError):
            return 0.0

    focal_px = number("FocalLengthIn35mmFilm") / _FILM_DIAGONAL_MM * math.hypot(width, height)
    if not focal_px and (sensor_px := max(number("ExifImageWidth"), number("ExifImageHeight"))):
        unit_mm = _RESOLUTION_UNIT_MM.get(tags.get("FocalPlaneResolutionUnit", 2), math.inf)
        focal_px = (
            number("FocalLength") * number("FocalPlaneXResolution") / unit_mm * max(width, height) / sensor_px
        )
    if not focal_px:
        raise PanolocError("the field of view is unknown: give --hfov or --camera-info (in Python, a Camera)")
    return Camera(focal_px / width, focal_px / width)
