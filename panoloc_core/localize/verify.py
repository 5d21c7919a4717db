"""Stage two: solve the frame's pose, say how far it can be trusted, and follow it through a sequence."""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from panoloc_core.config import Config
from panoloc_core.errors import PanolocError
from panoloc_core.geometry.geodesy import check_position, from_ecef, shifted, to_ecef
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.moment import Moment
from panoloc_core.localize.agreement import Scored, token_agreement
from panoloc_core.localize.belief import Belief
from panoloc_core.localize.estimate import Estimate, estimates
from panoloc_core.localize.fix import Fix, Tracked
from panoloc_core.localize.fusion import fused, with_scenes
from panoloc_core.localize.hypotheses import find_hypotheses
from panoloc_core.localize.nearby import Area, with_expected
from panoloc_core.localize.retrieve import RIGHT_WITHIN_M, Retrieval
from panoloc_core.localize.tracker import Sighting, Tracker
from panoloc_core.maps.map import Map
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.stopwatch import Stopwatch

MOST_PLACES = 100
_SEQUENCES_KEPT = 32
_OF_A_STRAY = 0.25  # the most confidence in a panorama that may be far from where it was recorded
_SURE = 0.99
_HINT_SIGMAS = (5.0, 15.0)


class Verifier:
    def __init__(self, map_: Map, config: Config) -> None:
        self._map, self._config, self._calibration = map_, config, map_.meta.calibration
        self._trackers: dict[Hashable, Tracker] = {}
        asked = {"semantic": config.semantic_weight, "depth": config.depth_weight}
        own = map_.meta.scenery.weights if map_.meta.scenery else {}
        self.weights = {name: weight if asked[name] < 0 else asked[name] for name, weight in own.items()}
        if lacking := [name for name, weight in asked.items() if weight > 0 and name not in own]:
            raise PanolocError(f"bad setting: {lacking[0]}_weight: the map was built without that score")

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
        check_position(latitude, longitude)
        if not math.isfinite(heading_deg + sigma_m + sigma_deg):
            raise PanolocError("a hint's heading or sigma is not a finite number")
        sigmas = np.maximum((sigma_m, sigma_deg), _HINT_SIGMAS)
        self._tracker(sequence).reset(Belief.round(to_ecef(latitude, longitude), heading_deg, *sigmas))

    def verify(
        self, retrieval: Retrieval, watch: Stopwatch | None = None, moment: Moment | None = None
    ) -> Fix:
        places, watch, placement = self._map.places, watch or Stopwatch(), retrieval.placement or Placement()
        prior = moment.prior if moment else None
        allowed = None
        if prior:
            allowed = Area(to_ecef(prior.latitude, prior.longitude), 4 * prior.sigma_m + 2 * RIGHT_WITHIN_M)
        tracker = self._predicted(moment, allowed)
        areas = ([allowed] if allowed else []) + (_areas(tracker, placement) if tracker else [])
        with limit_threads(1):
            with watch("verify"):
                scored = token_agreement(places, retrieval, *with_expected(places, retrieval, areas))
                scored = fused(
                    with_scenes(places, retrieval.embeddings, scored, retrieval.centre_deg), self.weights
                )
            with watch("solve"):
                records_of = places.records if places.has_landmarks else None
                found = find_hypotheses(places, records_of, retrieval, scored, _goes_on(tracker, scored))
                answers = estimates(places, retrieval, scored, found)
        sightings = [self._sighting(answer, scored, placement) for answer in answers]
        if allowed:
            answers, sightings = _within(allowed, answers, sightings)
        chosen, confidence = 0, sightings[0].confidence
        if tracker and moment:
            tracker.update(moment, sightings)
            chosen, confidence = tracker.choose(sightings)
        fix = self._fix(answers[chosen], sightings[chosen].pose, confidence, scored, retrieval.placement)
        if self._map.cells and retrieval.code is not None:
            with watch("places"):
                likely = self._map.cells.most_likely(retrieval.code, MOST_PLACES)
            fix = replace(fix, places=likely, code=retrieval.code.astype(float).round(3).tolist())
        return replace(fix, tracked=self._tracked(tracker))

    def _tracker(self, sequence: Hashable) -> Tracker:
        known = self._trackers.pop(sequence, None)
        self._trackers[sequence] = known or Tracker(self._config.max_speed_mps, self._config.min_confidence)
        if len(self._trackers) > _SEQUENCES_KEPT:
            del self._trackers[next(iter(self._trackers))]
        return self._trackers[sequence]

    def _predicted(self, moment: Moment | None, allowed: Area | None) -> Tracker | None:
        if not (
            moment and self._config.track and (tracker := self._tracker(moment.sequence)).predict(moment)
        ):
            return None
        tracker.tracks = [
            track for track in tracker.tracks if not allowed or allowed.holds(track.pose.ecef_m)
        ]
        return tracker

    def _sighting(self, answer: Estimate, scored: Scored, placement: Placement) -> Sighting:
        """Its sigmas are against the map. The map's own error, which frames share, is added last."""
        camera, calibration = answer.pose, self._calibration
        scale_m, scale_deg = calibration.scales(solved=camera.inliers > 0)
        heading_deg, sigma_deg = camera.heading_deg + placement.yaw_deg, scale_deg * camera.heading_spread_deg
        offset_m = np.array(placement.offset_enu_m(heading_deg))
        swing_m = math.hypot(*offset_m) * math.radians(sigma_deg)
        sigma_m = math.sqrt((scale_m * camera.spread_m) ** 2 + swing_m**2 / 2)
        confidence = answer.confidence(calibration)
        match = max(confidence, calibration.match.probability(answer.evidence) if calibration.match else 0)
        if self._map.places.has_landmarks:
            stray = self._map.places.poses["stray"][scored.panoramas[camera.candidate]]
            confidence, match = (min(one, _OF_A_STRAY if stray else 1) for one in (confidence, match))
        pose = Belief.round(shifted(camera.ecef_m, -offset_m), heading_deg, sigma_m, sigma_deg)
        return Sighting(pose, confidence, match, camera.merit)

    def _tracked(self, tracker: Tracker | None) -> Tracked | None:
        if not (tracker and tracker.tracks):
            return None
        pose = tracker.tracks[0].pose
        sigmas = self._sigmas(pose)
        sure = tracker.probability() * _share_within(sigmas[0])
        published = sure >= self._config.min_confidence
        return Tracked(*from_ecef(pose.ecef_m), pose.heading_deg, *sigmas, sure) if published else None

    def _sigmas(self, pose: Belief) -> tuple[float, float]:
        map_sigma_m, map_sigma_deg = self._calibration.map_sigmas
        return math.hypot(pose.sigma_m, map_sigma_m), math.hypot(pose.sigma_deg, map_sigma_deg)

    def _fix(
        self,
        answer: Estimate,
        pose: Belief,
        confidence: float,
        scored: Scored,
        placement: Placement | None,
    ) -> Fix:
        best, confidence = answer.pose.candidate, confidence * _share_within(self._calibration.map_sigmas[0])
        order = sorted(range(len(scored.scores)), key=lambda one: (one != best, -scored.scores[one]))
        panorama = int(scored.panoramas[best])
        scores = {"similarity": scored.similarities, "agreement": scored.agreements, **scored.scenes}
        scores["fused"] = scored.scores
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
            scores={name: values[order].astype(float).round(5).tolist() for name, values in scores.items()},
        )


