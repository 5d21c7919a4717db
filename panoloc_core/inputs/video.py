"""A 360° video, and the GPX track that says where it was taken."""

import logging
import math
import re
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import av
import gpxpy
import numpy as np
from gpxpy.gpx import GPXException
from pydantic import AwareDatetime, TypeAdapter, ValidationError

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError, about, explain
from panoloc_core.geometry.geodesy import check_position
from panoloc_core.inputs.metadata import extent_from_gpano
from panoloc_core.inputs.route import Route, RoutePoint
from panoloc_core.inputs.tables import MAX_TABLE_BYTES

log = logging.getLogger(__name__)

_LONGEST_GAP_NS = 6 * 10**9  # watches and phones often log only every five seconds
_TOGETHER_S = 1.5
_TIME = TypeAdapter(AwareDatetime)

Shot = tuple[str, int, Callable[[], Array]]  # a frame's name, its time in nanoseconds, and its RGB bytes


def read_gpx(path: Path) -> Route:
    with about(path):
        try:
            if path.stat().st_size > MAX_TABLE_BYTES:
                raise PanolocError(f"a track may have at most {MAX_TABLE_BYTES // 10**6} MB")
            points = list(gpxpy.parse(path.read_text(encoding="utf-8-sig").lstrip()).walk(only_points=True))
        except (GPXException, OSError, ValueError) as error:
            raise PanolocError(f"cannot read it as a GPX track in UTF-8: {explain(error)}") from error
        fixes = []
        for point in points:
            if point.time and (point.latitude or point.longitude) and point.type_of_gpx_fix != "none":
                check_position(point.latitude, point.longitude)
                time = point.time.replace(tzinfo=point.time.tzinfo or timezone.utc)  # as GPX defines
                altitude_m = math.nan if point.elevation is None else point.elevation
                position = RoutePoint(point.latitude, point.longitude, altitude_m)  # its hdop is not metres
                fixes.append((round(time.timestamp() * 1e9), position))
        if len(fixes) < 2:
            raise PanolocError("it has no track with times and positions; a route or waypoints will not do")
    return Route(fixes, _LONGEST_GAP_NS)


def read_video(path: Path, gpx: Path | None, start: str) -> tuple[Route, Iterator[Shot], int]:
    """Also about how many frames there are."""
    beside = (one for one in sorted(path.parent.iterdir()) if one.name.lower() == f"{path.stem}.gpx".lower())
    if not (gpx := gpx or next(beside, None)):
        raise PanolocError(f"{path}: there is no {path.stem}.gpx beside it; name its track with --positions")
    route = read_gpx(gpx)
    with about(path):
        try:
            video = av.open(str(path.resolve()))
            stream = video.streams.video[0]
        except (av.FFmpegError, IndexError) as error:
            raise PanolocError(f"cannot read the video: {explain(error)}") from error
        size = _sphere_size(stream)
        start_ns = _start_ns(
            route, start, (video.duration or 0) / av.time_base, video.metadata.get("creation_time", "")
        )
    stream.codec_context.thread_type = "AUTO"

    def shots() -> Iterator[Shot]:
        first_s, number = None, 0
        with video:
            try:
                for number, frame in enumerate(video.decode(stream)):
                    if (time_s := frame.time) is not None:
                        first_s = time_s if first_s is None else first_s
                        time_ns = start_ns + round((time_s - first_s) * 1e9)
                        yield f"{path.name}#{number}", time_ns, partial(_rgb, frame, size)
            except av.FFmpegError as error:
                log.warning("%s: the video breaks off after frame %d: %s", path, number, explain(error))

    return route, shots(), stream.frames


def _sphere_size(stream: av.VideoStream) -> tuple[int, int]:
    """The width and height at which its frames are 2:1: as stored, or else with square pixels."""
    width, height = stream.codec_context.width, stream.codec_context.height
    try:
        extent_from_gpano({}, width, height)
    except PanolocError:
        width = round(width * (stream.sample_aspect_ratio or 1))
        extent_from_gpano({}, width, height)
    return width, height


def _rgb(frame: av.VideoFrame, size: tuple[int, int]) -> Array:
    return np.asarray(frame.to_ndarray(width=size[0], height=size[1], format="rgb24"))


def _start_ns(route: Route, start: str, length_s: float, created: str) -> int:
    """A camera's clock that is seconds off would move the whole map, so it alone is not believed."""
    first_ns, track_s = int(route.stamps_ns[0]), (route.stamps_ns[-1] - route.stamps_ns[0]) / 1e9
    if start:
        if re.fullmatch(r"[-+]?\d{1,6}([.,]\d*)?", start):
            return first_ns + round(float(start.replace(",", ".")) * 1e9)
        if (start_ns := _time_ns(start)) is None or not 0 < start_ns < 2**62:
            raise PanolocError(
                f"--video-start {start!r} is neither seconds nor a time with a zone: 2026-05-01T09:30:00Z"
            )
        return start_ns
    created_ns = _time_ns(created)
    in_real_time = track_s < 1.5 * length_s  # a time-lapse is several times shorter than its track
    if created_ns and abs(created_ns - first_ns) <= _TOGETHER_S * 1e9 and in_real_time:
        return created_ns if created_ns % 10**9 else first_ns
    if abs(track_s - length_s) <= _TOGETHER_S:
        return first_ns
    begins = datetime.fromtimestamp(first_ns / 1e9, timezone.utc).isoformat()
    raise PanolocError(
        f"it lasts {length_s:.0f} s and its track {track_s:.0f} s, from {begins}, so it is not clear when it "
        "began; give --video-start, as a time or in seconds after the track's first point. "
        "A time-lapse will not do"
        + (f". The camera's clock, which may be off, says {created}" if created else "")
    )


def _time_ns(text: str) -> int | None:
    try:
        return round(_TIME.validate_python(text.strip()).timestamp() * 1e9)
    except ValidationError:
        return None
