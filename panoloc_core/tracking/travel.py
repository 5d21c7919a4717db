"""How far the vehicle went between two frames, and so how much the earlier one's evidence counts."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.maps.schema import DriveModel
from panoloc_core.tracking.pose_filter import Gaussians


@dataclass(frozen=True)
class TravelParams:
    # The mean similarity of two frames' tokens. A dashcam has 0.8 to 0.93 while it stands in traffic, and
    # under 0.6 once it has driven 3 to 5 m.
    same_view: float = 0.8
    new_view: float = 0.6
    standing_after_s: float = 0.7  # of the same view; at walking pace it changes sooner
    views_remembered: int = 8  # so that going back and forth among a few adds nothing
    usual_speed_mps: float = 6.0  # in a town, where there is no odometry
    least_speed_mps: float = 3.0  # of a hypothesis while the view changes; a new one has no speed yet
    m_per_deg_turned: float = 0.2  # turning by a lens's width shows as much that is new as driving 12 m
    # A measurement's error is new again after this distance, plus twice its own sigma.
    pose_error_length_m: float = 2.0
    # Driving to a wholly new view takes about this long. Stamps that are closer together may be wrong, as
    # where a recorder stamped its frames evenly and dropped some.
    new_view_s: float = 1.0


TRAVEL = TravelParams()


@dataclass(frozen=True)
class ViewChange:
    """What a camera's pictures say of its motion since its last frame."""

    novelty: float = 0.0  # 1 for a view that is wholly new
    standing: bool = False
    odometry_stuck: bool = False  # it has stood still through one new view after another
    revisited: bool = False  # it saw the same before, and something else in between
    unseen: bool = False  # the frame was unusable, so its novelty is only assumed
    odometry_scale: float = 1.0  # what its steps are to be multiplied by; zero if they cannot be used

    @property
    def seen_novelty(self) -> float:
        return 0.0 if self.unseen else self.novelty

    def longest_s(self, seconds: float) -> float:
        """For how long the vehicle may have driven between two frames whose stamps are that far apart."""
        return max(abs(seconds), TRAVEL.new_view_s * self.seen_novelty)


@dataclass(frozen=True)
class Travel:
    """From one frame to a later one."""

    seconds: float
    odometry: tuple[float, float, float] | None  # metres forward and left, and degrees turned to the left
    view: ViewChange
    model: DriveModel
    too_fast: bool = False  # the odometry passed the speed limit, so either it or the clock is wrong

    @property
    def distance_m(self) -> float:
        """By odometry, with turns counted in. Without it, a guess."""
        if self.odometry is None:
            return 0.0 if self.view.standing else TRAVEL.usual_speed_mps * abs(self.seconds)
        forward_m, left_m, turn_deg = self.odometry
        return math.hypot(forward_m, left_m) + TRAVEL.m_per_deg_turned * abs(turn_deg)

    def own_distances_m(self, poses: Gaussians) -> Array:
        """(K,) how far the vehicle went if each hypothesis is right."""
        if self.odometry is not None:
            return np.full(len(poses), self.distance_m)
        return np.asarray(poses.speed_mps.clip(TRAVEL.least_speed_mps) * abs(self.seconds))

    def evidence_weight(self, distance_m: Array | float) -> Array:
        return np.asarray(np.minimum(distance_m / self.model.evidence_length_m, self.view.novelty))

    def pose_weight(self, distance_m: Array, sigma_m: Array) -> Array:
        return np.asarray(
            np.minimum(distance_m / (TRAVEL.pose_error_length_m + 2 * sigma_m), self.view.novelty)
        )


class ViewMemory:
    """Tells from one camera's tokens whether it sees anything new."""

    def __init__(self) -> None:
        self._keyframes: deque[Array] = deque(maxlen=TRAVEL.views_remembered)
        self._counted = 0.0  # of the way from the last keyframe to a new view
        self._unchanged: tuple[float, Array] | None = None  # since when the view has been the same, and what

    def change(self, tokens: Array, time_s: float) -> ViewChange:
        """`tokens` (ROWS, columns, width) are zero where they are not to be compared."""
        if not self._unchanged or view_similarity(self._unchanged[1], tokens) < TRAVEL.same_view:
            self._unchanged = time_s, tokens
        standing = time_s - self._unchanged[0] >= TRAVEL.standing_after_s

        similarities = [view_similarity(keyframe, tokens) for keyframe in self._keyframes] or [0.0]
        if max(similarities) >= TRAVEL.same_view:
            return ViewChange(0.0, standing, revisited=similarities[-1] < TRAVEL.same_view)
        # Measured from the keyframe and not from frame to frame, so that noise does not add up.
        progress = min((TRAVEL.same_view - similarities[-1]) / (TRAVEL.same_view - TRAVEL.new_view), 1)
        novelty = max(progress - self._counted, 0)
        self._counted += novelty
        if progress == 1:
            self._keyframes.append(tokens)
            self._counted = 0.0
        return ViewChange(novelty, standing)


def view_similarity(a: Array, b: Array) -> float:
    """Of two frames' tokens, cell by cell."""
    if a.shape != b.shape:
        return 0.0
    products = np.einsum("ijk,ijk->ij", a, b)
    return float(products.sum() / max(np.count_nonzero(products), 1))
