"""A fix as the messages that filters take."""

import math
from typing import Any

import numpy as np
from geometry_msgs.msg import (
    PoseWithCovariance,
    PoseWithCovarianceStamped,
    Quaternion,
    Transform,
    TwistWithCovariance,
    Vector3,
)
from sensor_msgs.msg import NavSatFix, NavSatStatus
from std_msgs.msg import Header

from panoloc_core.arrays import Array
from panoloc_core.fix import Fix, Tracked
from panoloc_core.geometry.rotations import heading_deg, vehicle_quaternion
from panoloc_core.maps.map import Map
from panoloc_core.tracking.continuous import MapPose

UNOBSERVED_VARIANCE = 1e6
_UNKNOWN_ALTITUDE_M = 0.0  # of a NavSatFix; navsat_transform drops one that has NaN
_VERTICAL_SIGMAS = 2.0  # a survey's GNSS is about half as good upward as across
_X_Y_YAW = np.ix_((0, 1, 5), (0, 1, 5))


def navsat_fix(header: Header, fix: Fix, weight: float, geoid_height_m: float | None) -> NavSatFix:
    """The variances are divided by `weight`."""
    covariance, altitude_m = np.diag([0, 0, UNOBSERVED_VARIANCE]), _above_ellipsoid_m(fix, geoid_height_m)
    covariance[:2, :2] = np.divide(fix.covariance_m2, weight)
    if altitude_m is not None:
        covariance[2, 2] = (_VERTICAL_SIGMAS * fix.sigma_m) ** 2 / weight
    return NavSatFix(
        header=header,
        status=NavSatStatus(status=NavSatStatus.STATUS_FIX, service=0),  # no satellites
        latitude=fix.latitude,
        longitude=fix.longitude,
        altitude=_UNKNOWN_ALTITUDE_M if altitude_m is None else altitude_m,
        position_covariance=covariance.ravel(),
        position_covariance_type=NavSatFix.COVARIANCE_TYPE_KNOWN,
    )


def fix_pose(header: Header, fix: Fix, weight: float) -> PoseWithCovarianceStamped:
    """The variances are divided by `weight`."""
    message = PoseWithCovarianceStamped(header=header)
    pose, covariance = message.pose.pose, UNOBSERVED_VARIANCE * np.eye(6)
    pose.position.x, pose.position.y, pose.orientation = fix.x_m, fix.y_m, _orientation(fix)
    covariance[:2, :2] = np.divide(fix.covariance_m2, weight)
    covariance[5, 5] = math.radians(fix.heading_sigma_deg) ** 2 / weight
    if solved := fix.solved:
        pose.position.z, covariance[2, 2] = solved.z_m, solved.z_sigma_m**2 / weight
        covariance[3, 3] = covariance[4, 4] = math.radians(solved.tilt_sigma_deg) ** 2 / weight
    message.pose.covariance = covariance.ravel()
    return message


def tracked_pose(header: Header, tracked: Tracked) -> PoseWithCovarianceStamped:
    return PoseWithCovarianceStamped(header=header, pose=level_pose(MapPose.of(tracked)))


def level_pose(pose: MapPose) -> PoseWithCovariance:
    message, covariance = PoseWithCovariance(), UNOBSERVED_VARIANCE * np.eye(6)
    covariance[_X_Y_YAW] = pose.covariance
    message.pose.position.x, message.pose.position.y = pose.x_m, pose.y_m
    message.pose.orientation, message.covariance = _quaternion(heading_deg(pose.yaw_rad)), covariance.ravel()
    return message


def level_transform(x_m: float, y_m: float, yaw_rad: float) -> Transform:
    return Transform(translation=Vector3(x=x_m, y=y_m), rotation=_quaternion(heading_deg(yaw_rad)))


def scaled_twist(twist: TwistWithCovariance, scale: float) -> TwistWithCovariance:
    """With its speeds along the ground multiplied by `scale`."""
    message, linear, scales = TwistWithCovariance(), twist.twist.linear, [scale, scale, 1, 1, 1, 1]
    message.twist.linear = Vector3(x=scale * linear.x, y=scale * linear.y, z=linear.z)
    message.twist.angular = twist.twist.angular
    message.covariance = np.outer(scales, scales).ravel() * twist.covariance
    return message


def geo_pose(header: Header, fix: Fix, geoid_height_m: float | None) -> Any:
    from geographic_msgs.msg import GeoPoseStamped  # some installations lack it

    message, altitude_m = GeoPoseStamped(header=header), _above_ellipsoid_m(fix, geoid_height_m)
    position = message.pose.position
    position.latitude, position.longitude = fix.latitude, fix.longitude
    position.altitude = math.nan if altitude_m is None else altitude_m
    message.pose.orientation = _orientation(fix)
    return message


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


def _above_ellipsoid_m(fix: Fix, geoid_height_m: float | None) -> float | None:
    """A map does not say what its altitudes are measured from, so only the user can."""
    return None if fix.altitude_m is None or geoid_height_m is None else fix.altitude_m + geoid_height_m


def _orientation(fix: Fix) -> Quaternion:
    assert fix.vehicle_heading_deg is not None  # the node's cameras all have a placement
    if not (solved := fix.solved):
        return _quaternion(fix.vehicle_heading_deg)
    return _quaternion(fix.vehicle_heading_deg, solved.vehicle_pitch_deg or 0, solved.vehicle_roll_deg or 0)


def _quaternion(compass_deg: float, pitch_deg: float = 0.0, roll_deg: float = 0.0) -> Quaternion:
    x, y, z, w = vehicle_quaternion(compass_deg, pitch_deg, roll_deg)
    return Quaternion(x=x, y=y, z=z, w=w)
