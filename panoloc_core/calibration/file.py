"""Telling and saving a calibration, in the YAML of ROS's camera_calibration."""

from pathlib import Path

import numpy as np
import yaml

from panoloc_core.arrays import Array
from panoloc_core.calibration.solver import CameraCalibration
from panoloc_core.files import check_own, replacing

_FIRST_LINE = "# Made by panoloc calibrate."


def check_target(path: Path) -> None:
    check_own(path, _FIRST_LINE)


def summary(found: CameraCalibration) -> list[str]:
    lines = [
        f"From {found.frames} frames, each value with its standard deviation:",
        "Horizontal field of view: {:.1f}° ± {:.1f}°".format(*found.hfov_deg),
        "Radial distortion k1: {:.3f} ± {:.3f}".format(*found.k1),
        "Pitch: {:.1f}° ± {:.1f}° (up is positive)".format(*found.pitch_deg),
        "Roll: {:.1f}° ± {:.1f}° (right side down is positive)".format(*found.roll_deg),
    ]
    if not (found.yaw_deg and found.odometry_scale):
        return [*lines, "Yaw and odometry's scale: unknown; they take odometry, and some 40 m on the map"]
    return [
        *lines,
        "Yaw: {:.1f}° ± {:.1f}° (to the left is positive)".format(*found.yaw_deg),
        "The odometry's steps are to be multiplied by {:.3f} ± {:.3f}".format(*found.odometry_scale),
    ]


def write_calibration(path: Path, found: CameraCalibration) -> None:
    """ROS's parser ignores the keys that it does not know, which hold the mounting."""
    camera = found.camera
    assert camera.size
    intrinsics = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    angles = {"pitch_deg": found.pitch_deg, "roll_deg": found.roll_deg, "yaw_deg": found.yaw_deg}
    fields = {
        "image_width": camera.size[0],
        "image_height": camera.size[1],
        "camera_name": "camera",
        "camera_matrix": _matrix(intrinsics),
        "distortion_model": camera.model,
        "distortion_coefficients": _matrix(np.array([camera.distortion])),
        "rectification_matrix": _matrix(np.eye(3)),
        "projection_matrix": _matrix(intrinsics @ np.eye(3, 4)),
        "mounting": {name: round(angle.value, 2) for name, angle in angles.items() if angle},
        **({"odometry_scale": round(found.odometry_scale.value, 4)} if found.odometry_scale else {}),
    }
    comments = "".join(f"# {line}\n" for line in summary(found))
    check_target(path)
    with replacing(path) as scratch:
        body = yaml.safe_dump(fields, sort_keys=False, default_flow_style=None)
        scratch.write_text(f"{_FIRST_LINE}\n{comments}{body}", encoding="utf-8")


def _matrix(values: Array) -> dict[str, object]:
    return {"rows": len(values), "cols": values.shape[1], "data": values.ravel().round(6).tolist()}
