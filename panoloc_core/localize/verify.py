"""Stage two: solve the frame's pose, say how far it can be trusted, and follow it through a sequence."""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from panoloc_core.config import Config
from panoloc_core.geometry.geodesy import distance_m, from_ecef, shifted, to_ecef
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.moment import Moment
from panoloc_core.localize.agreement import Scored, token_agreement
from panoloc_core.localize.belief import Belief
from panoloc_core.localize.estimate import Estimate, estimates
from panoloc_core.localize.fix import Fix, Tracked
from panoloc_core.localize.hypotheses import find_hypotheses
from panoloc_core.localize.nearby import Area, with_expected
from panoloc_core.localize.retrieve import RIGHT_WITHIN_M, Retrieval
from panoloc_core.localize.tracker import Sighting, Tracker
from panoloc_core.maps.map import Map
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.stopwatch import Stopwatch

_SEQUENCES_KEPT = 32
_FOLLOWED = 0.05  # the map is searched round tracks that are at least this likely
_HINT_SIGMAS = (5.0, 15.0)


class Verifier:
    def __init__(self, map_: Map, config: Config) -> None:
        self._map, self._config, self._calibration = map_, config, map_.meta.calibration
        self._trackers: dict[Hashable, Tracker] = {}

    def hint(
        self,
        latitude: float,
        longitude: float,
        heading_deg: float,
        sigma_m: float,
        sigma_deg: float,
        sequence: Hashable = "",
    ) -> None:
        """Start tracking anew from where someone says that the vehicle is. Frames must still bear it out."""
        sigmas = np.maximum((sigma_m, sigma_deg), _HINT_SIGMAS)
        self._tracker(sequence).reset(Belief.round(to_ecef(latitude, longitude), heading_deg, *sigmas))

    def verify(
        self, retrieval: Retrieval, watch: Stopwatch | None = None, moment: Moment | None = None
    ) -> Fix:
        places, watch, placement = self._map.places, watch or Stopwatch(), retrieval.placement or Placement()
        tracker = self._tracker(moment.sequence) if moment and self._config.track else None
        prior = moment and moment.prior
        allowed = prior and Area(
            to_ecef(prior.latitude, prior.longitude), 4 * prior.sigma_m + 2 * RIGHT_WITHIN_M
        )
        with limit_threads(1):
            with watch("verify"):
                areas = [allowed] if allowed else []
                if tracker and moment:
                    tracker.predict(moment)
                    areas += _areas(tracker, placement)
                scored = token_agreement(places, retrieval, *with_expected(places, retrieval, areas))
                inside = distance_m(scored.ecef_m, allowed.ecef_m) <= allowed.radius_m if allowed else None
                if inside is not None and inside.any():
                    scored = scored[inside]
            with watch("solve"):
                found = find_hypotheses(
                    places, places.records if places.has_landmarks else None, retrieval, scored
                )
                answers = estimates(places, retrieval, scored, found)
        sightings = [self._sighting(answer, placement) for answer in answers]
        if inside is not None and not inside.any():
            sightings = [replace(one, confidence=0.0, match=0.0) for one in sightings]
        chosen, confidence, tracked = 0, sightings[0].confidence, None
        if tracker and moment:
            tracker.update(moment, sightings)
            chosen, confidence, tracked = self._choose(tracker, sightings)
        return self._fix(
            answers[chosen], sightings[chosen].pose, confidence, tracked, scored, retrieval.placement
        )

    def _tracker(self, sequence: Hashable) -> Tracker:
        known = self._trackers.pop(sequence, None)
        self._trackers[sequence] = known or Tracker(self._config.max_speed_mps)
        if len(self._trackers) > _SEQUENCES_KEPT:
            del self._trackers[next(iter(self._trackers))]
        return self._trackers[sequence]

    def _sighting(self, answer: Estimate, placement: Placement) -> Sighting:
        """Its sigmas are against the map. The map's own error, which frames share, is added last."""
        camera, calibration = answer.pose, self._calibration
        scale_m, scale_deg = calibration.scales(solved=camera.inliers > 0)
        heading_deg, sigma_deg = camera.heading_deg + placement.yaw_deg, scale_deg * camera.heading_spread_deg
        offset_m = np.array(placement.offset_enu_m(heading_deg))
        swing_m = math.hypot(*offset_m) * math.radians(sigma_deg)
        sigma_m = math.sqrt((scale_m * camera.spread_m) ** 2 + swing_m**2 / 2)
        confidence = calibration.probability(answer.evidence)
        return Sighting(
            Belief.round(shifted(camera.ecef_m, -offset_m), heading_deg, sigma_m, sigma_deg),
            confidence,
            max(confidence, calibration.match.probability(answer.evidence) if calibration.match else 0),
            camera.merit,
        )

    def _choose(self, tracker: Tracker, sightings: list[Sighting]) -> tuple[int, float, Tracked | None]:
        """The sighting that the best track took, or else the frame's best, and the chance that it holds."""
        if not tracker.tracks:
            return 0, sightings[0].confidence, None
        leader, chances = tracker.tracks[0], tracker.probabilities()

        def chance(pose: Belief) -> float:
            apart_m = (
                distance_m(track.pose.ecef_m, pose.ecef_m) + track.pose.sigma_m for track in tracker.tracks
            )
            return float(
                sum(p for p, reach_m in zip(chances, apart_m, strict=True) if reach_m <= RIGHT_WITHIN_M)
            )

        tracked = None
        if (sure := chance(leader.pose)) >= self._config.min_confidence:
            tracked = Tracked(
                *from_ecef(leader.pose.ecef_m), leader.pose.heading_deg, *self._sigmas(leader.pose), sure
            )
        if leader.sighting is None:
            return 0, min(sightings[0].confidence, 1 - chances[0]), tracked
        return leader.sighting, chance(sightings[leader.sighting].pose), tracked

    def _sigmas(self, pose: Belief) -> tuple[float, float]:
        map_sigma_m, map_sigma_deg = self._calibration.map_sigmas
        return math.hypot(pose.sigma_m, map_sigma_m), math.hypot(pose.sigma_deg, map_sigma_deg)

    def _fix(
        self,
        answer: Estimate,
        pose: Belief,
        confidence: float,
        tracked: Tracked | None,
        scored: Scored,
        placement: Placement | None,
    ) -> Fix:
        best = answer.pose.candidate
        order = sorted(range(len(scored.scores)), key=lambda one: (one != best, -scored.scores[one]))
        panorama = int(scored.panoramas[best])
        altitude_m = float(self._map.places.poses["altitude_m"][panorama]) - (
            placement.up_m if placement else 0
        )
        return Fix(
            "fix" if confidence >= self._config.min_confidence else "no_fix",
            *from_ecef(pose.ecef_m),
            answer.pose.heading_deg,
            *self._sigmas(pose),
            confidence=confidence,
            panorama=self._map.meta.names[panorama],
            vehicle_heading_deg=pose.heading_deg if placement else None,
            altitude_m=None if math.isnan(altitude_m) else altitude_m,
            azimuth_deg=float(wrap_deg(scored.azimuths_deg[best])),
            ranked=tuple(scored.panoramas[order].tolist()),
            inliers=answer.pose.inliers,
            tracked=tracked,
        )


def _areas(tracker: Tracker, placement: Placement) -> list[Area]:
    likely = [
        track.pose
        for track, p in zip(tracker.tracks[:2], tracker.probabilities(), strict=False)
        if p >= _FOLLOWED
    ]
    return [
        Area(
            pose.ecef_m, 3 * pose.sigma_m + 12, pose.heading_deg - placement.yaw_deg, 3 * pose.sigma_deg + 20
        )
        for pose in likely
    ]
