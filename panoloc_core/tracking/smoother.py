"""The pose at each frame of a recording, from the frames before it and after it.

This is the two-filter smoother. A second tracker runs backward in time. Its belief on reaching a frame is
multiplied by the forward belief, and divided by the even belief that both began with.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.estimation.areas import SearchArea
from panoloc_core.estimation.measurements import ON_MAP_PRIOR
from panoloc_core.geometry.geodesy import pose_offsets
from panoloc_core.progress import track
from panoloc_core.tracking import place_filter, pose_filter
from panoloc_core.tracking.place_filter import Belief, FilterSetup
from panoloc_core.tracking.pose_filter import POSE, Gaussians
from panoloc_core.tracking.posterior import Posterior, TrackedPose
from panoloc_core.tracking.tracker import Observation, Tracker
from panoloc_core.tracking.travel import ViewChange

_KEPT = 12  # of the backward belief's hypotheses at each frame, so that an hour's drive fits in memory
_LEAST_GAIN = (
    30.0  # of two poses that coincide. With 3, a repeating town had fewer poses than before smoothing
)


def smooth(frames: Sequence[Observation], setup: FilterSetup) -> Iterator[TrackedPose | None]:
    """For the frames of one sequence, in the order in which they were tracked."""
    later = list(track(_backward(frames, setup), "Smoothing backward", len(frames)))
    forward = Tracker(setup)
    for frame in track(frames, "Smoothing", len(frames)):
        so_far = forward.update(forward.predict(frame.moment, frame.view), frame).belief
        belief = _product(place_filter.reduce(so_far), later.pop(), frame, setup)
        allowed = SearchArea.allowed_by(frame.moment.prior) if frame.moment.prior else None
        measured = np.zeros(len(belief.weights), int)  # by frames on either side, if not by this one
        yield Posterior(belief, measured, setup.coverage).tracked(allowed)


def _backward(frames: Sequence[Observation], setup: FilterSetup) -> Iterator[Belief]:
    """What the later frames say of each frame's moment, from the last frame to the first."""
    tracker, later_views = Tracker(setup), dict[str, ViewChange]()
    for frame in reversed(frames):
        # The change between two frames was noted with the later one.
        view = later_views.get(frame.moment.camera, ViewChange())
        later_views[frame.moment.camera] = frame.view
        moment = replace(frame.moment, time_s=-frame.moment.time_s)
        belief = tracker.predict(moment, view)
        tracker.remember(Observation(moment, view, frame.likelihood))
        yield place_filter.likeliest(belief, _KEPT)


def _product(earlier: Belief, later: Belief, frame: Observation, setup: FilterSetup) -> Belief:
    """Two beliefs about one moment, from different frames. Only their poses are compared, not their rates."""
    ours, theirs = np.indices((len(earlier.weights), len(later.weights))).reshape(2, -1)
    first, second = earlier.poses[ours], later.poses[theirs]
    innovations = pose_offsets(first.ecef_m, first.heading_deg, second.ecef_m, second.heading_deg)
    noise = second.covariance[:, POSE, POSE]
    peaks = pose_filter.densities(first, 0 * innovations, noise)
    agreements = pose_filter.densities(first, innovations, noise) / peaks
    # The two sides of a frame are near enough to share a look-alike, which must not count twice. But that
    # they agree must never speak against a pose.
    volume = frame.likelihood.map_volume / (setup.model.look_alike_ratio * setup.model.twin_ratio)
    gains = agreements * np.maximum(peaks * volume, _LEAST_GAIN)
    both = earlier.weights[ours] * later.weights[theirs] * gains

    def alone(belief: Belief, other: Belief) -> Array:
        """The weights of one side's hypotheses, where the other side has none."""
        on_map = np.isfinite(setup.coverage(belief.poses.ecef_m))
        return belief.weights * np.where(
            on_map, other.anywhere / ON_MAP_PRIOR, other.off_map / (1 - ON_MAP_PRIOR)
        )

    weights = np.concatenate([both / ON_MAP_PRIOR, alone(earlier, later), alone(later, earlier)])
    product = Belief(
        Gaussians.joined(
            pose_filter.update(first, innovations, noise, np.ones(len(ours))), earlier.poses, later.poses
        ),
        weights,
        np.zeros(len(weights), bool),
        np.ones(len(weights)),
        earlier.anywhere * later.anywhere / ON_MAP_PRIOR,
        earlier.off_map * later.off_map / (1 - ON_MAP_PRIOR),
    )
    return place_filter.normalized(product)
