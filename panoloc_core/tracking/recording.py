"""What is kept of the frames of an input, so that they can be smoothed afterwards."""

from collections import defaultdict

from panoloc_core.tracking.posterior import TrackedPose
from panoloc_core.tracking.smoother import smooth
from panoloc_core.tracking.tracker import Observation, Tracker


class Recording:
    """A few kilobytes a frame."""

    def __init__(self) -> None:
        self.frames = 0  # so far, tracked or not
        # Where the clock was set back, a sequence goes on with another tracker, and is smoothed apart.
        self._runs: dict[Tracker, dict[int, Observation]] = defaultdict(dict)

    @property
    def has_sequences(self) -> bool:
        return bool(self._runs)

    def add(self, tracker: Tracker, frame: Observation) -> None:
        """What a tracker was given of the frame that is in hand."""
        self._runs[tracker][self.frames] = frame

    def smoothed(self) -> list[TrackedPose | None]:
        """For each frame."""
        poses: list[TrackedPose | None] = [None] * self.frames
        for tracker, frames in self._runs.items():
            for number, pose in zip(frames, smooth([*frames.values()], tracker.setup), strict=True):
                poses[number] = pose
        return poses
