"""Surveys without pictures: each panorama's keypoints are the rays to points on the walls of its street."""

from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import unit
from panoloc_core.features.keypoints import Keypoints
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.geometry.rotations import enu_from_camera, wrap_deg
from panoloc_core.mapping.district import survey_district
from panoloc_core.mapping.poses import complete
from panoloc_core.mapping.position_errors import stated_sigmas_m
from panoloc_core.maps import schema
from panoloc_core.maps.notes import survey_notes
from panoloc_core.town.dataset import DATUM

SPACING_M, SEEN_WITHIN_M = 8.0, 30.0


@dataclass(frozen=True)
class Seen:
    """In the place of a new panorama."""

    found: Keypoints

    def keypoints(self):
        return self.found

    def tokens(self):
        return np.ones((12, 72, 1), np.float32)


def route_m(*corners_m):
    """(P, 2) stations along straight legs."""
    corners_m = np.array(corners_m, float)
    along_m = np.append(0, np.linalg.norm(np.diff(corners_m, axis=0), axis=1).cumsum())
    return np.column_stack([np.interp(np.arange(0, along_m[-1], SPACING_M), along_m, x) for x in corners_m.T])


class MadeUpSurvey:
    def __init__(self, true_m, seed=0):
        self.random = random = np.random.default_rng(seed)
        self.true_m, self.true_deg = true_m, random.uniform(0, 360, len(true_m))
        beside_m = np.repeat(true_m, 40, axis=0) + random.uniform(-16, 16, (40 * len(true_m), 2))
        beside_m = beside_m[np.linalg.norm(beside_m[:, None] - true_m, axis=2).min(axis=1) > 7]
        points_m = np.column_stack([beside_m, random.uniform(-2, 9, len(beside_m))])
        descriptors = unit(random.standard_normal((len(points_m), 48), np.float32))
        self.contents = []
        for at_m, heading_deg in zip(true_m, self.true_deg, strict=True):
            near = np.linalg.norm(beside_m - at_m, axis=1) < SEEN_WITHIN_M
            x, y, z = (unit(points_m[near] - (*at_m, 0)) @ enu_from_camera(heading_deg)).T
            angles_deg = np.degrees([np.arctan2(x, z), -np.arcsin(y)]).T + random.normal(0, 0.1, (len(x), 2))
            self.contents.append(Seen(Keypoints(angles_deg, descriptors[near])))

    def refined(self, recorded_m=None, recorded_deg=None, in_eastings=False, **fields):
        """The table of poses, from these records of them. By default they are the truth."""
        recorded_m = self.true_m if recorded_m is None else recorded_m
        poses, none = schema.blank_poses(len(recorded_m)), np.zeros(len(recorded_m), bool)
        poses["recorded"][:, :2] = [DATUM.to_geodetic(*one) for one in recorded_m]
        poses["recorded"][:, 2] = self.true_deg if recorded_deg is None else recorded_deg
        poses["latitude"], poses["longitude"], poses["heading_deg"] = poses["recorded"].T
        poses["stated_sigma_m"] = stated_sigmas_m(fields.get("recorded_sigma_m", np.nan), None)
        for name, values in fields.items():
            poses[name] = values
        poses = survey_district(self.contents, poses, none, none, 1, in_eastings)[0]
        complete(poses, names(poses))
        return poses

    def errors_m(self, poses):
        found_m = DATUM.to_enu(to_ecef(poses["latitude"], poses["longitude"]))
        return np.linalg.norm(found_m - self.true_m, axis=1)

    def errors_deg(self, poses):
        return np.abs(wrap_deg(poses["heading_deg"] - self.true_deg))


def names(poses):
    return [f"{number}.jpg" for number in range(len(poses))]


def notes(poses):
    return "\n".join(survey_notes(poses, names(poses)))
