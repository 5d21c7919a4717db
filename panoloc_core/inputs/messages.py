"""ROS messages to pixels and cameras. Live and recorded messages have the same fields, and both come here."""

import math
import re
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from rosbags.image import ImageError, image_to_cvimage
from rosbags.image.image import convert_color, to_cvtype

from panoloc_core.arrays import Array, unit
from panoloc_core.errors import PanolocError, UnreadableImageError, explain
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.mounting import split_mounting
from panoloc_core.inputs.calibration import camera_from_ros, in_mode
from panoloc_core.inputs.images import as_rgb

_UNNAMED_ENCODINGS = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8"}


def stamp_ns(header: Any) -> int:
    return int(header.stamp.sec) * 10**9 + int(header.stamp.nanosec)


def yaw_of(orientation: Any) -> float:
    """Of a `geometry_msgs/Quaternion`, in radians."""
    x, y, z, w = orientation.x, orientation.y, orientation.z, orientation.w
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def header_of(image: Any) -> Any:
    """Foxglove's `CompressedVideo` has a header's fields as its own."""
    if hasattr(image, "header"):
        return image.header
    return SimpleNamespace(stamp=image.timestamp, frame_id=image.frame_id)


def video_label(message: Any) -> str:
    """The `format` of a `CompressedVideo` or `CompressedImage`, or the `encoding` of an `FFMPEGPacket`."""
    return str(message.encoding if hasattr(message, "pts") else getattr(message, "format", ""))


def video_codec(message: Any) -> str | None:
    """FFmpeg's name for it. The label names a codec or an encoder: h265, libx264, hevc_nvenc and so on."""
    label = video_label(message).lower()
    return "h264" if "264" in label else "hevc" if "265" in label or "hevc" in label else None


def decode_image(message: Any) -> Array:
    """An `Image` or a `CompressedImage` as RGB bytes."""
    try:
        return to_rgb(*(_raw(message) if hasattr(message, "step") else _compressed(message)))
    except (ImageError, cv2.error, AssertionError, TypeError, ValueError) as error:
        raise UnreadableImageError(
            f"cannot decode the image: {explain(error) or 'its data is corrupt'}"
        ) from error


def to_rgb(pixels: Array, encoding: str) -> Array:
    """Pixels in one of ROS's encodings as RGB bytes. Their own type says whether they have 8 or 16 bits."""
    bits = "16" if pixels.dtype == np.uint16 else "8"
    encoding = re.sub(r"(?<=[a-z])(8|16)$", bits, encoding)
    return as_rgb(convert_color(pixels, encoding, f"rgb{bits}"))


def _compressed(message: Any) -> tuple[Array, str]:
    """The format reads "ORIGINAL; jpeg compressed STORED". It has no STORED if nothing was converted."""
    label = video_label(message)
    words = label.replace(";", " ").split() or [""]
    if video_codec(message):
        raise ValueError(f"{label} is video, which is read only from bags")
    if {"zstd", "compressedDepth"} & set(words):
        raise ValueError(f"the transport of {label!r} is not read; use the raw or the compressed topic")
    pixels = cv2.imdecode(np.frombuffer(message.data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise ValueError(f"its data ({label!r}) is corrupt, or none of JPEG, PNG, TIFF, H.264 and H.265")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"{label!r} holds {pixels.dtype}, which is for depth, not for pictures")
    if pixels.ndim == 3:
        return pixels, "rgb8" if words[-1] in ("rgb8", "rgb16") else "bgr8"
    is_mosaic = words[0].startswith("bayer") and not words[-1].startswith("mono")
    return pixels, words[0] if is_mosaic else "mono8"


def _raw(message: Any) -> tuple[Array, str]:
    encoding = _UNNAMED_ENCODINGS.get(message.encoding, message.encoding)
    if encoding[:1].isdigit():
        raise ValueError(f"{encoding} is an encoding for depth, not for pictures")
    bits, _, _, channels = to_cvtype(encoding)
    rows = message.height * 3 // 2 if encoding in ("nv12", "nv21") else message.height
    row_bytes = message.width * channels * bits // 8
    step, data = max(message.step, row_bytes), np.frombuffer(message.data, np.uint8)
    if len(data) < rows * step or not rows * row_bytes:
        raise ValueError(f"{len(data)} bytes do not make {message.width}x{message.height} {encoding}")
    packed: Any = SimpleNamespace(  # rosbags-image knows neither padded rows nor chroma planes
        height=rows,
        width=message.width,
        encoding=encoding,
        is_bigendian=bool(message.is_bigendian),
        data=np.ascontiguousarray(data[: rows * step].reshape(rows, step)[:, :row_bytes]),
    )
    return image_to_cvimage(packed), encoding


def camera_from_info(info: Any, rectified: bool) -> Camera:
    """From a `CameraInfo` of ROS 2 or ROS 1."""
    k, d, p = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "kdp")
    size = int(info.width), int(info.height)
    if rectified and p[0]:
        camera = Camera(float(p[0]), float(p[5]), float(p[2]), float(p[6]), size)
    else:
        camera = camera_from_ros(size, k, info.distortion_model, () if rectified else d)
    roi = info.roi
    return in_mode(
        camera, (roi.x_offset, roi.y_offset, roi.width, roi.height), (info.binning_x, info.binning_y)
    )


def matrix_from_transform(transform: Any) -> Array:
    """A `geometry_msgs/Transform` as a 4x4 matrix."""
    q, t = transform.rotation, transform.translation
    x, y, z, w = unit(np.array([q.x, q.y, q.z, q.w], float))
    cross, matrix = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]), np.eye(4)
    matrix[:3, :3] += 2 * w * cross + 2 * cross @ cross
    matrix[:3, 3] = t.x, t.y, t.z
    return matrix


def mount(camera: Camera, base_from_optical: Array) -> Camera:
    placement, pitch_deg, roll_deg = split_mounting(base_from_optical)
    if abs(pitch_deg) > 60:
        raise PanolocError(
            f"its transform pitches the camera by {pitch_deg:.0f}°; the image's frame_id must be an "
            "optical frame (x right, y down, z forward)"
        )
    return replace(camera, pitch_deg=pitch_deg, roll_deg=roll_deg, placement=placement)
