"""Which topics are cameras, in a bag or on a running vehicle."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_NOT_A_PICTURE = {"depth", "disparity", "infra", "ir", "confidence", "debug", "mask", "segmentation"}


@dataclass(frozen=True)
class CameraTopics:
    image: str

    @property
    def info(self) -> str:
        """The image's sibling, as image_transport has it."""
        return self.image.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"

    @property
    def rectified(self) -> bool:
        return bool(_words(self.image) & {"rect", "rectified", "undistorted"})


def _words(topic: str) -> set[str]:
    return set(re.findall("[a-z]+", topic.lower()))


def image_topics(types: Mapping[str, str]) -> list[str]:
    return sorted(topic for topic, kind in types.items() if kind in (IMAGE, COMPRESSED_IMAGE))


def choose_cameras(types: Mapping[str, str], wanted: list[str]) -> list[CameraTopics]:
    """The wanted topics, or else one topic of each camera (of those with a camera_info, if any)."""
    images = image_topics(types)
    if wanted:
        only_compressed = {
            topic for topic in wanted if topic not in images and f"{topic}/compressed" in images
        }
        return [
            CameraTopics(f"{topic}/compressed" if topic in only_compressed else topic) for topic in wanted
        ]
    found = [CameraTopics(topic) for topic in images if not _words(topic) & _NOT_A_PICTURE]
    found = [camera for camera in found if types.get(camera.info) == CAMERA_INFO] or found
    chosen: dict[str, CameraTopics] = {}

    def preference(camera: CameraTopics) -> tuple[bool, ...]:
        words = _words(camera.image.removeprefix(camera.info.removesuffix("camera_info")))
        unusual = bool(words - {"image", "raw", "color", "mono", "rect", "compressed"})
        return unusual, types[camera.image] != IMAGE, camera.rectified, "raw" not in words

    for camera in sorted(found, key=preference):
        chosen.setdefault(camera.info, camera)
    return list(chosen.values())
