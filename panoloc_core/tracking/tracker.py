"""Following one vehicle through the frames of its cameras.

A frame always counts in full for its own moment. For the frames after it, it counts only by how far the
vehicle has driven on, so it is folded into the belief when its camera's next frame comes.
"""

import math
from dataclasses import dataclass, replace

from panoloc_core.estimation.measurements import Likelihood
from panoloc_core.inputs.moment import Moment
from panoloc_core.tracking import place_filter
from panoloc_core.tracking.place_filter import Belief, FilterSetup
from panoloc_core.tracking.posterior import Posterior
from panoloc_core.tracking.travel import Travel, ViewChange

_JUMP_SPEEDS = 1.5  # odometry that steps faster than this times the speed limit has restarted
_JUMP_SLACK_M = 1.0
_STALE_S = 2.0


@dataclass(frozen=True)
class Observation:
    """All that is kept of a frame."""

    moment: Moment
    view: ViewChange
    likelihood: Likelihood


class Tracker:
    def __init__(self, setup: FilterSetup) -> None:
        self.setup = setup
        self._belief = Belief.unknown()
        self._belief_at: Moment | None = None
        self._pending: dict[str, Observation] = {}  # each camera's last frame, which the belief lacks

    def predict(self, now: Moment, view: ViewChange) -> Belief:
        """Where the vehicle is at a new frame's moment, from the frames before it."""
        last = self._pending.pop(now.camera, None)
        # A camera that paused while others went on must not drag the belief back to its own last frame.
        if last and not (self._belief_at and last.moment.time_s < self._belief_at.time_s - _STALE_S):
            belief = self._moved_to(last.moment, last.view)
            travel = self._travel(last.moment, now, view)
            belief, _ = place_filter.update(belief, last.likelihood, self.setup, travel)
            self._belief, self._belief_at = place_filter.reduce(belief), last.moment
        return self._moved_to(now, view)

    def update(self, predicted: Belief, frame: Observation) -> Posterior:
        """With what `predict` gave for that frame."""
        self.remember(frame)
        if frame.view.revisited:  # the belief holds this view's evidence already
            predicted = replace(predicted, ages=0 * predicted.ages)
        belief, took = place_filter.update(predicted, frame.likelihood, self.setup)
        return Posterior(belief, took, self.setup.coverage)

    def remember(self, frame: Observation) -> None:
        """`update`, for a caller that needs no posterior."""
        self._pending[frame.moment.camera] = frame

    def _moved_to(self, now: Moment, view: ViewChange) -> Belief:
        if self._belief_at is None:
            return self._belief
        return place_filter.predict(self._belief, self._travel(self._belief_at, now, view), self.setup)

    def _travel(self, then: Moment, now: Moment, view: ViewChange) -> Travel:
        seconds, step = now.time_s - then.time_s, now.since(then)
        if step:
            step = view.odometry_scale * step[0], view.odometry_scale * step[1], step[2]
        speed_mps = _JUMP_SPEEDS * self.setup.max_speed_mps
        beyond_slack_m = math.hypot(*step[:2]) - _JUMP_SLACK_M if step else 0.0
        has_restarted = beyond_slack_m > speed_mps * view.longest_s(seconds)
        if view.odometry_stuck or not view.odometry_scale or has_restarted:
            return Travel(seconds, None, view, self.setup.model)
        return Travel(seconds, step, view, self.setup.model, beyond_slack_m > speed_mps * abs(seconds))
