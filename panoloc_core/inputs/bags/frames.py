"""A bag's frames, each with the calibration and mounting that it was recorded with."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import Config
from panoloc_core.errors import PanolocError, UnreadableImageError, about
from panoloc_core.geometry.camera import Camera
from panoloc_core.inputs.bags.bag import Bag, DamagedBagError, absolute
from panoloc_core.inputs.bags.pictures import Picture, read_pictures
from panoloc_core.inputs.bags.scanning import Record
from panoloc_core.inputs.frame import Frame, Frames, failed_frame, seconds
from panoloc_core.inputs.messages import (
    camera_from_info,
    header_of,
    matrix_from_transform,
    mount,
)
from panoloc_core.inputs.motion import NAVSAT, ODOMETRY, MotionLog, choose_odometry
from panoloc_core.inputs.topics import CameraTopics

log = logging.getLogger(__name__)

DAMAGED_PART = "the damaged part of the bag"  # names the row of messages that cannot be read
_TF_MESSAGES_SEARCHED = 2000


class Transforms:
    """The latest pose of each TF frame in its parent."""

    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, Any]] = {}

    def add(self, message: Any) -> None:
        for link in message.transforms:
            self._parents[link.child_frame_id.lstrip("/")] = link.header.frame_id.lstrip("/"), link.transform

    def lookup(self, target: str, source: str) -> Array | None:
        (target_root, root_from_target), (source_root, root_from_source) = map(
            self._to_root, (target, source)
        )
        return np.linalg.inv(root_from_target) @ root_from_source if target_root == source_root else None

    def _to_root(self, frame: str) -> tuple[str, Array]:
        frame, matrix = frame.lstrip("/"), np.eye(4)
        for _ in self._parents:  # bounded, in case of a loop
            if frame not in self._parents:
                break
            frame, transform = self._parents[frame]
            matrix = matrix_from_transform(transform) @ matrix
        return frame, matrix


class BagFrames:
    """`lens` replaces the bag's calibration. `tilt_deg` serves cameras that the bag has no transform for."""

    def __init__(
        self,
        bag: Bag,
        config: Config,
        lens: Camera | None = None,
        tilt_deg: tuple[float, float] = (0, 0),
    ) -> None:
        self._bag, self._base_frame, self._lens, self._tilt_deg = bag, config.base_frame, lens, tilt_deg
        self.cameras = {camera.image: camera for camera in bag.cameras(config.camera_topics)}
        self.unmounted: dict[str, str] = {}  # topics without a mounting, and why
        self._transforms, self._moving = Transforms(), False
        for message in bag.messages("/tf_static"):
            self._transforms.add(message)
        # Look ahead, so that frames recorded before their first calibration or transform are not lost.
        self._infos = {camera.info: next(bag.messages(camera.info), None) for camera in self.cameras.values()}
        for camera in self.cameras.values():
            with about(bag.path):
                self._calibrated(camera)
            self._find_mounting(camera)
        self._motion = MotionLog(config)
        odometry = choose_odometry(bag.types, config.odometry)
        self.odometry_topic = self._read_all(odometry, ODOMETRY, self._motion.add_odometry)
        self.gnss_topic = self._read_all(config.gnss_topic, NAVSAT, self._motion.add_gnss)

    def _read_all(self, topic: str | None, kind: str, add: Callable[[Any], object]) -> str | None:
        if not topic:
            return None
        if self._bag.types.get(topic := absolute(topic)) != kind:
            others = ", ".join(sorted(name for name, one in self._bag.types.items() if one == kind)) or "none"
            raise PanolocError(
                f"{self._bag.path}: no {kind} on {topic}; its topics of that type are: {others}"
            )
        log.info("Tracking with the %s on %s", kind.rpartition("/")[2], topic)
        for message in self._bag.messages(topic):
            add(message)
        return topic

    def frames(self) -> Frames:
        return Frames(self._read_while_whole(), self._bag.count(self.cameras))

    def _find_mounting(self, camera: CameraTopics) -> None:
        for image in islice(self._bag.messages(camera.image), 1):
            try:
                mount(self._calibrated(camera), self._first_mounting(header_of(image).frame_id))
            except PanolocError as error:
                self.unmounted[camera.image] = str(error)
                if not (self._lens and self._lens.placement):
                    log.warning("%s: %s; its fixes are the camera's, not the vehicle's", camera.image, error)
            else:
                if any(self._tilt_deg):
                    log.warning(
                        "%s: the bag gives its tilt, so --pitch, --roll and a calibration's are not used",
                        camera.image,
                    )

    def _first_mounting(self, frame: str) -> Array:
        moves = islice(self._bag.messages("/tf"), _TF_MESSAGES_SEARCHED)
        while (mounting := self._transforms.lookup(self._base_frame, frame)) is None:
            if (move := next(moves, None)) is None:
                raise PanolocError(f"no transform from {self._base_frame} to {frame!r}")
            self._transforms.add(move)
            self._moving = True
        return mounting

    def _calibrated(self, camera: CameraTopics) -> Camera:
        if self._lens:
            return self._lens
        if (info := self._infos[camera.info]) is None:
            raise PanolocError(
                f"no {camera.info}, so the field of view is unknown: give --hfov or --camera-info"
            )
        with about(camera.info):
            return camera_from_info(info, camera.rectified)

    def _read_while_whole(self) -> Iterator[Frame]:
        try:
            yield from self._read()
        except DamagedBagError as error:
            yield failed_frame(DAMAGED_PART, error)

    def _read(self) -> Iterator[Frame]:
        for item in read_pictures(self._bag, self.cameras, [*self._infos, *["/tf"] * self._moving]):
            if isinstance(item, Picture):
                yield self.frame(item)
            else:
                self.take_note(item)

    def take_note(self, record: Record) -> None:
        """Of a transform or a calibration, for the frames that follow."""
        topic, _, data = record
        with suppress(UnreadableImageError):
            if topic in self._infos:
                self._infos[topic] = self._bag.parse(topic, data)
            elif topic == "/tf" and self._moving:
                self._transforms.add(self._bag.parse(topic, data))

    def frame(self, picture: Picture) -> Frame:
        topic, time_ns = picture.topic, picture.stamp_ns
        if picture.frame_id is None:
            return Frame(seconds(time_ns), picture.load, None, time_ns, topic)
        try:
            camera = self._calibrated(self.cameras[topic])
            mounting = self._transforms.lookup(self._base_frame, picture.frame_id)
            if mounting is None or topic in self.unmounted:
                camera = replace(camera, pitch_deg=self._tilt_deg[0], roll_deg=self._tilt_deg[1])
            else:
                camera = mount(camera, mounting)
        except PanolocError as error:
            return failed_frame(seconds(time_ns), error, time_ns, topic)
        moment = self._motion.moment(time_ns, self, topic)
        if not camera.placement:  # its heading is not the vehicle's, so it is tracked on its own
            moment = replace(moment, odometry=None, sequence=(self, topic))
        return Frame(seconds(time_ns), picture.load, camera, time_ns, topic, moment)
