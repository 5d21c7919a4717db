"""Camera frames from images, folders, tables, videos and bags."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from panoloc_core.config import Config
from panoloc_core.errors import PanolocError, UnreadableImageError, about
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.mounting import Placement
from panoloc_core.inputs.bags.files import is_bag
from panoloc_core.inputs.calibration import camera_from_exif, read_camera
from panoloc_core.inputs.eastings import Georeference
from panoloc_core.inputs.frame import Frame, Frames, GroundTruth, Truth
from panoloc_core.inputs.images import find_images, read_rgb
from panoloc_core.inputs.moment import Moment
from panoloc_core.inputs.tables import Row, log_columns, read_table
from panoloc_core.inputs.times import read_stamps_ns
from panoloc_core.inputs.video_frames import video_frames

if TYPE_CHECKING:  # rosbags takes a while to load, so it is imported only for a bag
    from panoloc_core.inputs.bags.bag import Bag

log = logging.getLogger(__name__)

TABLE_SUFFIXES = {".csv", ".tsv", ".txt"}
VIDEO_SUFFIXES = {".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v"}
_OF_A_FRAME = ("hfov", "time", "date", "camera")  # the columns that reach the localizer


@dataclass(frozen=True)
class CameraOptions:
    """What the user says about the camera."""

    hfov_deg: float | None = None
    camera_info: Path | None = None
    pitch_deg: float | None = None  # by default the calibration file's, or level
    roll_deg: float | None = None
    placement: Placement | None = None  # of a pinhole camera that has no transform


class FrameReader:
    """Gives each frame its camera: the calibration file, else its row's hfov, else --hfov, else EXIF."""

    def __init__(self, options: CameraOptions, config: Config | None = None) -> None:
        if options.camera_info and options.hfov_deg is not None:
            raise PanolocError("give --hfov or --camera-info, not both")
        self._options, self._config = options, config or Config()
        topics = self._config.camera_topics
        self._calibrated = read_camera(options.camera_info, topics) if options.camera_info else None
        self._pinhole = None if options.hfov_deg is None else Camera.from_hfov(options.hfov_deg)
        self._pinhole = self._pinhole and replace(self._pinhole, placement=options.placement)

    def open(self, inputs: Sequence[Path]) -> Frames:
        """Every input is checked before the first frame is decoded."""
        parts = [self._open(path) for path in inputs]
        totals = [part.total for part in parts]
        return Frames(chain(*parts), None if None in totals else sum(filter(None, totals)))

    def with_truth(
        self, path: Path, truth_topic: str | None = None, georeference: Georeference | None = None
    ) -> tuple[Frames, GroundTruth]:
        """The frames of a table or a bag, and apart from them, their true positions."""
        if is_bag(path):
            from panoloc_core.inputs.bags.bag import Bag
            from panoloc_core.inputs.bags.truth import BagTruth

            if georeference:
                georeference.refuse_crs(path)
            truth = BagTruth(bag := Bag(path), truth_topic, self._config.gnss_topic)
            return self._bag(bag), GroundTruth(lambda _, frame: truth.at(frame.stamp_ns or 0))
        if path.is_dir():
            raise PanolocError(f"{path}: the truth must be a table of images and their positions, or a bag")
        rows = _in_time_order(path, ("latitude", "longitude"), georeference)
        truths = [_truth(row) for row, _ in rows]
        log_columns([row for row, _ in rows], ("latitude", "longitude", "heading", "map", *_OF_A_FRAME))
        off_map = frozenset(number for number, (row, _) in enumerate(rows) if row.off_map)
        frames = [self._row(path, row, stamp_ns) for row, stamp_ns in rows]
        return Frames(frames, len(frames)), GroundTruth(lambda number, _: truths[number], off_map)

    def _bag(self, bag: "Bag") -> Frames:
        from panoloc_core.inputs.bags.frames import BagFrames

        lens = self._calibrated or self._pinhole
        return BagFrames(bag, self._config, lens, self._tilt_deg(lens)).frames()

    def _open(self, path: Path) -> Frames:
        if not path.exists():
            raise PanolocError(f"{path}: no such file or folder")
        if is_bag(path):
            from panoloc_core.inputs.bags.bag import Bag

            return self._bag(Bag(path))
        if path.is_dir():
            frames = [self._image(image, str(image)) for image in find_images(path)]
            if not frames:
                raise PanolocError(f"{path}: no images in this folder")
        elif path.suffix.lower() in TABLE_SUFFIXES:
            rows = _in_time_order(path)
            log_columns([row for row, _ in rows], _OF_A_FRAME)
            frames = [self._row(path, row, stamp_ns) for row, stamp_ns in rows]
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            return self._video(path)
        else:
            frames = [self._image(path, str(path))]
        return Frames(frames, len(frames))

    def _row(self, table: Path, row: Row, stamp_ns: int | None) -> Frame:
        hfov_deg = row.number("hfov")
        with about(row.where):
            own = None if hfov_deg is None else Camera.from_hfov(hfov_deg)
        frame = self._image(table.parent / row.image, row.image, own)
        if stamp_ns is None:
            return frame
        moment = Moment(stamp_ns / 10**9, sequence=table, camera=row.text("camera"))
        return replace(frame, stamp_ns=stamp_ns, moment=moment)

    def _image(self, path: Path, name: str, own: Camera | None = None) -> Frame:
        with about(path):
            try:
                camera = self._mounted(self._calibrated or own or self._pinhole or camera_from_exif(path))
            except UnreadableImageError:
                camera = None
        return Frame(name, partial(read_rgb, path), camera)

    def _mounted(self, camera: Camera) -> Camera:
        pitch_deg, roll_deg = self._tilt_deg(camera)
        return replace(camera, pitch_deg=pitch_deg, roll_deg=roll_deg)

    def _tilt_deg(self, lens: Camera | None) -> tuple[float, float]:
        own_pitch_deg, own_roll_deg = (lens.pitch_deg, lens.roll_deg) if lens else (0.0, 0.0)
        pitch_deg, roll_deg = self._options.pitch_deg, self._options.roll_deg
        return (
            own_pitch_deg if pitch_deg is None else pitch_deg,
            own_roll_deg if roll_deg is None else roll_deg,
        )

    def _video(self, path: Path) -> Frames:
        if not (lens := self._calibrated or self._pinhole):
            raise PanolocError(f"{path}: the field of view is unknown: give --hfov or --camera-info")
        return video_frames(path, self._mounted(lens))


def _in_time_order(
    table: Path, required: tuple[str, ...] = (), georeference: Georeference | None = None
) -> list[tuple[Row, int | None]]:
    """A table's rows with their stamps. Equal times keep their order, and blank ones their place."""
    rows = read_table(table, required, of_frames=True, georeference=georeference)
    stamps_ns = read_stamps_ns(rows)
    timed = [(row, stamp_ns) for row, stamp_ns in zip(rows, stamps_ns, strict=True) if stamp_ns is not None]
    by_time = sorted(timed, key=lambda stamped: stamped[1])
    if by_time != timed:
        log.warning("%s: the rows are not in time order; they are localized and listed by time", table)
    next_in_time = iter(by_time)
    return [
        (row, None) if stamp_ns is None else next(next_in_time)
        for row, stamp_ns in zip(rows, stamps_ns, strict=True)
    ]


def _truth(row: Row) -> Truth | None:
    if row.off_map:
        return None
    if position := row.position():
        return Truth(*position, row.number("heading"))
    if row.number("latitude") is not None or row.number("longitude") is not None:
        raise PanolocError(f"{row.where}: no true position, as its latitude or its longitude is blank")
    if row.needs_position:
        raise PanolocError(f"{row.where}: no true position")
    return None
