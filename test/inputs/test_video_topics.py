"""H.264 and H.265 in bags."""

import sqlite3
from contextlib import closing, suppress
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.strategies import integers, sampled_from, sets
from rosbags.rosbag2 import StoragePlugin

from panoloc_core import Camera, PanolocError
from panoloc_core.config import BuildConfig
from panoloc_core.inputs.bags.bitstream import H264Numbering
from panoloc_core.inputs.bags.video import VideoDecoder
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.images import encode_jpeg
from panoloc_core.inputs.panoramas import Skipped
from panoloc_core.inputs.sources import read_source
from panoloc_core.inputs.topics import COMPRESSED_IMAGE
from panoloc_core.town import bag
from panoloc_core.town.dataset import DATUM

from recordings import PACKET, VIDEO, encode, video_records, write_ros2

TOPIC, COUNT = "/cam/image_raw/ffmpeg", 24
LENS = Camera.from_hfov(90).resized(128, 64)
_WALL = cv2.resize(np.random.default_rng(0).integers(0, 256, (8, 32, 1), np.uint8), (256, 64))[..., None]
FRAMES = [(_WALL[:, 4 * n : 4 * n + 128] * [1, 0.8, 0.5]).astype(np.uint8) for n in range(COUNT)]
STREAMS = {
    "h264": ("libx264", "keyint=8:bframes=0"),
    "h264 with B-frames": ("libx264", "keyint=8:bframes=3:b-adapt=0"),
    "h264 with open groups": ("libx264", "keyint=8:bframes=2:b-adapt=0:open-gop=1"),
    "h264 with rolling refresh": ("libx264", "keyint=8:bframes=0:intra-refresh=1:ref=1"),
    "hevc": ("libx265", "keyint=8:bframes=0"),
    "hevc with B-frames": ("libx265", "keyint=8:bframes=3:b-adapt=0"),
}


@cache
def packets(stream="h264"):
    return encode(FRAMES, *STREAMS[stream])


def frames_of(path, *records, storage=StoragePlugin.MCAP):
    info = next(bag.camera_records("cam", bag.START_NS, LENS, b""))
    write_ros2(path, [bag.mounting_record("cam", LENS), info, *records], storage)
    return list(FrameReader(CameraOptions()).open([path]))


def shown(frame):
    """The number of the picture that it shows, or None if it has none."""
    with suppress(PanolocError):
        errors = np.abs(np.array(FRAMES, int) - frame.load()).mean(axis=(1, 2, 3))
        assert errors.min() < 4
        return int(errors.argmin())


def stamped(frame):
    return (frame.stamp_ns - bag.START_NS) // bag.PERIOD_NS


@pytest.mark.parametrize(
    ("stream", "kind", "label"),
    [
        ("h264", PACKET, "libx264"),
        ("h264 with B-frames", PACKET, "h264;yuv420p;bgr8;rgb8"),
        ("h264 with open groups", COMPRESSED_IMAGE, "h264"),
        ("h264 with rolling refresh", VIDEO, "h264"),
        ("hevc", VIDEO, "h265"),
        ("hevc with B-frames", PACKET, "hevc_nvenc"),
    ],
)
def test_each_picture_has_its_own_stamp_and_can_be_loaded_later(tmp_path, stream, kind, label):
    frames = frames_of(tmp_path / "bag", *video_records(TOPIC, packets(stream), kind, label))
    assert list(map(stamped, frames)) == list(range(COUNT))
    assert list(map(shown, frames[::-1] + frames)) == [*reversed(range(COUNT)), *range(COUNT)]
    assert all(frame.camera.placement and frame.moment.time_s == frame.stamp_ns / 1e9 for frame in frames)


@pytest.mark.parametrize("kind", [PACKET, VIDEO])
def test_a_bag_of_humble_needs_no_definitions(tmp_path, kind):
    frames_of(tmp_path / "bag", *video_records(TOPIC, packets(), kind), storage=StoragePlugin.SQLITE3)
    with closing(sqlite3.connect(tmp_path / "bag/bag.db3")) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    assert list(map(shown, FrameReader(CameraOptions()).open([tmp_path / "bag"]))) == list(range(COUNT))


@pytest.mark.parametrize("stream", ["h264", "hevc"])
def test_frames_without_their_keyframe_get_a_row_and_no_picture(tmp_path, stream):
    recorded = [one for one in packets(stream) if one[0] not in (0, 1, 2, 12)]
    frames = frames_of(tmp_path / "bag", *video_records(TOPIC, recorded, label=stream))
    assert list(map(stamped, frames)) == [number for number, _ in recorded]
    assert list(map(shown, frames)) == [*[None] * 5, 8, 9, 10, 11, *[None] * 3, *range(16, 24)]
    with pytest.raises(PanolocError, match="builds on one that was not recorded"):
        frames[0].load()
    assert frames[0].moment is None  # with B-frames it may come out of order, which would restart tracking


