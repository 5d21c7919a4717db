"""Choosing the frames to calibrate on, from an input of any length."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from panoloc_core.arrays import Array
from panoloc_core.config import Config
from panoloc_core.errors import PanolocError, about
from panoloc_core.features.warp import shrink
from panoloc_core.geometry.mounting import Placement
from panoloc_core.inputs.frame import Frame
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.moment import Moment
from panoloc_core.progress import track

log = logging.getLogger(__name__)

_ANY_HFOV_DEG = 90.0  # frames are read with a lens, which calibrating ignores
_APART_M, _APART_S = 3.0, 0.4  # by the odometry, or else by the clock: closer frames show nothing new
_RUN = 6  # frames in a row, whose steps are compared with the odometry's
_MOST_RUNS = 32  # spread over the input; about a minute's work
_WIDEST_PX = 1280  # the networks see no more


@dataclass(frozen=True)
class Sample:
    rgb: Array
    size: tuple[int, int]  # width and height of the frame, which `rgb` may be smaller than
    moment: Moment | None = None
    placement: Placement | None = None  # as stated


def sample_frames(inputs: Sequence[Path], config: Config) -> list[Sample]:
    # Without a placement, a bag's frames would come without their odometry.
    frames = FrameReader(CameraOptions(_ANY_HFOV_DEG, placement=Placement()), config).open(inputs)
    runs, stride = dict[int, list[Sample]](), 1
    with about(inputs[0]):
        for number, frame in enumerate(_apart(_of_one_camera(track(frames, "Reading", frames.total)))):
            if (run := number // _RUN) % stride == 0 and (sample := _load(frame)):
                runs.setdefault(run, []).append(sample)
            if len(runs) > _MOST_RUNS:
                stride *= 2
                runs = {run: samples for run, samples in runs.items() if run % stride == 0}
        samples = [sample for run in runs.values() for sample in run]
        if len(sizes := {"{}x{}".format(*sample.size) for sample in samples}) != 1:
            raise PanolocError(
                f"its frames have several sizes ({', '.join(sorted(sizes))}); give those of one"
                if sizes
                else "no frame could be read"
            )
    return samples


def _of_one_camera(frames: Iterable[Frame]) -> Iterator[Frame]:
    names, lenses = set[str](), set[float]()
    for frame in frames:
        names |= {frame.moment.camera} if frame.moment else set()
        lenses |= {frame.camera.fx} if frame.camera else set()
        if len(names) > 1:
            raise PanolocError(
                f"it has several cameras ({', '.join(sorted(names))}); "
                "calibrate one at a time, which in a bag --cameras chooses"
            )
        if len(lenses) > 1:
            raise PanolocError("its hfov column names several lenses; give the frames of one")
        yield frame


def _apart(frames: Iterable[Frame]) -> Iterator[Frame]:
    last: Moment | None = None
    for frame in frames:
        if (now := frame.moment) and last and now.sequence == last.sequence:
            step = now.since(last)
            # Odometry that is stuck or far too slow must not hide the drive.
            waited_s = abs(now.time_s - last.time_s) / (10 if step else 1)
            if waited_s < _APART_S and not (step and math.hypot(*step[:2]) >= _APART_M):
                continue
        last = now
        yield frame


def _load(frame: Frame) -> Sample | None:
    try:
        rgb = frame.load()
    except PanolocError as error:
        log.warning("Skipped %s: %s", frame.name, error)
        return None
    height, width = rgb.shape[:2]
    if width > _WIDEST_PX:
        rgb = shrink(rgb, (_WIDEST_PX, round(height * _WIDEST_PX / width)))
    return Sample(rgb, (width, height), frame.moment, frame.camera.placement if frame.camera else None)
