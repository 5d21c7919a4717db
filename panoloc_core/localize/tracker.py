"""Following a vehicle through a sequence, with several tracks and the chance that it is on none of them.

Each track has log odds against being somewhere else, which includes being off the map. They change by bounded
steps, because the frames of one drive share their mistakes.
"""

import logging
import math
from dataclasses import dataclass, field, replace

import numpy as np

from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.moment import Moment
from panoloc_core.localize.belief import GATE, Belief
from panoloc_core.localize.retrieve import RIGHT_WITHIN_M

log = logging.getLogger(__name__)

_MOST_TRACKS = 6
_WIDEST_M = 40.0
_LATE_S = 1.0  # another camera's frame may be this much older than the last
_SLACK = (1.5, 3.0)  # metres and degrees, for neighbouring panoramas that disagree
_NEW_VIEW = (2.5, 15.0)  # a camera must move this far for its frame to be new evidence
_FRAME_S = 0.15  # frames that come faster count for less against a track
# In log odds:
_DROPPED, _SUREST, _ONE_FRAME, _HINT = -5.0, 8.0, 4.6, 1.0
_MOST_GAIN, _MOST_BOOST = 2.3, 3.0
_UNSEEN, _UNSEEN_PER_S, _CONTRADICTED, _OUTRANKED = 0.4, 0.2, 2.4, 0.3


@dataclass(frozen=True)
class Sighting:
    """One of a frame's answers, as a pose of the vehicle."""

    pose: Belief
    confidence: float  # from this frame alone
    match: float  # the same, but heedless of look-alike places elsewhere
    merit: float


@dataclass(frozen=True)
class Track:
    pose: Belief
    log_odds: float
    sighting: int | None = None  # which of the latest frame's it took
    backing: float = 0.0  # the log odds that this sighting is right, if the track was
    favoured: tuple[float, str] = (-math.inf, "")  # when a camera last put it first
    views: dict[str, tuple[Moment, Belief]] = field(default_factory=dict)  # each camera's last new one


