"""From what the estimator and the tracker found to what users get."""

import math

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import Config
from panoloc_core.estimation.measurements import PoseMeasurement, share_within_reach
from panoloc_core.estimation.reranking import ScoredCandidates
from panoloc_core.estimation.retrieval import Retrieval
from panoloc_core.fix import Covariance, Fix, Solved, Tracked
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.ellipses import ROUND, as_tuples, shape_of
from panoloc_core.geometry.geodesy import distance_m, from_ecef, offsets_enu_m, to_ecef
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import attitudes_deg, level_from_camera, wrap_deg
from panoloc_core.maps.map import Map
from panoloc_core.tracking.posterior import Posterior, TrackedPose

MOST_PLACES = 100
_NEAREST, _NEAR_M = 4, 100.0  # a pose rests on the landmarks of about two panoramas each way
_OF_A_STREET = 6  # panoramas, which show which way it runs
# A fix's ellipse is a mix of the street's shape, its frame's, and a circle. The shares were chosen on London
# and Paris. The circle's keeps the long axis within 4.4 times the short one.
_STREET_SHARE, _FRAME_SHARE = 0.45, 0.45


class Publisher:
    """It adds the map's own error to every sigma and confidence, last, as all frames share that error."""

    def __init__(self, map_: Map, config: Config) -> None:
        self._map, self._min_confidence = map_, config.min_confidence
        self._map_sigma_m, self._map_sigma_deg = map_.meta.calibration.map_sigmas
        self._places_have_positions = bool(map_.cells and (map_.cells.of_panorama >= 0).any())
        at_datum = distance_m(map_.database.ecef_m, to_ecef(*map_.meta.datum)).argmin()
        self._zero_ecef_m = map_.database.ecef_m[at_datum]  # of heights
        self._zero_m = float(map_.database.poses["up_m"][at_datum])

    def fix(
        self, pose: PoseMeasurement, confidence: float, scored: ScoredCandidates, retrieval: Retrieval
    ) -> Fix:
        map_sigma_m, placement = self._map_sigma_near(pose.ecef_m), retrieval.placement
        confidence *= float(share_within_reach(map_sigma_m))
        order = sorted(
            range(len(scored.scores)), key=lambda row: (row != pose.candidate, -scored.scores[row])
        )
        panorama = int(scored.panoramas[pose.candidate])
        scores = {"similarity": scored.similarities, "agreement": scored.agreements, **scored.scenes}
        scores["fused"] = scored.scores
        solved = self._solved(pose, retrieval.camera)
        recorded = self._map.database.poses[panorama]
        # Unless it was solved, the camera is taken to be as high as the panorama's.
        rise_m = solved.z_m + self._zero_m - recorded["up_m"] if solved else -(placement or Placement()).up_m
        altitude_m = float(recorded["altitude_m"] + rise_m)
        x_m, y_m = self._map.datum.to_enu(pose.ecef_m).tolist()
        return Fix(
            "fix" if confidence >= self._min_confidence else "no_fix",
            *from_ecef(pose.ecef_m),
            pose.camera_heading_deg,
            *self._sigmas(pose.sigma_m, pose.sigma_deg, map_sigma_m),
            confidence=confidence,
            panorama=self._map.meta.names[panorama],
            vehicle_heading_deg=pose.heading_deg if placement else None,
            altitude_m=None if math.isnan(altitude_m) else altitude_m,
            azimuth_deg=float(wrap_deg(scored.azimuths_deg[pose.candidate])),
            ranked=tuple(scored.panoramas[order].tolist()),
            inliers=pose.inliers,
            scores={name: values[order].astype(float).round(5).tolist() for name, values in scores.items()},
            code=[] if retrieval.code is None else retrieval.code.astype(float).round(3).tolist(),
            x_m=x_m,
            y_m=y_m,
            covariance_m2=_covariance(self._fix_shape(pose), pose.sigma_m, map_sigma_m),
            solved=solved,
        )

    def tracked(self, pose: TrackedPose | None) -> Tracked | None:
        """None unless its probability is at least `min_confidence`."""
        if not pose:
            return None
        map_sigma_m = self._map_sigma_near(pose.ecef_m)
        if (confidence := pose.probability * float(share_within_reach(map_sigma_m))) < self._min_confidence:
            return None
        sigma_m = self._map.meta.calibration.drive.sigma_scale * pose.sigma_m
        x_m, y_m = self._map.datum.to_enu(pose.ecef_m).tolist()
        return Tracked(
            *from_ecef(pose.ecef_m),
            pose.heading_deg,
            *self._sigmas(sigma_m, pose.sigma_deg, map_sigma_m),
            confidence,
            x_m,
            y_m,
            _covariance(self._tracked_shape(pose), sigma_m, map_sigma_m),
        )

    def places(self, code: Array | None, posterior: Posterior | None) -> dict[str, float]:
        """The place model's probabilities. In a drive they share out only what the tracker cannot place."""
        if not (cells := self._map.cells) or code is None:
            return {}
        chances = cells.probabilities(code)
        if posterior and self._places_have_positions:
            nearest = posterior.nearest_panoramas(self._map.database, self._map_sigma_m)
            off_map = posterior.off_map()
            chances *= max(1 - off_map - sum(nearest.values()), 0)
            chances[-1] += off_map
            np.add.at(
                chances, cells.of_panorama[np.array([*nearest], int)], [*nearest.values()]
            )  # -1 is none
        return cells.most_likely(chances, MOST_PLACES)

    def _fix_shape(self, pose: PoseMeasurement) -> Array:
        street, own = _STREET_SHARE * self._street_near(pose.ecef_m), _FRAME_SHARE * pose.shape
        return np.asarray(street + own + (1 - _STREET_SHARE - _FRAME_SHARE) * ROUND)

    def _tracked_shape(self, pose: TrackedPose) -> Array:
        """The filter takes each frame's error for round. The rounder its own shape, the less it knows."""
        share = _STREET_SHARE * np.linalg.det(pose.shape)
        return np.asarray(share * self._street_near(pose.ecef_m) + (1 - share) * pose.shape)

    def _street_near(self, ecef_m: Array) -> Array:
        """The shape in which the nearest panoramas lie: a line along a street, and rounder at a junction."""
        database = self._map.database
        nearest = database.nearness.within(ecef_m, _NEAR_M)[:_OF_A_STREET]
        if not len(nearest):
            return ROUND
        offsets_m = offsets_enu_m(ecef_m, database.ecef_m[nearest])[:, :2]
        return shape_of(np.cov(offsets_m.T, bias=True))

    def _solved(self, pose: PoseMeasurement, camera: Camera) -> Solved | None:
        if not (found := pose.height_and_tilt):
            return None
        enu_from_camera = found.enu_from_level @ level_from_camera(camera.pitch_deg, camera.roll_deg)
        _, pitch_deg, roll_deg = map(float, attitudes_deg(enu_from_camera))
        z_m, vehicle_pitch_deg, vehicle_roll_deg = found.up_m - self._zero_m, None, None
        if camera.placement:
            enu_from_vehicle = camera.placement.enu_from_vehicle(found.enu_from_level)
            _, vehicle_pitch_deg, vehicle_roll_deg = map(float, attitudes_deg(enu_from_vehicle))
            z_m -= camera.placement.rise_m(enu_from_vehicle)
        # The map is levelled by its panoramas alone, so its heights drift by its tilt.
        drift_m = math.radians(self._map_sigma_deg) * float(distance_m(pose.ecef_m, self._zero_ecef_m))
        return Solved(
            z_m,
            math.hypot(found.up_sigma_m, drift_m),
            pitch_deg,
            roll_deg,
            vehicle_pitch_deg,
            vehicle_roll_deg,
            math.hypot(found.tilt_sigma_deg, self._map_sigma_deg),
        )

    def _map_sigma_near(self, ecef_m: Array) -> float:
        """The largest of the nearest panoramas'. A map of format 2 has one for all."""
        database = self._map.database
        nearest = database.nearness.within(ecef_m, _NEAR_M)[:_NEAREST]
        return float(database.poses["sigma_m"][nearest].max(initial=0)) or self._map_sigma_m

    def _sigmas(self, sigma_m: float, sigma_deg: float, map_sigma_m: float) -> tuple[float, float]:
        return math.hypot(sigma_m, map_sigma_m), math.hypot(sigma_deg, self._map_sigma_deg)


def _covariance(shape: Array, sigma_m: float, map_sigma_m: float) -> Covariance:
    """The map's own error is round."""
    return as_tuples(sigma_m**2 * shape + map_sigma_m**2 * ROUND)
