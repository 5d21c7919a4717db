"""Following a vehicle through a sequence, with several tracks and the chance that it is on none of them.

Each track has log odds against being somewhere else, which includes being off the map. They change by bounded
steps, because the frames of one drive share their mistakes.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.geometry.geodesy import distance_m
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.moment import Moment
from panoloc_core.localize.belief import Belief
from panoloc_core.localize.retrieve import RIGHT_WITHIN_M

_MOST_TRACKS = 6
_LOG_ODDS = (-5.0, 8.0)  # a track is dropped below the first, and never surer than the second
_MOST_OF_ONE_FRAME = 4.6
_HINT = 0.5
_GAIN = 9.0  # a sure match in a tight gate multiplies the odds by one more than this
_UNSEEN, _CONTRADICTED = 0.4, 2.4
_LEAST_MATCH = 0.2
_GATE = 14.2  # 99.7% of three degrees of freedom
_SLACK = (1.5, 3.0)  # metres and degrees, for neighbouring panoramas that disagree
_NEW_VIEW = (2.5, 15.0)  # a camera must move this far for its frame to be new evidence
_WIDEST_M = 60.0
_LATE_S = 1.0  # another camera's frame may be this much older without time having run backwards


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


class Tracker:
    def __init__(self, max_speed_mps: float) -> None:
        self._max_speed_mps = max_speed_mps
        self.reset()

    def reset(self, hint: Belief | None = None) -> None:
        self.tracks = [Track(hint, _HINT)] if hint else []
        self._last: Moment | None = None
        self._times_s: dict[str, float] = {}
        self._views: dict[str, tuple[Moment, Belief]] = {}  # each camera's last that was new evidence

    def probabilities(self) -> list[float]:
        """Of the tracks, best first. What they leave is the chance of being on none."""
        odds = np.exp([track.log_odds for track in self.tracks])
        return list(odds / (1 + odds.sum()))

    def predict(self, now: Moment) -> None:
        last = self._last
        if last and (
            now.time_s <= self._times_s.get(now.camera, -math.inf) or now.time_s < last.time_s - _LATE_S
        ):
            self.reset()
        elif last:
            seconds, step = now.time_s - last.time_s, _step(last, now)
            if (
                step and math.hypot(*step[:2]) <= 1.5 * self._max_speed_mps * abs(seconds) + 1
            ):  # else it was reset
                poses = [track.pose.driven(*step) for track in self.tracks]
            else:
                poses = [track.pose.waited(seconds, self._max_speed_mps) for track in self.tracks]
            moved = zip(poses, self.tracks, strict=True)
            self.tracks = [Track(pose, track.log_odds) for pose, track in moved if pose.sigma_m < _WIDEST_M]
        self._last, self._times_s[now.camera] = now, now.time_s

    def update(self, now: Moment, sightings: list[Sighting]) -> None:
        """`sightings` come best first."""
        new = self._is_new_view(now, sightings[0].pose)
        tracks = _merged([child for track in self.tracks for child in _children(track, sightings, new)])
        # No track is less sure than its frame alone. But a frame that has a sure track against it gives
        # only a seed, which a later frame must confirm, so one look-alike never takes the lead.
        tracks = [
            track
            if track.sighting is None
            else replace(track, log_odds=max(track.log_odds, _own(sightings[track.sighting])))
            for track in tracks
        ]
        ceiling = math.inf
        if self.tracks and self.probabilities()[0] > 0.5:
            ceiling = min(0.0, max((track.log_odds for track in tracks), default=1.0) - 1)
        for number, sighting in enumerate(sightings):
            if all(track.sighting != number for track in tracks):
                tracks.append(Track(sighting.pose, min(_own(sighting), ceiling), number))
        tracks = sorted(tracks, key=lambda track: -track.log_odds)[:_MOST_TRACKS]
        excess = max(tracks[0].log_odds - _LOG_ODDS[1], 0)
        self.tracks = [
            replace(one, log_odds=one.log_odds - excess)
            for one in tracks
            if one.log_odds - excess > _LOG_ODDS[0]
        ]

    def _is_new_view(self, now: Moment, seen: Belief) -> bool:
        if now.camera in self._views:
            then, before = self._views[now.camera]
            if step := _step(then, now):
                moved = math.hypot(*step[:2]), abs(step[2])
            else:  # the frames themselves must tell, and their own noise is no movement
                moved = (
                    float(distance_m(seen.ecef_m, before.ecef_m)) - min(seen.sigma_m, before.sigma_m),
                    abs(wrap_deg(seen.heading_deg - before.heading_deg)),
                )
            if moved[0] < _NEW_VIEW[0] and moved[1] < _NEW_VIEW[1]:
                return False
        self._views[now.camera] = now, seen
        return True


def _step(start: Moment, end: Moment) -> tuple[float, float, float] | None:
    """Forward, left and the turn in degrees."""
    if not (start.odometry and end.odometry):
        return None
    x, y, turn_rad = np.subtract(end.odometry, start.odometry)
    step = complex(x, y) * np.exp(-1j * start.odometry[2])
    return step.real, step.imag, wrap_deg(math.degrees(turn_rad))


def _own(sighting: Sighting) -> float:
    return min(math.log((sighting.confidence + 1e-9) / (1 - sighting.confidence + 1e-9)), _MOST_OF_ONE_FRAME)


def _children(track: Track, sightings: list[Sighting], new: bool) -> list[Track]:
    """The track after each sighting in its gate, and after none of them."""
    surprises = {
        n: track.pose.surprise(one.pose, *_SLACK)
        for n, one in enumerate(sightings)
        if one.match >= _LEAST_MATCH
    }
    gated = {number: surprise for number, surprise in surprises.items() if surprise < _GATE}
    if not gated:
        elsewhere = max((sightings[number].confidence for number in surprises), default=0.0)
        return [Track(track.pose, track.log_odds - _UNSEEN * new - _CONTRADICTED * elsewhere)]
    # In a wide gate, a poor match may well be a wrong one.
    wide = math.exp(-(RIGHT_WITHIN_M**2) / (2 * track.pose.sigma_m**2))
    missed = (1 - max(sightings[number].match for number in gated)) * wide
    weights = np.array([sightings[number].merit - surprise / 2 for number, surprise in gated.items()])
    shares = np.exp(weights - weights.max())
    children = [Track(track.pose, track.log_odds + math.log(missed))] if missed > 1e-3 else []
    for number, share in zip(gated, shares / shares.sum() * (1 - missed), strict=True):
        gain = new * math.log1p(_GAIN * sightings[number].match * (1 - wide))
        pose = track.pose.updated(sightings[number].pose, new)
        children.append(Track(pose, track.log_odds + math.log(share + 1e-12) + gain, number))
    return children


def _merged(tracks: list[Track]) -> list[Track]:
    """A track gives its odds to a better one at the same place."""
    kept: list[Track] = []
    for track in sorted(tracks, key=lambda one: -one.log_odds):
        for index, better in enumerate(kept):
            same = track.sighting is not None and track.sighting == better.sighting
            close = (
                distance_m(track.pose.ecef_m, better.pose.ecef_m) + 2 * track.pose.sigma_m
                < RIGHT_WITHIN_M / 2
            )
            if same or (
                close and abs(wrap_deg(track.pose.heading_deg - better.pose.heading_deg)) < 2 * _NEW_VIEW[1]
            ):
                kept[index] = replace(better, log_odds=float(np.logaddexp(better.log_odds, track.log_odds)))
                break
        else:
            kept.append(track)
    return kept
