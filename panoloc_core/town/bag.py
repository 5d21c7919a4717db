"""A drive through the town as a ROS 2 bag."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from panoloc_core.arrays import Array
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import enu_from_camera

START_NS = 1_800_000_000 * 10**9
PERIOD_NS = 500_000_000
TYPES = get_typestore(Stores.ROS2_HUMBLE)

Record = tuple[str, int, Any]  # topic, time, message


def message(kind: str, *values: Any) -> Any:
    return TYPES.types[kind.replace("/", "/msg/")](*values)


def header(time_ns: int, frame_id: str) -> Any:
    return message("std_msgs/Header", message("builtin_interfaces/Time", *divmod(time_ns, 10**9)), frame_id)


def mounting_record(name: str, camera: Camera) -> Record:
    place = camera.placement or Placement()
    turn = cv2.Rodrigues(enu_from_camera(90 - place.yaw_deg, camera.pitch_deg, camera.roll_deg))[0].ravel()
    angle = float(np.linalg.norm(turn))
    transform = message(
        "geometry_msgs/Transform",
        message("geometry_msgs/Vector3", place.forward_m, place.left_m, place.up_m),
        message("geometry_msgs/Quaternion", *(turn / angle * np.sin(angle / 2)), np.cos(angle / 2)),
    )
    link = message(
        "geometry_msgs/TransformStamped", header(START_NS, "base_link"), f"{name}_optical", transform
    )
    return "/tf_static", START_NS, message("tf2_msgs/TFMessage", [link])


def camera_records(name: str, time_ns: int, camera: Camera, jpeg: bytes) -> Iterator[Record]:
    """`camera` is a pinhole with a size."""
    assert camera.size
    stamped, matrix = header(time_ns, f"{name}_optical"), _intrinsics(camera)
    projection, whole = (
        np.column_stack([matrix, np.zeros(3)]),
        message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
    )
    lens = "plumb_bob", np.zeros(5), matrix.ravel(), np.eye(3).ravel(), projection.ravel()
    yield (
        f"/{name}/camera_info",
        time_ns,
        message("sensor_msgs/CameraInfo", stamped, *camera.size[::-1], *lens, 0, 0, whole),
    )
    image = message("sensor_msgs/CompressedImage", stamped, "jpeg", np.frombuffer(jpeg, np.uint8))
    yield f"/{name}/image_raw/compressed", time_ns, image


def truth_record(time_ns: int, latitude: float, longitude: float) -> Record:
    status, stamped = message("sensor_msgs/NavSatStatus", 0, 1), header(time_ns, "base_link")
    return (
        "/gnss/fix",
        time_ns,
        message("sensor_msgs/NavSatFix", stamped, status, latitude, longitude, 0.0, np.zeros(9), 0),
    )


def odometry_record(time_ns: int, x_m: float, y_m: float, yaw_rad: float) -> Record:
    still = message("geometry_msgs/Vector3", 0.0, 0.0, 0.0)
    turn = message("geometry_msgs/Quaternion", 0.0, 0.0, np.sin(yaw_rad / 2), np.cos(yaw_rad / 2))
    pose = message("geometry_msgs/Pose", message("geometry_msgs/Point", x_m, y_m, 0.0), turn)
    parts = (
        message("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
        message(
            "geometry_msgs/TwistWithCovariance", message("geometry_msgs/Twist", still, still), np.zeros(36)
        ),
    )
    return "/odom", time_ns, message("nav_msgs/Odometry", header(time_ns, "odom"), "base_link", *parts)


def write_bag(path: Path, records: list[Record], storage: StoragePlugin = StoragePlugin.MCAP) -> None:
    with Writer(path, version=8, storage_plugin=storage) as writer:
        kinds = {topic: content.__msgtype__ for topic, _, content in records}
        connections = {
            topic: writer.add_connection(topic, kind, typestore=TYPES) for topic, kind in kinds.items()
        }
        for topic, time_ns, content in records:
            writer.write(connections[topic], time_ns, TYPES.serialize_cdr(content, content.__msgtype__))


def _intrinsics(camera: Camera) -> Array:
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1.0]])
