"""One sequence of frames as they come: its clock, its cameras' views, its tracker, and where to search."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.areas import SearchArea
from panoloc_core.estimation.measurements import Likelihood
from panoloc_core.inputs.moment import Moment
from panoloc_core.tracking.place_filter import Belief, FilterSetup
from panoloc_core.tracking.posterior import Posterior
from panoloc_core.tracking.tracker import Observation, Tracker
from panoloc_core.tracking.travel import ViewChange, ViewMemory

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SequenceParams:
    late_s: float = 1.0  # another camera's frame may be this much older than the newest
    abandoned_after_s: float = 5.0  # of a lagging camera's frames alone; the clock was then set back
    areas: int = 2  # round the likeliest hypotheses; each costs up to one more solved pose
    area_probability: float = 0.01  # the least that earns one
    still_within: float = 0.1  # metres and degrees
    stuck_after_views: float = 2.5  # a passing bus makes two new views, coming and going
    hint_s: float = 10.0  # for which a hint's area is searched


SEQUENCE = SequenceParams()


@dataclass(frozen=True)
class Prediction:
    """For a frame that has not been measured yet."""

    moment: Moment
    view: ViewChange
    belief: Belief
    areas: list[SearchArea]  # with the vehicle's heading


class TrackedSequence:
    def __init__(self, setup: FilterSetup) -> None:
        self.setup = setup
        self.restart()

    def restart(self, hint: SearchArea | None = None) -> None:
        """A hint only says where to look. It makes nothing likelier, as it may point at a look-alike."""
        self.tracker = Tracker(self.setup)
        self.speed_mps = 0.0  # at the last frame, where a place that is not known counts as standing
        self._views: dict[str, ViewMemory] = {}
        self._times_s: dict[str, float] = {}  # of each camera's last frame
        self._newest_s = -math.inf
        self._lagging_since_s: dict[str, float] = {}  # by each camera's own clock, since the newest frame
        self._hint, self._hint_until_s = hint, math.inf
        self._warned = False
        self._moving_at_s: dict[str, float] = {}  # when each camera's view last changed
        self._stood_since: Moment | None = None  # by the odometry
        self._views_while_standing = 0.0

    def predict(self, now: Moment, tokens: Array | None, odometry_scale: float = 1.0) -> Prediction | None:
        """None if the frame's camera lags too far behind the others. A frame without tokens was unusable."""
        lagged_s = now.time_s - self._lagging_since_s.get(now.camera, now.time_s)
        if now.time_s < self._times_s.get(now.camera, -math.inf) or lagged_s > SEQUENCE.abandoned_after_s:
            self.restart()
        self._times_s[now.camera] = now.time_s
        if now.time_s < self._newest_s - SEQUENCE.late_s:
            if not self._warned:
                log.warning(
                    "%s is not tracked: its stamps lag over %g s behind the others",
                    now.camera,
                    SEQUENCE.late_s,
                )
            self._warned = True
            self._lagging_since_s.setdefault(now.camera, now.time_s)
            return None
        self._newest_s = max(self._newest_s, now.time_s)
        self._lagging_since_s.clear()

        memory = self._views.setdefault(now.camera, ViewMemory())
        view = ViewChange(novelty=1.0, unseen=True) if tokens is None else memory.change(tokens, now.time_s)
        view = replace(self._with_other_sensors(now, view), odometry_scale=odometry_scale)
        belief = self.tracker.predict(now, view)
        self._hint_until_s = min(self._hint_until_s, now.time_s + SEQUENCE.hint_s)
        hinted = [self._hint] if self._hint and now.time_s <= self._hint_until_s else []
        return Prediction(now, view, belief, hinted + _areas(belief))

    def _with_other_sensors(self, now: Moment, view: ViewChange) -> ViewChange:
        """A covered camera seems to stand, and so does stuck odometry. The other cameras tell."""
        if not (view.standing or view.unseen):
            self._moving_at_s[now.camera] = now.time_s
        others_s = (time_s for camera, time_s in self._moving_at_s.items() if camera != now.camera)
        standing = view.standing and now.time_s - max(others_s, default=-math.inf) > SEQUENCE.late_s

        step = now.since(self._stood_since) if self._stood_since else None
        if standing or step is None or np.abs(step).max() > SEQUENCE.still_within:
            self._stood_since, self._views_while_standing = now, 0.0
        self._views_while_standing += view.seen_novelty
        stuck = self._views_while_standing > SEQUENCE.stuck_after_views
        return replace(view, standing=standing, odometry_stuck=stuck)

    def update(self, prediction: Prediction, likelihood: Likelihood) -> tuple[Observation, Posterior]:
        frame = Observation(prediction.moment, prediction.view, likelihood)
        posterior = self.tracker.update(prediction.belief, frame)
        self.speed_mps = float(posterior.belief.weights @ posterior.belief.poses.speed_mps)
        return frame, posterior


def _areas(belief: Belief) -> list[SearchArea]:
    areas, weights = list[SearchArea](), belief.weights.copy()
    while len(areas) < SEQUENCE.areas and weights.max(initial=0) >= SEQUENCE.area_probability:
        poses, best = belief.poses, int(weights.argmax())
        pose = (float(column[best]) for column in (poses.heading_deg, poses.sigma_m, poses.sigma_deg))
        areas.append(area := SearchArea.round(poses.ecef_m[best], *pose))
        weights[area.holds(poses.ecef_m)] = 0
    return areas
