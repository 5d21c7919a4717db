"""What a map is built from: a folder of panoramas, a 360° video with its track, or a bag."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import cv2

from panoloc_core.arrays import Array
from panoloc_core.config import BuildConfig
from panoloc_core.errors import PanolocError, UnreadableImageError
from panoloc_core.files import replacing
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.geometry.sphere import Extent
from panoloc_core.inputs.bags.bag import Bag, DamagedBagError
from panoloc_core.inputs.bags.files import is_bag
from panoloc_core.inputs.bags.pictures import Picture, read_pictures
from panoloc_core.inputs.bags.truth import read_route, truth_topics
from panoloc_core.inputs.eastings import Georeference
from panoloc_core.inputs.frame import seconds
from panoloc_core.inputs.frames import VIDEO_SUFFIXES
from panoloc_core.inputs.images import encode_jpeg
from panoloc_core.inputs.metadata import extent_from_gpano
from panoloc_core.inputs.panoramas import MAX_PANORAMAS, Panorama, Skipped, read_panoramas
from panoloc_core.inputs.route import Route, RoutePoint
from panoloc_core.inputs.topics import image_topics
from panoloc_core.inputs.video import Shot, read_video
from panoloc_core.progress import track

log = logging.getLogger(__name__)

_KEPT_SIZE = (2048, 1024)
_PICTURES_TRIED = 300  # a video may begin just after a keyframe, and x264 by default sets one in 250


def read_source(
    source: Path,
    positions: Path | None,
    work: Path,
    config: BuildConfig,
    skipped: Skipped,
    georeference: Georeference | None = None,
) -> list[Panorama]:
    """A recording's frames are thinned to the spacing, and kept as files in `work`."""
    if not source.exists():
        raise PanolocError(f"{source}: no such folder, video or bag")
    is_video = source.is_file() and source.suffix.lower() in VIDEO_SUFFIXES
    if not is_video and not is_bag(source):
        return read_panoramas(source, positions, skipped, georeference)
    if georeference:
        georeference.refuse_crs(source)
    if is_video:
        route, shots, total = read_video(source, positions, config.video_start)
    else:
        if positions:
            raise PanolocError(f"{source}: a bag's positions come from its NavSatFix topic, not --positions")
        route, shots, total = _read_bag(Bag(source), config)

    facts = source.resolve(), source.stat().st_mtime_ns, config.camera
    folder = work / hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]
    found, last_m, unplaced = list[Panorama](), None, 0
    for number, (name, time_ns, load) in enumerate(track(shots, "Choosing frames", total or None)):
        if not (fix := route.at(time_ns)):
            unplaced += 1
        elif last_m is None or distance_m(last_m, to_ecef(*fix[:2])) >= config.spacing_m:
            try:
                _keep(path := folder / f"{number}.jpg", load)
            except PanolocError as error:
                skipped.add(name, error)
                continue
            last_m = to_ecef(*fix[:2])
            found.append(_panorama(path, name, fix, time_ns))
            if len(found) > MAX_PANORAMAS:
                raise PanolocError(
                    f"{source}: a map holds at most {MAX_PANORAMAS} panoramas; raise --spacing"
                )
    if not found and not skipped:
        raise PanolocError(f"{source}: no frame was taken while there were positions; are they on one clock?")
    if unplaced:
        log.warning("%s: %d frames lie outside the positions' times, or in an outage", source, unplaced)
    return found


def _panorama(path: Path, name: str, fix: RoutePoint, time_ns: int) -> Panorama:
    """A frame is taken to be level and whole, and its heading is unknown."""
    return Panorama(
        path,
        name,
        (fix.latitude, fix.longitude),
        altitude_m=fix.altitude_m if math.isfinite(fix.altitude_m) else None,
        heading_deg=None,
        pitch_deg=0,
        roll_deg=0,
        extent=Extent(),
        camera_model="",
        sigma_m=fix.sigma_m if math.isfinite(fix.sigma_m) else None,
        time_s=time_ns / 10**9,
    )


def _keep(path: Path, load: Callable[[], Array]) -> None:
    if not path.exists():
        extent_from_gpano({}, *(rgb := load()).shape[1::-1])
        if rgb.shape[1] > _KEPT_SIZE[0]:
            rgb = cv2.resize(rgb, _KEPT_SIZE, interpolation=cv2.INTER_AREA)
        with replacing(path) as scratch:
            scratch.write_bytes(encode_jpeg(rgb, 95))


def _read_bag(bag: Bag, config: BuildConfig) -> tuple[Route, Iterator[Shot], int]:
    route = read_route(bag, truth_topics(bag), config.gnss_topic, "GNSS")
    topics = [one.image for one in bag.cameras([config.camera])] if config.camera else image_topics(bag.types)
    if len(panoramic := [topic for topic in topics if _is_panoramic(bag, topic)]) != 1:
        cause = "several have 2:1 images; name one with --camera" if panoramic else "none has 2:1 images"
        raise PanolocError(
            f"{bag.path}: of the image topics ({', '.join(topics) or 'there are none'}), {cause}"
        )
    log.info("Taking the panoramas on %s", topic := panoramic[0])

    shots = ((seconds(one.stamp_ns), one.stamp_ns, one.load) for one in _pictures(bag, topic))
    return route, shots, bag.count([topic])


def _pictures(bag: Bag, topic: str) -> Iterator[Picture]:
    with suppress(DamagedBagError):  # it has been logged
        yield from (one for one in read_pictures(bag, [topic]) if isinstance(one, Picture))


def _is_panoramic(bag: Bag, topic: str) -> bool:
    for picture in islice(_pictures(bag, topic), _PICTURES_TRIED):
        with suppress(UnreadableImageError):
            height, width = picture.load().shape[:2]
            with suppress(PanolocError):
                return bool(extent_from_gpano({}, width, height))
            return False
    return False
