"""Both stages behind one call."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from panoloc_core.arrays import Array
from panoloc_core.config import Config
from panoloc_core.errors import PanolocError, about
from panoloc_core.geometry.camera import Camera
from panoloc_core.inputs.calibration import camera_from_exif
from panoloc_core.inputs.frame import Frame, Frames
from panoloc_core.inputs.images import as_rgb, read_rgb
from panoloc_core.inputs.moment import Moment
from panoloc_core.localize.fix import Fix
from panoloc_core.localize.retrieve import Retriever
from panoloc_core.localize.verify import Verifier
from panoloc_core.maps.map import Map
from panoloc_core.progress import track
from panoloc_core.runtime.cuda import GpuError
from panoloc_core.stopwatch import Stopwatch

log = logging.getLogger(__name__)

_CAUSES_SHOWN, _SHOWN_A_CAUSE = 10, 3  # the table of fixes has them all


@dataclass(frozen=True)
class Result:
    frame: Frame
    fix: Fix | None  # None for a frame that could not be used
    problem: str
    ms: dict[str, float]


class Localizer:
    def __init__(self, map_: Map, config: Config | None = None) -> None:
        self.map, self.config = map_, config or Config()
        self.retriever = Retriever(map_, self.config)
        self._verifier = Verifier(map_, self.config)
        self.hint = self._verifier.hint

    @classmethod
    def open(cls, path: str | Path, config: Config | None = None) -> "Localizer":
        return cls(Map.open(path), config)

    def localize(
        self,
        image: Array | Image.Image | str | Path,
        camera: Camera | None = None,
        watch: Stopwatch | None = None,
        *,
        moment: Moment | None = None,
    ) -> Fix:
        """Localize a file, or RGB or grey pixels. Only a file with a focal length needs no `camera`.

        With a `moment`, the frame is part of a sequence, through which the vehicle is tracked.
        """
        if isinstance(image, str | Path):
            with about(image):
                return self.localize(
                    read_rgb(Path(image)), camera or camera_from_exif(Path(image)), watch, moment=moment
                )
        if camera is None:
            raise PanolocError("the field of view is unknown: pass a Camera, such as Camera.from_hfov(90)")
        if isinstance(image, Image.Image) and not image.mode.startswith("I"):
            image = image.convert("RGB")
        return self._verifier.verify(
            self.retriever.retrieve(as_rgb(np.asarray(image)), camera, watch), watch, moment
        )

    def localize_all(self, frames: Frames, label: str = "Localizing") -> Iterator[Result]:
        """A result for every frame. One that cannot be used is named, and the rest go on."""
        used, problems, first_problem = 0, Counter[str](), "the input holds no frames"
        for frame in track(frames, label, frames.total):
            watch = Stopwatch()
            try:
                with watch("decode"):
                    rgb = frame.load()
                result = Result(
                    frame, self.localize(rgb, frame.camera, watch, moment=frame.moment), "", watch.ms
                )
                used += 1
            except GpuError:
                raise
            except PanolocError as error:
                result = Result(frame, None, str(error), {})
                first_problem = first_problem if problems else f"{frame.name}: {error}"
                problems[str(error) if len(problems) < _CAUSES_SHOWN else ""] += 1
                if 0 < problems[str(error)] <= _SHOWN_A_CAUSE:
                    log.warning("No fix for %s: %s", frame.name, error)
            yield result
        if not used:
            raise PanolocError(f"no frame could be used; {first_problem}")
