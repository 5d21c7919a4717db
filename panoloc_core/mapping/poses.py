"""The table of the panoramas' poses, and those that do not fit."""

import numpy as np
from scipy.spatial import KDTree

from panoloc_core.arrays import Array
from panoloc_core.geometry.geodesy import from_ecef, shifted
from panoloc_core.geometry.rotations import attitudes_deg, wrap_deg
from panoloc_core.inputs.panoramas import Panorama
from panoloc_core.localize.retrieve import RIGHT_WITHIN_M, SAME_SPOT_M
from panoloc_core.mapping.adjust import Poses
from panoloc_core.mapping.pairs import Pair
from panoloc_core.maps import schema

_FAR_M, _FAR_SIGMAS = 5.0, 4.0
_TURNED_DEG = 45.0
_MOSTLY_LINKED = 0.9


def pose_table(panoramas: list[Panorama], refined: Poses, derived: Array) -> Array:
    poses, points = np.zeros(len(panoramas), schema.POSE_FIELDS), shifted(refined.ecef_m, refined.shifts_m)
    poses["latitude"], poses["longitude"] = np.transpose([from_ecef(point) for point in points])
    poses["recorded"] = np.array(
        [(*panorama.position, panorama.heading_deg) for panorama in panoramas], float
    )
    poses["altitude_m"] = np.array([panorama.altitude_m for panorama in panoramas], float)
    poses["heading_deg"], poses["pitch_deg"], poses["roll_deg"] = attitudes_deg(refined.enu_from_panorama)
    poses["up_m"], poses["heading_derived"] = refined.shifts_m[:, 2], derived
    distances_m = KDTree(points).query(points, k=64)[0]
    poses["spacing_m"] = (
        np.where(distances_m > SAME_SPOT_M, distances_m, np.inf).min(axis=1).clip(max=RIGHT_WITHIN_M)
    )
    return poses


def linked(count: int, pairs: list[Pair]) -> Array:
    """Flags for the panoramas whose pose some neighbour bears out."""
    return np.isin(np.arange(count), [(pair.a, pair.b) for pair in pairs if len(pair.inliers.ours)])


def flag_suspects(poses: Array, refined: Poses, pairs: list[Pair]) -> dict[int, str]:
    """Flag each panorama that does not fit its neighbours as it was recorded, and say why."""
    moved_m = np.linalg.norm(refined.shifts_m[:, :2], axis=1)
    turned_deg = np.abs(wrap_deg(poses["heading_deg"] - poses["recorded"][:, 2])) * ~poses["heading_derived"]
    suspects = {
        one: f"its neighbours turn it by {turned_deg[one]:.0f}°"
        for one in np.flatnonzero(turned_deg > _TURNED_DEG)
    }
    far = np.flatnonzero(moved_m > max(_FAR_M, _FAR_SIGMAS * refined.gnss_sigma_m))
    suspects |= {one: f"its neighbours move it by {moved_m[one]:.0f} m" for one in far}
    # Where many panoramas are too far apart to match, failing to says nothing.
    if (fits := linked(len(poses), pairs)).mean() >= _MOSTLY_LINKED:
        poses["stray"] = ~fits
        suspects |= dict.fromkeys(np.flatnonzero(~fits), "no panorama near its position shows the same place")
    poses["suspect"][list(suspects)] = True
    return {int(one): why for one, why in sorted(suspects.items())}
