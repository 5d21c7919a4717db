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
    sudden_stop_mps: float = 6.0  # no vehicle stops from this speed between two frames
    # The log of a frame's mirrored token agreement over its own. Nineteen in twenty real frames are under
    # this, and two in three mirrored ones over it.
    mirrored_lead: float = 0.2
    mirror_places: int = 16  # the last places that have a say
    mirrored_from: int = 3  # of those


PARAMS = PictureParams()


class FreezeWatch:
    """A picture is frozen when it stays the same while the vehicle drives on."""

    def __init__(self) -> None:
        self._first: tuple[Array, Moment] | None = None  # the last picture that was new, and when
        self._frozen = False

    def is_frozen(self, tokens: Array, now: Moment, tracked_speed_mps: float) -> bool:
        similarity = view_similarity(self._first[0], tokens) if self._first else 0.0
        if not self._first or similarity < PARAMS.same_picture or now.time_s < self._first[1].time_s:
            self._first, self._frozen = (tokens, now), False
        elif step := now.since(self._first[1]):
            self._frozen = math.hypot(*step[:2]) > PARAMS.stale_m or abs(step[2]) > PARAMS.stale_deg
        elif similarity > PARAMS.identical and tracked_speed_mps > PARAMS.sudden_stop_mps:
            self._frozen |= tracked_speed_mps * (now.time_s - self._first[1].time_s) > PARAMS.stale_m
        return self._frozen


class MirrorWatch:
    """Many streets look much the same in a mirror, so a mirrored frame often matches a wrong place well."""

    def __init__(self) -> None:
        self._votes: dict[int, bool] = {}  # by panorama, so that standing at one place is one vote

    def add(self, scored: ScoredCandidates) -> bool:
        """Whether this frame may be mirrored, by its own tokens and those of the frames before it."""
        own = scored.agreements[: scored.own]
        lead = math.log(scored.mirrored_agreement / own.max())
        if abs(lead) > PARAMS.mirrored_lead:
            panorama = int(scored.panoramas[own.argmax()])
            self._votes.pop(panorama, None)
            self._votes[panorama] = lead > 0
            if len(self._votes) > PARAMS.mirror_places:
                del self._votes[next(iter(self._votes))]
        return self._mirrored_votes >= max(len(self._votes) / 2, 1)

    @property
    def is_mirrored(self) -> bool:
        """Whether enough places agree to say so."""
        return self._mirrored_votes >= max(PARAMS.mirrored_from, 2 * len(self._votes) / 3)

    @property
    def _mirrored_votes(self) -> int:
        return sum(self._votes.values())
