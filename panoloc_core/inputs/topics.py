"""Which topics are cameras, in a bag or on a running vehicle."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_VIDEO = ("/FFMPEGPacket", "/CompressedVideo")  # of any package, as drivers ship copies; only in bags
# What image_transport's plugins add to an image's topic.
_TRANSPORTS = ("/compressed", "/ffmpeg", "/foxglove")
_OTHER_TRANSPORTS = ("/zstd", "/compressedDepth")  # also of type CompressedImage, but no JPEG or PNG
_NOT_A_PICTURE = {"depth", "disparity", "infra", "ir", "confidence", "debug", "mask", "segmentation"}
_USUAL_WORDS = {"image", "raw", "color", "mono", "rect", "compressed", "ffmpeg", "foxglove"}


@dataclass(frozen=True)
class CameraTopics:
    image: str
    other_info: str = ""  # where a bag has the calibration elsewhere

    @property
    def info(self) -> str:
        """The image's sibling, as image_transport has it."""
        base = _parent(self.image) if self.image.endswith(_TRANSPORTS + _OTHER_TRANSPORTS) else self.image
        return self.other_info or f"{_parent(base)}/camera_info"

    @property
    def rectified(self) -> bool:
        return bool(_words(self.image) & {"rect", "rectified", "undistorted"})


def _words(topic: str) -> set[str]:
    return set(re.findall("[a-z]+", topic.lower()))


def _parent(topic: str) -> str:
    return topic.rpartition("/")[0]


def is_video(kind: str) -> bool:
    return kind.endswith(_VIDEO)


def image_topics(types: Mapping[str, str]) -> list[str]:
    return sorted(
        topic
        for topic, kind in types.items()
        if (kind in (IMAGE, COMPRESSED_IMAGE) or is_video(kind)) and not topic.endswith(_OTHER_TRANSPORTS)
    )


def choose_cameras(types: Mapping[str, str], wanted: list[str]) -> list[CameraTopics]:
    """The wanted topics, or else one topic of each camera (of those with a camera_info, if any)."""
    images = image_topics(types)
    if wanted:
        forms = ([topic + ending for ending in ("", *_TRANSPORTS)] for topic in wanted)
        return [_camera(next((one for one in names if one in images), names[0]), types) for names in forms]
    found = [_camera(topic, types) for topic in images if not _words(topic) & _NOT_A_PICTURE]
    found = [camera for camera in found if types.get(camera.info) == CAMERA_INFO] or found
    chosen: dict[str, CameraTopics] = {}

    def preference(camera: CameraTopics) -> tuple[bool, ...]:
        words, kind = _words(camera.image.removeprefix(_parent(camera.info))), types[camera.image]
        unusual = bool(words - _USUAL_WORDS)
        return unusual, kind != IMAGE, is_video(kind), camera.rectified, "raw" not in words

    for camera in sorted(found, key=preference):
        chosen.setdefault(camera.info, camera)
    return list(chosen.values())


def _camera(image: str, types: Mapping[str, str]) -> CameraTopics:
    """Video is named freely, as in /front/image_raw/h264 or /front/ffmpeg, so it takes what is near."""
    camera = CameraTopics(image)
    if is_video(types.get(image, "")) and camera.info not in types:
        for folder in (_parent(image), _parent(_parent(image))):
            if folder and types.get(info := f"{folder}/camera_info") == CAMERA_INFO:
                return CameraTopics(image, info)
    return camera
