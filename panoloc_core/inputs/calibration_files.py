"""The calibration files of ROS, Kalibr and OpenCV."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import yaml

from panoloc_core.errors import PanolocError, explain
from panoloc_core.inputs.topics import CameraTopics

_UNKNOWN = "not a ROS calibration file, nor one of Kalibr or OpenCV"
_KALIBR_DISTORTIONS = {"radtan": "plumb_bob", "equidistant": "equidistant", "none": "plumb_bob"}
_ANGLES = ("pitch_deg", "roll_deg", "yaw_deg")

_Fields = dict[str, Any]


class Calibration(NamedTuple):
    """As a `CameraInfo` has it."""

    size: tuple[int, int]
    matrix: list[float]  # 3x3, row by row
    model: str
    distortion: list[float]
    mounting: dict[str, float]  # the angles that `panoloc calibrate` adds to a ROS file
    region: tuple[int, ...] = (0, 0, 0, 0)  # of a saved `CameraInfo`: left, top, width and height
    binning: tuple[int, ...] = (0, 0)


def read_calibration(path: Path, topics: Sequence[str]) -> Calibration:
    """`topics` choose among the cameras of a camchain."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "opencv-matrix" in text:
            return _from_opencv(_load_opencv(text))
        fields = _load_yaml(text)
        chain = {name: one for name, one in fields.items() if re.fullmatch(r"cam\d+", name)}
        return _from_kalibr(_choose(chain, topics)) if chain else _from_ros(fields)
    except OSError as error:
        raise PanolocError(f"cannot read the calibration: {error.strerror}") from error
    except KeyError as error:
        raise PanolocError(f"{_UNKNOWN}: {error} is missing") from error
    except (yaml.YAMLError, AttributeError, StopIteration, TypeError, ValueError) as error:
        raise PanolocError(f"{_UNKNOWN}: {explain(error) or 'it is empty'}") from error


def _calibration(size: Any, matrix: Any, model: Any, distortion: Any) -> Calibration:
    width, height = map(int, size)
    if len(matrix) != 9:
        raise PanolocError(f"its camera matrix has {len(matrix)} numbers, not 9")
    return Calibration(
        (width, height), [*map(float, matrix)], str(model or ""), [*map(float, distortion)], {}
    )


def _load_yaml(text: str) -> _Fields:
    # Files that are meant for OpenCV's parser begin with "%YAML:1.0", which is not YAML.
    document = next(yaml.safe_load_all(re.sub(r"\A\s*%YAML.*", "", text)))
    return {key.lower(): value for key, value in document.items()}


def _load_opencv(text: str) -> _Fields:
    """Matrices become flat lists."""

    def value(node: cv2.FileNode) -> Any:
        if node.isMap():
            return value(node.getNode("data"))
        if node.isSeq():
            return [value(node.at(index)) for index in range(node.size())]
        return node.real() if node.isInt() or node.isReal() else node.string()

    try:
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        names = storage.root().keys()
        return {name.lower(): value(storage.getNode(name)) for name in names}
    except (cv2.error, SystemError) as error:  # the constructor wraps its error in a SystemError
        cause = str(error.__cause__ or error).rpartition("error:")[2]
        raise PanolocError(f"OpenCV cannot read it: {' '.join(cause.split())[:200]}") from error


def _first(fields: _Fields, *names: str) -> Any:
    """The value under the first of these names that is there."""
    value = fields[next((name for name in names if name in fields), names[0])]
    return value["data"] if isinstance(value, dict) else value


def _from_ros(fields: _Fields) -> Calibration:
    """A file and a message name the same fields differently."""
    lens = _calibration(
        (_first(fields, "image_width", "width"), _first(fields, "image_height", "height")),
        _first(fields, "camera_matrix", "k"),
        fields.get("distortion_model"),
        _first(fields, "distortion_coefficients", "d"),
    )
    mounting = {name: float(angle) for name, angle in (fields.get("mounting") or {}).items()}
    if not (mounting.keys() <= set(_ANGLES) and all(map(math.isfinite, mounting.values()))):
        raise PanolocError(f"its mounting takes only {', '.join(_ANGLES)}, as numbers")
    roi = fields.get("roi") or {}
    region = tuple(int(roi.get(name, 0)) for name in ("x_offset", "y_offset", "width", "height"))
    binning = tuple(int(fields.get(name, 0)) for name in ("binning_x", "binning_y"))
    return lens._replace(mounting=mounting, region=region, binning=binning)


def _from_opencv(fields: _Fields) -> Calibration:
    """With the names of its calibration sample and tutorial, or of opencv_interactive-calibration."""
    matrix = _first(fields, "camera_matrix", "cameramatrix", "k")
    distortion = _first(fields, "distortion_coefficients", "dist_coeffs", "distcoeffs", "d")
    size = fields.get("cameraresolution") or (fields["image_width"], fields["image_height"])
    model = (
        "equidistant" if fields.get("fisheye_model") in (1, "true") else fields.get("distortion_model", "")
    )
    # calibrateCamera gives at least five, and fisheye::calibrate four. Other programs drop a k3 of 0.
    if len(distortion) == 4 and not model and "fisheye_model" not in fields:
        raise PanolocError(
            "four distortion coefficients could be a fisheye's or an ordinary lens's; "
            "add 'fisheye_model: 1' or 'fisheye_model: 0'"
        )
    return _calibration(size, matrix, model, distortion)


def _choose(chain: dict[str, _Fields], topics: Sequence[str]) -> _Fields:
    def camera_of(topic: str) -> str:
        """The same for a camera's raw and compressed images."""
        return CameraTopics("/" + topic.lstrip("/")).info

    if len(chain) == 1:
        return next(iter(chain.values()))
    wanted = set(map(camera_of, topics))
    chosen = [one for one in chain.values() if {camera_of(one.get("rostopic", ""))} == wanted]
    if len(chosen) != 1:
        listed = ", ".join(f"{name} on {one.get('rostopic', 'no topic')}" for name, one in chain.items())
        raise PanolocError(
            f"it has several cameras ({listed}); name the topic of one with --cameras, or delete the others"
        )
    return chosen[0]


def _from_kalibr(fields: _Fields) -> Calibration:
    """Its poses are against an IMU or another camera, so they say nothing of the vehicle."""
    projection, distortion = fields["camera_model"], fields["distortion_model"]
    if projection != "pinhole" or distortion not in _KALIBR_DISTORTIONS:
        raise PanolocError(
            f"Kalibr's model {projection}-{distortion} is not supported; "
            "calibrate with pinhole-radtan, or pinhole-equi for a fisheye"
        )
    fx, fy, cx, cy = fields["intrinsics"]
    return _calibration(
        fields["resolution"],
        (fx, 0, cx, 0, fy, cy, 0, 0, 1),
        _KALIBR_DISTORTIONS[distortion],
        fields["distortion_coeffs"],
    )
