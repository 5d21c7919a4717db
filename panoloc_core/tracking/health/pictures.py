"""Pictures that do not show where the vehicle is: frozen ones, and mirrored ones."""

import math
from dataclasses import dataclass

from panoloc_core.arrays import Array
from panoloc_core.estimation.reranking import ScoredCandidates
from panoloc_core.inputs.moment import Moment
from panoloc_core.tracking.travel import view_similarity


@dataclass(frozen=True)
class PictureParams:
    # The mean similarity of two frames' tokens. A live dashcam that stands in traffic stays under 0.93.
    same_picture: float = 0.95
    identical: float = 0.9999  # no sensor gives this twice, as each has noise
    stale_m: float = 3.0  # a fix from this far back would be outside its own sigma
    stale_deg: float = 15.0
    sudden_stop_mps: float = 3.0  # a track that really stops is slower than this by the time that it stands
    drift_mps: float = 0.2  # the odometry of a vehicle that stands may creep and turn this fast
    drift_deg_s: float = 1.0
    # A frame's lead is the log of its mirrored token agreement over its own: about -0.7 for a real frame, and
    # 0.6 for a mirrored one. Of real frames, one in twenty passes the first value, and few the second.
    mirrored_lead: float = 0.2
    clearly_mirrored_lead: float = 0.45
    mirror_places: int = 5  # the last places that have a say
    mirror_memory: float = 0.7  # each of them counts this much of the next
    mirrored_from: int = 3  # of those, to name the fault


PARAMS = PictureParams()


class FreezeWatch:
    """A picture is frozen when it stays the same while the vehicle drives on."""

    def __init__(self) -> None:
        self._picture: Array | None = None  # the last that was new
        self._last: Moment | None = None
        self._was_moving = False  # by the odometry, at that moment
        self._moved_m, self._turned_deg = 0j, 0.0  # since the picture

    def is_frozen(self, tokens: Array, now: Moment, tracked_speed_mps: float) -> bool:
        similarity = 0.0 if self._picture is None else view_similarity(self._picture, tokens)
        last, self._last = self._last or now, now
        seconds, step = now.time_s - last.time_s, now.since(last)
        moved_m, turned_deg = _beyond_drift(step, seconds)
        was_moving, self._was_moving = self._was_moving, bool(moved_m or turned_deg)
        if similarity < PARAMS.same_picture or seconds < 0:
            self._picture, self._moved_m, self._turned_deg = tokens, 0j, 0.0
            return False

        if not step and similarity > PARAMS.identical and tracked_speed_mps > PARAMS.sudden_stop_mps:
            self._moved_m += tracked_speed_mps * seconds
        moved_m, turned_deg = self._moved_m + moved_m, self._turned_deg + turned_deg
        if was_moving:  # a lone step may be the odometry's restart, so it counts only for its own frame
            self._moved_m, self._turned_deg = moved_m, turned_deg
        return abs(moved_m) > PARAMS.stale_m or abs(turned_deg) > PARAMS.stale_deg


def _beyond_drift(step: tuple[float, float, float] | None, seconds: float) -> tuple[complex, float]:
    """Metres forward plus i times metres to the left, and degrees; each zero if it may be drift."""
    forward_m, left_m, turn_deg = step or (0.0, 0.0, 0.0)
    moves = math.hypot(forward_m, left_m) > PARAMS.drift_mps * seconds
    return complex(forward_m, left_m) * moves, turn_deg * (abs(turn_deg) > PARAMS.drift_deg_s * seconds)


class MirrorWatch:
    """Many streets look much the same in a mirror, so a mirrored frame often matches a wrong place well."""

    def __init__(self) -> None:
        self._leads: dict[int, float] = {}  # by panorama, so that standing at one place is one vote

    def add(self, scored: ScoredCandidates) -> bool:
        """Whether this frame may be mirrored, by its own tokens and those of the frames before it."""
        own = scored.agreements[: scored.own]
        lead = math.log(scored.mirrored_agreement / own.max())
        if abs(lead) > PARAMS.mirrored_lead:
            panorama = int(scored.panoramas[own.argmax()])
            self._leads.pop(panorama, None)
            self._leads[panorama] = lead
            if len(self._leads) > PARAMS.mirror_places:
                del self._leads[next(iter(self._leads))]
        if lead < -PARAMS.mirrored_lead:  # it may still be the mirror image of a nearly symmetric street
            return self._mirrored_places >= 2 and self._recent_lead > -PARAMS.clearly_mirrored_lead
        return lead > PARAMS.clearly_mirrored_lead or self._recent_lead > 0

    @property
    def is_mirrored(self) -> bool:
        """Whether enough places agree to say so."""
        return self._mirrored_places >= PARAMS.mirrored_from and self._recent_lead > 0

    @property
    def _mirrored_places(self) -> int:
        return sum(lead > 0 for lead in self._leads.values())

    @property
    def _recent_lead(self) -> float:
        return sum(
            PARAMS.mirror_memory**age * lead for age, lead in enumerate(reversed(self._leads.values()))
        )
