"""The table of the panoramas' poses, and those that do not fit."""

import logging
from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from panoloc_core.arrays import Array
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M, SAME_SPOT_M
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.mapping.extract import Extracted
from panoloc_core.mapping.position_errors import stated_sigmas_m
from panoloc_core.maps import schema
from panoloc_core.maps.notes import survey_notes

log = logging.getLogger(__name__)

_FAR_M, _FAR_SIGMAS = (5.0, 15.0), 4.0
_TURNED_DEG = 45.0
_MOSTLY_LINKED = 0.9
_SHOWN = 20  # `map check` shows them all


def recorded_poses(
    items: list[Extracted], credits: list[tuple[str, str]], gnss_sigma_m: float | None = None
) -> Array:
    """The credits that are new are appended to `credits`."""
    poses, panoramas = schema.blank_poses(len(items)), [item.panorama for item in items]
    poses["recorded"] = np.array([(*one.position, one.heading_deg) for one in panoramas], float)
    poses["latitude"], poses["longitude"], poses["heading_deg"] = poses["recorded"].T
    poses["altitude_m"] = np.array([one.altitude_m for one in panoramas], float)
    credits[:] = dict.fromkeys([*credits, *(one.credit for one in panoramas)])
    numbers = {credit: number for number, credit in enumerate(credits)}
    poses["credit"] = [numbers[one.credit] for one in panoramas]
    poses["digest"] = [item.digest() for item in items]
    poses["time_s"] = np.array([one.time_s for one in panoramas], float)
    poses["recorded_sigma_m"] = np.array([one.sigma_m for one in panoramas], float)
    poses["stated_sigma_m"] = np.hypot(
        stated_sigmas_m(poses["recorded_sigma_m"], gnss_sigma_m),
        [one.conversion_sigma_m or 0.0 for one in panoramas],
    )
    poses["masked_share"] = [item.masked_share() for item in items]
    return poses


def complete(poses: Array, names: list[str]) -> dict[str, str]:
    """Fill in the spacing, flag each panorama that does not fit its neighbours as recorded, and say why."""
    points_m = to_ecef(poses["latitude"], poses["longitude"])
    apart_m = KDTree(points_m).query(points_m, k=64)[0]
    poses["spacing_m"] = np.where(apart_m > SAME_SPOT_M, apart_m, np.inf).min(axis=1).clip(max=RIGHT_WITHIN_M)
    moved_m = distance_m(points_m, to_ecef(*poses["recorded"].T[:2]))
    mended_deg = poses["recorded"][:, 2] + poses["heading_offset_deg"]
    turned_deg = np.abs(wrap_deg(poses["heading_deg"] - mended_deg)) * ~poses["heading_derived"]
    turned = np.flatnonzero(turned_deg > _TURNED_DEG)
    usual_m = np.fmax(poses["fit_m"], poses["recorded_sigma_m"])
    far = np.flatnonzero(moved_m - poses["lag_m"] > (_FAR_SIGMAS * usual_m).clip(*_FAR_M))
    # Where many panoramas are too far apart to match, failing to says nothing.
    poses["stray"] = ~poses["linked"] & (poses["stray"] | (poses["linked"].mean() >= _MOSTLY_LINKED))
    suspects = {one: f"its neighbours turn it by {turned_deg[one]:.0f}°" for one in turned}
    suspects |= {one: f"its neighbours move it by {moved_m[one]:.0f} m" for one in far}
    suspects |= dict.fromkeys(
        np.flatnonzero(poses["stray"]), "no panorama near its position shows the same place"
    )
    unsettled = np.flatnonzero(poses["fit_m"] > _FAR_M[1])
    poses["stray"][unsettled] = True
    suspects |= dict.fromkeys(unsettled, "the positions round it do not fit the pictures")
    for one in islice((one for one in sorted(suspects) if not poses["suspect"][one]), _SHOWN):
        log.warning("Suspect pose of %s: %s", names[one], suspects[one])
    for note in survey_notes(poses, names):
        log.warning(note)
    poses["suspect"] = np.isin(np.arange(len(poses)), list(suspects))
    return {names[one]: why for one, why in sorted(suspects.items())}
