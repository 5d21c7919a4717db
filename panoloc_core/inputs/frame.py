"""What every reader of frames gives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError
from panoloc_core.geometry.camera import Camera
from panoloc_core.inputs.moment import Moment


@dataclass(frozen=True)
class Truth:
    latitude: float
    longitude: float
    heading_deg: float | None = None


@dataclass(frozen=True)
class Frame:
    name: str
    load: Callable[[], Array]  # RGB bytes, or a PanolocError
    camera: Camera | None  # None only where `load` fails
    stamp_ns: int | None = None  # of a bag's frames, and a table's that have a time
    topic: str = ""
    moment: Moment | None = None  # of a bag's or a video's frames, and a table's that have a time


TruthOf = Callable[[int, Frame], Truth | None]  # from a frame's number and the frame


@dataclass(frozen=True)
class GroundTruth:
    """What is known of an input's frames. It is no part of a `Frame`, so it cannot reach the localizer."""

    lookup: TruthOf
    off_map: frozenset[int] = frozenset()  # the numbers of the frames that must get no fix

    def __call__(self, number: int, frame: Frame) -> Truth | None:
        """None for a frame that is off the map, or whose position is unknown."""
        return self.lookup(number, frame)


def failed_frame(name: str, problem: object, stamp_ns: int | None = None, topic: str = "") -> Frame:
    """Stands where a frame could not be had, so that the problem gets its row."""

    def fail() -> Array:
        raise PanolocError(problem)

    return Frame(name, fail, None, stamp_ns, topic)


class Frames:
    """Frames that are decoded one at a time. `total` is None where it cannot be known beforehand."""

    def __init__(self, frames: Iterable[Frame], total: int | None) -> None:
        self._frames, self.total = frames, total

    def __iter__(self) -> Iterator[Frame]:
        return iter(self._frames)


def seconds(time_ns: int) -> str:
    """A stamp as text, exactly."""
    return f"{time_ns // 10**9}.{time_ns % 10**9:09}"