def decoded(stream, sent):
    decoder, found = VideoDecoder(stream[:4], ""), {}
    given_back = [one for number, data in sent for one in decoder.decode(data, number)] + [*decoder.finish()]
    assert sorted(number for number, _ in given_back) == sorted(number for number, _ in sent)
    for number, load in given_back:
        if load:
            found[number] = load()
    return found


@settings(max_examples=150)
@given(sampled_from(list(STREAMS)), integers(0, 9), sets(integers(0, 15), max_size=4))
def test_whatever_is_lost_no_picture_is_smeared(stream, first, lost):
    whole = decoded(stream, packets(stream))
    sent = [one for place, one in enumerate(packets(stream)) if place >= first and place not in lost]
    found = decoded(stream, sent)
    assert [number for number, rgb in found.items() if not np.array_equal(rgb, whole[number])] == []
    if "open" not in stream and "refresh" not in stream and stream != "hevc with B-frames":
        assert found.keys() >= set(range(16, COUNT))


def test_frame_numbers_are_found_after_scaling_lists():
    def unit(kind, bits):
        bits = f"{bits}1".ljust((len(bits) + 8) // 8 * 8, "0")
        return b"\0\0\1" + bytes([0x60 | kind]) + int(bits, 2).to_bytes(len(bits) // 8, "big")

    high_profile = f"{100:08b}{30:016b}" + "1" + "010" + "1" + "1" + "0"
    full_list, ended_early = "1" + "010" * 16, "1" + "000010001"  # sixteen steps of 1, and one of -8
    five_bits = "010"
    numbering = H264Numbering()
    numbering.follows_a_loss(unit(7, high_profile + "1" + full_list + ended_early + "0" * 6 + five_bits))
    slices = [unit(1, f"111{number:05b}") for number in (30, 31, 0, 1, 18)]
    assert list(map(numbering.follows_a_loss, slices)) == [False] * 4 + [True]


def test_parameter_sets_sent_once_and_apart_and_a_packet_of_junk(tmp_path):
    def split(data):
        start = data.find(b"\0\0\1\x65")  # the slice of a keyframe
        return (data[:start], data[start:]) if start > 0 else (b"", data)

    sent = [(0, split(packets()[0][1])[0]), *((number, split(data)[1]) for number, data in packets())]
    sent[6] = 5, b"junk"
    frames = frames_of(tmp_path / "bag", *video_records(TOPIC, sent))
    assert list(map(shown, frames)) == [*range(5), None, None, None, *range(8, COUNT)]


def test_a_decoders_delay_does_not_reorder_two_cameras(tmp_path):
    records = [*video_records(TOPIC, packets("h264 with B-frames"))]
    for number, rgb in enumerate(FRAMES):
        records += bag.camera_records(
            "rear", bag.START_NS + number * bag.PERIOD_NS, LENS, encode_jpeg(rgb, 95)
        )
    frames = frames_of(tmp_path / "bag", *records)
    assert list(map(stamped, frames)) == list(map(shown, frames)) == sorted([*range(COUNT)] * 2)


def test_grey_that_was_packed_as_colour_stays_grey_and_another_codec_is_named(tmp_path):
    luma = np.vstack([np.full((64, 128), 126, np.uint8), np.zeros((32, 128), np.uint8)])
    sent = encode([luma], pixels="yuv420p")
    (frame,) = frames_of(tmp_path / "grey", *video_records(TOPIC, sent, label="h264;yuv420p;mono8;mono8"))
    assert np.abs(frame.load() - 128.0).max() <= 2
    (frame,) = frames_of(tmp_path / "av1", *video_records(TOPIC, sent, VIDEO, "av1"))
    with pytest.raises(PanolocError, match=r"'av1'.*H\.264 and H\.265"):
        frame.load()


def test_a_maps_panoramas_come_from_a_video_topic(tmp_path):
    records = [*video_records("/sphere/video", packets()[2:], VIDEO)]
    for number in range(COUNT):
        records.append(
            bag.truth_record(bag.START_NS + number * bag.PERIOD_NS, *DATUM.to_geodetic(1.3 * number, 0))
        )
    write_ros2(tmp_path / "bag", records)
    found = read_source(tmp_path / "bag", None, tmp_path / "work", BuildConfig(), Skipped())
    assert [round(2 * (one.time_s - bag.START_NS / 1e9)) for one in found] == [8, 13, 18, 23]
