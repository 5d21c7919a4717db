"""The pictures on a bag's camera topics, whether each message holds an image or a packet of video."""

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from panoloc_core.arrays import Array
from panoloc_core.errors import UnreadableImageError
from panoloc_core.inputs.bags.bag import Bag, DamagedBagError
from panoloc_core.inputs.bags.scanning import Record
from panoloc_core.inputs.messages import decode_image, header_of, stamp_ns, video_codec, video_label
from panoloc_core.inputs.topics import is_video

if TYPE_CHECKING:  # FFmpeg is loaded only for a video
    from panoloc_core.inputs.bags.video import VideoDecoder

_UNDECODABLE = "the video's frame is damaged, or builds on one that was not recorded"
_MOST_HELD = 32  # while a decoder has an earlier picture; a camera that stops must not hold up the others


@dataclass(frozen=True)
class Picture:
    topic: str
    recorded_ns: int
    stamp_ns: int  # when it was taken, or else when it was recorded
    frame_id: str | None  # None if it is known already that `load` fails
    load: Callable[[], Array]  # RGB bytes, or a PanolocError; at any later time too
    data: bytes = b""  # the message, if that holds a whole image


def read_pictures(
    bag: Bag, cameras: Collection[str], others: Collection[str] = ()
) -> Iterator[Picture | Record]:
    """The pictures of the `cameras`, among the records of the `others`. It ends as `Bag.records` does."""
    reader = _PictureReader(bag)
    try:
        for record in bag.records([*cameras, *others]):
            yield from reader.add(*record) if record[0] in cameras else [record]
    except DamagedBagError:
        yield from reader.finish()
        raise
    yield from reader.finish()


def holds_video(bag: Bag, topic: str) -> bool:
    """A `CompressedImage` may, too: NVIDIA's Isaac ROS sends H.264 that way."""
    return is_video(bag.types[topic]) or bool(video_codec(next(bag.messages(topic), None)))


class _PictureReader:
    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self._decoders: dict[str, VideoDecoder[Picture]] = {}
        self._held: list[tuple[int, int, Picture]] = []  # a heap, by stamp and then by arrival
        self._arrivals, self._last_ns = count(), dict[str, int]()

    def add(self, topic: str, time_ns: int, data: bytes) -> Iterator[Picture]:
        try:
            message = self._bag.parse(topic, data)
        except UnreadableImageError as error:
            yield Picture(topic, time_ns, time_ns, None, partial(_fail, str(error)))
            return
        header = header_of(message)
        taken_ns = stamp_ns(header) or time_ns
        picture = Picture(topic, time_ns, taken_ns, header.frame_id, partial(decode_image, message))
        if codec := video_codec(message):
            self._hold(self._decoder(topic, codec, message).decode(bytes(message.data), picture))
        else:
            self._hold([(replace(picture, data=data), picture.load)])
        # A decoder that holds pictures back may yet give any that is later than its last.
        lasts_ns = [self._last_ns.get(name, 0) for name, decoder in self._decoders.items() if decoder.waiting]
        while len(self._held) > _MOST_HELD or (
            self._held and self._held[0][0] <= min(lasts_ns, default=math.inf)
        ):
            yield heapq.heappop(self._held)[-1]

    def finish(self) -> Iterator[Picture]:
        for decoder in self._decoders.values():
            self._hold(decoder.finish())
        return (picture for _, _, picture in sorted(self._held))

    def _hold(self, decoded: Iterable[tuple[Picture, Callable[[], Array] | None]]) -> None:
        for picture, load in decoded:
            picture = (
                replace(picture, load=load)
                if load
                else replace(picture, frame_id=None, load=partial(_fail, _UNDECODABLE))
            )
            self._last_ns[picture.topic] = picture.stamp_ns
            heapq.heappush(self._held, (picture.stamp_ns, next(self._arrivals), picture))

    def _decoder(self, topic: str, codec: str, message: Any) -> "VideoDecoder[Picture]":
        from panoloc_core.inputs.bags.video import VideoDecoder

        if (old := self._decoders.get(topic)) is None or old.codec != codec:
            self._hold(old.finish() if old else [])
            self._decoders[topic] = VideoDecoder(codec, video_label(message))
        return self._decoders[topic]


def _fail(problem: str) -> Array:
    raise UnreadableImageError(problem)
