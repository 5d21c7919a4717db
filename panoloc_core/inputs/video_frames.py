"""The frames of a video, upright and with square pixels."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import cv2

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError
from panoloc_core.geometry.camera import Camera
from panoloc_core.inputs.frame import Frame, Frames, failed_frame
from panoloc_core.inputs.moment import Moment

_SAME_SHAPE = 0.02  # as far as `Camera.resized` lets two shapes differ


def video_frames(path: Path, camera: Camera) -> Frames:
    video = cv2.VideoCapture(str(path.resolve()))
    if not video.isOpened():
        raise PanolocError(f"{path}: cannot read the video")
    total = max(int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
    video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    pixel_aspect = _pixel_aspect(video)

    def frames() -> Iterator[Frame]:
        for index in count():
            found, bgr = video.read()
            if not found:
                break
            moment = Moment(video.get(cv2.CAP_PROP_POS_MSEC) / 1000, sequence=path)
            stretch = 1.0 if _is_calibrated_as_stored(camera, bgr) else pixel_aspect
            yield Frame(f"{path}#{index}", partial(_as_shown, bgr, stretch), camera, moment=moment)
        video.release()
        if index < 0.95 * total - 1:  # the count is an estimate in some formats
            yield failed_frame(f"{path}#{index}", f"the video breaks off after {index} of {total} frames")

    return Frames(frames(), total or None)


def _pixel_aspect(video: cv2.VideoCapture) -> float:
    """A pixel's width over its height, in the upright frame."""
    width, height = video.get(cv2.CAP_PROP_SAR_NUM), video.get(cv2.CAP_PROP_SAR_DEN)
    if width <= 0 or height <= 0:  # not stated
        return 1.0
    is_on_its_side = video.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90
    return height / width if is_on_its_side else width / height


def _is_calibrated_as_stored(camera: Camera, bgr: Array) -> bool:
    """A calibration made on the stored frames has the pixel aspect in its two focal lengths."""
    if camera.size is None:
        return False
    height, width = bgr.shape[:2]
    return bool(abs(width / height * camera.size[1] / camera.size[0] - 1) <= _SAME_SHAPE)


def _as_shown(bgr: Array, pixel_aspect: float) -> Array:
    if pixel_aspect != 1:  # one side grows, so that no detail is lost
        across, down = max(pixel_aspect, 1), max(1 / pixel_aspect, 1)
        bgr = cv2.resize(bgr, None, fx=across, fy=down, interpolation=cv2.INTER_CUBIC)
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
