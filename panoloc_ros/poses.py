"""A fix as the messages that filters take."""

import math
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped, Quaternion, Transform, Vector3
from sensor_msgs.msg import NavSatFix, NavSatStatus
from std_msgs.msg import Header

from panoloc_core.arrays import Array
from panoloc_core.fix import Fix, Tracked
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.geometry.rotations import yaw_quaternion, yaw_rad
from panoloc_core.maps.map import Map

DEFAULT_ALTITUDE_M = 0.0
UNOBSERVED_VARIANCE = 1e6


def navsat_fix(header: Header, fix: Fix) -> NavSatFix:
    return NavSatFix(
        header=header,
        status=NavSatStatus(status=NavSatStatus.STATUS_FIX, service=0),  # no satellites
        latitude=fix.latitude,
        longitude=fix.longitude,
        altitude=_altitude_m(fix),
        position_covariance=np.diag([fix.sigma_m**2, fix.sigma_m**2, UNOBSERVED_VARIANCE]).ravel(),
        position_covariance_type=NavSatFix.COVARIANCE_TYPE_DIAGONAL_KNOWN,
    )


def map_pose(header: Header, fix: Fix | Tracked, map_: Map) -> PoseWithCovarianceStamped:
    message = PoseWithCovarianceStamped(header=header)
    pose = message.pose.pose
    pose.position.x, pose.position.y = map_.datum.to_enu(to_ecef(fix.latitude, fix.longitude)).tolist()
    pose.orientation = _orientation(fix)
    variances = [fix.sigma_m**2] * 2 + [UNOBSERVED_VARIANCE] * 3 + [math.radians(fix.heading_sigma_deg) ** 2]
    message.pose.covariance = np.diag(variances).ravel()
    return message


def geo_pose(header: Header, fix: Fix) -> Any:
    from geographic_msgs.msg import GeoPoseStamped  # some installations lack it

    message = GeoPoseStamped(header=header)
    position = message.pose.position
    position.latitude, position.longitude, position.altitude = fix.latitude, fix.longitude, _altitude_m(fix)
    message.pose.orientation = _orientation(fix)
    return message


def map_from_odom(tracked: Tracked, odometry: tuple[float, float, float], map_: Map) -> Transform:
    """The transform that puts the odometry's pose on the tracked one."""
    heading_deg = tracked.heading_deg + math.degrees(odometry[2])
    turned = complex(*odometry[:2]) * np.exp(1j * yaw_rad(heading_deg))
    east_m, north_m = map_.datum.to_enu(to_ecef(tracked.latitude, tracked.longitude)) - (
        turned.real,
        turned.imag,
    )
    x, y, z, w = yaw_quaternion(heading_deg)
    return Transform(
        translation=Vector3(x=float(east_m), y=float(north_m)), rotation=Quaternion(x=x, y=y, z=z, w=w)
    )


def panorama_points(map_: Map, panoramas: Array) -> dict[str, Array]:
    """The columns of a cloud of panoramas in the map frame."""
    x, y = map_.datum.to_enu(map_.database.ecef_m[panoramas]).astype(np.float32).T
    return {"x": x, "y": y, "z": np.zeros_like(x), "panorama": panoramas.astype(np.int32)}


def place_points(map_: Map, chances: dict[str, float]) -> dict[str, Array]:
    """The columns of a cloud of places. "None of these" has id -1, and NaN for its centre."""
    assert map_.cells
    ids = np.array([map_.cells.ids.get(name, -1) for name in chances], np.int32)
    x, y = np.where(ids < 0, np.nan, map_.datum.to_enu(map_.cells.centres_m[ids]).T).astype(np.float32)
    return {"x": x, "y": y, "z": 0 * x, "id": ids, "probability": np.array([*chances.values()], np.float32)}


def _altitude_m(fix: Fix) -> float:
    return DEFAULT_ALTITUDE_M if fix.altitude_m is None else fix.altitude_m


def _orientation(fix: Fix | Tracked) -> Quaternion:
    heading_deg = fix.heading_deg if isinstance(fix, Tracked) else fix.vehicle_heading_deg
    assert heading_deg is not None
    x, y, z, w = yaw_quaternion(heading_deg)
    return Quaternion(x=x, y=y, z=z, w=w)
