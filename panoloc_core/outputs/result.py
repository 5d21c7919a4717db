"""What came of one frame of an input."""

from dataclasses import dataclass, replace

import numpy as np

from panoloc_core.fix import Fix, Tracked
from panoloc_core.inputs.frame import Frame


@dataclass(frozen=True)
class Result:
    frame: Frame
    fix: Fix | None  # None for a frame that could not be used
    problem: str
    ms: dict[str, float]
    smoothed: Tracked | None = None  # from the whole sequence, if it was smoothed and is sure enough

    def without_pixels(self) -> "Result":
        """A bag's or a video's frame holds its picture, and an hour of them would not fit in memory."""
        return replace(self, frame=replace(self.frame, load=lambda: np.empty(0)))