def _share_within(sigma_m: float) -> float:
    return 1 - math.exp(-(RIGHT_WITHIN_M**2) / (2 * sigma_m**2 + 1e-9))


def _goes_on(tracker: Tracker | None, scored: Scored) -> bool:
    """A track is sure, and the frame looks most like where it leads. Weak rivals are then not solved."""
    return bool(
        tracker
        and tracker.tracks
        and tracker.probability() >= _SURE
        and scored.expected[scored.scores.argmax()]
    )


def _areas(tracker: Tracker, placement: Placement) -> list[Area]:
    likely = [
        track.pose for track in tracker.tracks[:2] if track.log_odds > max(tracker.tracks[0].log_odds, 0) - 3
    ]
    return [
        Area(one.ecef_m, 3 * one.sigma_m + 12, one.heading_deg - placement.yaw_deg, 3 * one.sigma_deg + 20)
        for one in likely
    ]


def _within(
    area: Area, answers: list[Estimate], sightings: list[Sighting]
) -> tuple[list[Estimate], list[Sighting]]:
    """The answers that a prior allows. They share what the best of the others loses."""
    inside = [number for number, one in enumerate(sightings) if area.holds(one.pose.ecef_m)]
    if not inside:
        return answers[:1], [replace(sightings[0], confidence=0.0, match=0.0)]
    lost = max((one.confidence for number, one in enumerate(sightings) if number not in inside), default=0.0)
    kept = (sightings[number] for number in inside)
    raised = [replace(one, confidence=min(one.confidence / (1 - min(lost, 0.8)), one.match)) for one in kept]
    return [answers[number] for number in inside], raised