class Tracker:
    def __init__(self, max_speed_mps: float, sure: float) -> None:
        """`sure` is the probability from which a track is published, and so must not be left lightly."""
        self._max_speed_mps, self._sure = max_speed_mps, sure
        self.reset()

    def reset(self, hint: Belief | None = None) -> None:
        self.tracks = [Track(hint, _HINT)] if hint else []  # best first
        self._last: Moment | None = None
        self._times_s: dict[str, float] = {}
        self._previous_s = -math.inf  # of the camera whose frame is in hand
        self._warned = False

    def predict(self, now: Moment) -> bool:
        """Move the tracks to a frame's time. False if its camera lags too far behind the others for that."""
        late = self._last is not None and now.time_s < self._last.time_s - _LATE_S
        if now.time_s < self._times_s.get(now.camera, math.inf if late else -math.inf):
            self.reset()
        elif late:
            if not self._warned:
                log.warning(
                    "%s is not tracked: its stamps lag over %g s behind the others", now.camera, _LATE_S
                )
            self._times_s[now.camera], self._warned = now.time_s, True
            return False
        if last := self._last:
            seconds, step = now.time_s - last.time_s, now.since(last)
            if step and math.hypot(*step[:2]) <= 1.5 * self._max_speed_mps * abs(seconds) + 1:
                poses = [track.pose.driven(*step) for track in self.tracks]
            else:
                poses = [track.pose.waited(seconds, self._max_speed_mps) for track in self.tracks]
            moved = zip(poses, self.tracks, strict=True)
            self.tracks = [replace(track, pose=pose) for pose, track in moved if pose.sigma_m < _WIDEST_M]
        self._last, self._previous_s = now, self._times_s.get(now.camera, now.time_s - _FRAME_S)
        self._times_s[now.camera] = now.time_s
        return True

    def update(self, now: Moment, sightings: list[Sighting]) -> None:
        """`sightings` come best first."""
        defended = bool(self.tracks) and self.probability() >= self._sure
        tracks = [self._followed(track, now, sightings) for track in self.tracks]
        # No track is less sure than its frame alone. But against a sure track, a frame gives only a seed,
        # which the next one must confirm. So one look-alike never takes the lead.
        ceiling = min(0.0, tracks[0].log_odds - 1) if defended else math.inf
        for number, sighting in enumerate(sightings):
            own = min(_logit(sighting.confidence), _ONE_FRAME)
            if all(track.sighting != number for track in tracks):
                if any(_same_place(sighting.pose, better.pose) for better in sightings[:number]):
                    continue
                tracks.append(
                    Track(sighting.pose, -math.inf, number, own, views={now.camera: (now, sighting.pose)})
                )
            for index, track in enumerate(tracks):
                if track.sighting == number:
                    confirmed = (defended and index == 0) or track.favoured[0] >= self._previous_s
                    tracks[index] = replace(
                        track,
                        log_odds=max(track.log_odds, own if confirmed else min(own, ceiling)),
                        favoured=(now.time_s, now.camera) if own > 0 else track.favoured,
                    )
        tracks.sort(key=lambda track: -track.log_odds)
        excess, taken = max(tracks[0].log_odds - _SUREST, 0), [track.sighting for track in tracks]
        self.tracks = [
            replace(track, log_odds=track.log_odds - excess)
            for index, track in enumerate(tracks)
            if track.log_odds - excess > _DROPPED
            and (track.sighting is None or track.sighting not in taken[:index])
        ][:_MOST_TRACKS]

    def probability(self) -> float:
        """That the best track has the right place. Of the tracks at one place, only the best counts."""
        tracks = self.tracks
        places = [
            one for n, one in enumerate(tracks) if not any(_same_place(one.pose, b.pose) for b in tracks[:n])
        ]
        odds = np.exp([track.log_odds for track in places])
        return float(odds[0] / (1 + odds.sum()))

    def choose(self, sightings: list[Sighting]) -> tuple[int, float]:
        """The sighting that the best track took, or else the frame's best, and the chance that it holds."""
        if not self.tracks:
            return 0, sightings[0].confidence
        leader, sure = self.tracks[0], self.probability()
        if leader.sighting is None:
            return 0, min(sightings[0].confidence, 1 - sure)
        sure = min(sure, 0.5 + 0.5 * math.tanh(leader.backing / 2))
        unopposed = all(one.log_odds <= 0 or _same_place(one.pose, leader.pose) for one in self.tracks)
        return leader.sighting, max(sure, sightings[leader.sighting].confidence * unopposed)

    def _followed(self, track: Track, now: Moment, sightings: list[Sighting]) -> Track:
        seconds, fits = now.time_s - self._previous_s, {}
        for number, sighting in enumerate(sightings):
            surprise = track.pose.surprise(sighting.pose, *_SLACK)
            if surprise < GATE and sum(_backing(track, sighting)) > 0:
                fits[number] = sighting.merit - surprise / 2
        taken = max(fits, key=fits.__getitem__, default=None)
        seen = None if taken is None else sightings[taken]
        others = [one for one in sightings if not (seen and _same_place(one.pose, seen.pose))]
        rival, log_odds = max((one.confidence for one in others), default=0.0), track.log_odds
        if (
            track.favoured[0] < self._previous_s or track.favoured[1] == now.camera
        ):  # or another camera backs it
            pace = min(max(seconds / _FRAME_S, 0.1), 1)
            log_odds -= _CONTRADICTED * pace * max(rival - (seen.match if seen else 0), 0)
        if seen is None:
            step = now.since(track.views[now.camera][0]) if now.camera in track.views else None
            driven = min(seconds / _FRAME_S, 1) if step and math.hypot(*step[:2]) >= _NEW_VIEW[0] else 0
            return replace(
                track, log_odds=log_odds - _UNSEEN * driven - _UNSEEN_PER_S * seconds, sighting=None
            )

        (evidence, boost), views = _backing(track, seen), track.views
        if new := _is_new_view(views.get(now.camera), now, seen.pose):
            outranked = math.log(max(rival / (seen.confidence + 0.01), 1))
            log_odds += min(max(evidence, -_UNSEEN), _MOST_GAIN) - _OUTRANKED * outranked
            views = views | {now.camera: (now, seen.pose)}
        # Through a wide gate, a track hands on little of its certainty.
        log_odds = min(log_odds, evidence + 4 * boost)
        return Track(
            track.pose.updated(seen.pose, new), log_odds, taken, evidence + boost, track.favoured, views
        )


def _backing(track: Track, sighting: Sighting) -> tuple[float, float]:
    """A sighting's own log odds, and what it adds that the sighting lies in the track's gate.

    A tight gate is seldom hit by chance, and it rules out the look-alikes. A wide one does neither.
    """
    variance = track.pose.sigma_m**2 + sighting.pose.sigma_m**2 + _SLACK[0] ** 2
    boost = min(max(math.log(RIGHT_WITHIN_M**2 / (2 * variance)), 0), _MOST_BOOST)
    alone, tight = _logit(sighting.confidence), min(2 * boost / _MOST_BOOST, 1)
    return alone + tight * (_logit(sighting.match) - alone), boost


def _is_new_view(last: tuple[Moment, Belief] | None, now: Moment, seen: Belief) -> bool:
    """The frames must show movement beyond their own noise, and so must the odometry if there is any."""
    if last is None:
        return True
    then, before = last
    moves = [
        (
            float(distance_m(seen.ecef_m, before.ecef_m)) - seen.sigma_m - before.sigma_m,
            abs(wrap_deg(seen.heading_deg - before.heading_deg)) - seen.sigma_deg - before.sigma_deg,
        )
    ]
    if step := now.since(then):
        moves.append((math.hypot(*step[:2]), abs(step[2])))
    return all(moved_m >= _NEW_VIEW[0] or turned_deg >= _NEW_VIEW[1] for moved_m, turned_deg in moves)


def _same_place(a: Belief, b: Belief) -> bool:
    return bool(distance_m(a.ecef_m, b.ecef_m) <= RIGHT_WITHIN_M)


def _logit(probability: float) -> float:
    return math.log((probability + 1e-9) / (1 - probability + 1e-9))
