"""From what the estimator and the tracker found to what users get."""

import math

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import Config
from panoloc_core.estimation.measurements import PoseMeasurement, share_within_reach
from panoloc_core.estimation.reranking import ScoredCandidates
from panoloc_core.estimation.retrieval import Retrieval
from panoloc_core.fix import Fix, Tracked
from panoloc_core.geometry.geodesy import from_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.maps.map import Map
from panoloc_core.tracking.posterior import Posterior, TrackedPose

MOST_PLACES = 100
_NEAREST, _NEAR_M = 4, 100.0  # a pose rests on the landmarks of about two panoramas each way


class Publisher:
    """It adds the map's own error to every sigma and confidence, last, as all frames share that error."""

    def __init__(self, map_: Map, config: Config) -> None:
        self._map, self._min_confidence = map_, config.min_confidence
        self._map_sigma_m, self._map_sigma_deg = map_.meta.calibration.map_sigmas
        self._places_have_positions = bool(map_.cells and (map_.cells.of_panorama >= 0).any())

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
        altitude_m = float(self._map.database.poses["altitude_m"][panorama]) - (
            placement.up_m if placement else 0
        )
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
        )

    def tracked(self, pose: TrackedPose | None) -> Tracked | None:
        """None unless its probability is at least `min_confidence`."""
        if not pose:
            return None
        map_sigma_m = self._map_sigma_near(pose.ecef_m)
        if (confidence := pose.probability * float(share_within_reach(map_sigma_m))) < self._min_confidence:
            return None
        sigmas = self._sigmas(
            self._map.meta.calibration.drive.sigma_scale * pose.sigma_m, pose.sigma_deg, map_sigma_m
        )
        return Tracked(*from_ecef(pose.ecef_m), pose.heading_deg, *sigmas, confidence)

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

    def _map_sigma_near(self, ecef_m: Array) -> float:
        """The largest of the nearest panoramas'. A map of format 2 has one for all."""
        database = self._map.database
        nearest = database.nearness.within(ecef_m, _NEAR_M)[:_NEAREST]
        return float(database.poses["sigma_m"][nearest].max(initial=0)) or self._map_sigma_m

    def _sigmas(self, sigma_m: float, sigma_deg: float, map_sigma_m: float) -> tuple[float, float]:
        return math.hypot(sigma_m, map_sigma_m), math.hypot(sigma_deg, self._map_sigma_deg)
