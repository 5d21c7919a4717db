"""Decoding one topic of H.264 or H.265."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Generic, TypeVar, cast

import av
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.inputs.bags.bitstream import H264Numbering, is_only_parameters
from panoloc_core.inputs.messages import to_rgb

Tag = TypeVar("Tag")
Load = Callable[[], Array]

_MOST_WAITING = (
    32  # the standards let a decoder hold back 16 pictures; twice that leaves room for skipped ones
)


class VideoDecoder(Generic[Tag]):
    """Gives back each packet's tag once, with a function for its RGB bytes, or None if it has no picture.

    Pictures come in the order in which they were taken, which may be some packets later. Every packet is
    decoded, as the next builds on it, but only the pictures that are loaded are converted.
    """

    def __init__(self, codec: str, label: str) -> None:
        """`codec` is h264 or hevc, and `label` the messages' encoding."""
        self.codec = codec
        self.waiting: dict[int, Tag] = {}  # by the number of the packet
        self._decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
        self._decoder.thread_count = 1  # threads would delay pictures and their errors
        self._numbering = H264Numbering() if codec == "h264" else None
        self._numbers, self._parameters = count(), b""
        # ffmpeg_image_transport writes "codec;pixel format;encoding that was compressed;original encoding".
        _, _, self._encoding, *_ = f"{label};;".split(";")

    def decode(self, data: bytes, tag: Tag) -> Iterator[tuple[Tag, Load | None]]:
        if is_only_parameters(data, self.codec):
            self._parameters += data
            return
        data, self._parameters = self._parameters + data, b""
        if self._numbering and self._numbering.follows_a_loss(data):
            yield from self.finish()
        packet = av.Packet(data or b"\0")  # an empty packet would end the stream
        packet.pts = number = next(self._numbers)  # the decoder passes it on to the packet's picture
        try:
            pictures = self._decoder.decode(packet)
        except av.FFmpegError:
            yield tag, None
            return
        self.waiting[number] = tag
        for picture in pictures:
            if picture.is_corrupt:  # and so is all that builds on it
                yield from self._forget()
                return
            yield from self._give(picture)
        yield from self._give_up(before=number - _MOST_WAITING)

    def finish(self) -> Iterator[tuple[Tag, Load | None]]:
        """What the decoder still holds back. After this, it gives nothing until the next keyframe."""
        with suppress(av.FFmpegError):
            for picture in self._decoder.decode(None):
                if picture.is_corrupt:
                    break
                yield from self._give(picture)
        yield from self._forget()

    def _forget(self) -> Iterator[tuple[Tag, Load | None]]:
        self._decoder.flush_buffers()
        yield from self._give_up(before=next(self._numbers))

    def _give(self, picture: av.VideoFrame) -> Iterator[tuple[Tag, Load | None]]:
        if picture.pts is not None and picture.pts in self.waiting:
            if picture.key_frame:
                yield from self._give_up(before=picture.pts)
            yield self.waiting.pop(picture.pts), partial(_rgb, picture, self._encoding)

    def _give_up(self, before: int) -> Iterator[tuple[Tag, Load | None]]:
        for number in [number for number in self.waiting if number < before]:
            yield self.waiting.pop(number), None


def _rgb(picture: av.VideoFrame, encoding: str) -> Array:
    if encoding.startswith(("mono", "bayer")):  # packed into the luma, beside a chroma that means nothing
        return to_rgb(np.asarray(picture.to_ndarray(format="gray")), encoding)
    return np.asarray(picture.to_ndarray(format="rgb24"))
