"""Bags as other programs write them: with video, compressed, in ROS 1, or damaged."""

from fractions import Fraction

import av
import numpy as np
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from panoloc_core.town import bag

PACKET, VIDEO = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket", "foxglove_msgs/msg/CompressedVideo"
TYPES = get_typestore(Stores.ROS2_HUMBLE)
TYPES.register(
    get_types_from_msg(
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\n"
        "uint64 pts\nuint8 flags\nbool is_bigendian\nuint8[] data",
        PACKET,
    )
    | get_types_from_msg(
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format", VIDEO
    )
)


def encode(frames, encoder="libx264", settings="keyint=8:bframes=0", pixels="rgb24"):
    """The packets in the order in which they are sent, each as its frame's number and its bytes."""
    context = av.CodecContext.create(encoder, "w")
    pictures = [av.VideoFrame.from_ndarray(frame, pixels) for frame in frames]
    context.width, context.height = pictures[0].width, pictures[0].height
    context.pix_fmt, context.time_base = "yuv420p", Fraction(1, 10)
    quiet = ":log-level=none:pools=none" if encoder == "libx265" else ""
    context.options = {f"{encoder[3:]}-params": f"crf=14:scenecut=0:{settings}{quiet}", "preset": "veryfast"}
    for number, picture in enumerate(pictures):
        picture.pts = number
    return [(one.pts, bytes(one)) for picture in [*pictures, None] for one in context.encode(picture)]


def video_records(
    topic, packets, kind=PACKET, label="libx264", frame_id="cam_optical", period_ns=bag.PERIOD_NS
):
    """Each is stamped with its frame's time, and recorded in the order of sending."""
    for sent, (number, data) in enumerate(packets):
        header, data = bag.header(bag.START_NS + number * period_ns, frame_id), np.frombuffer(data, np.uint8)
        fields = {
            PACKET: (header, 0, 0, label, number, 0, False, data),
            VIDEO: (header.stamp, frame_id, data, label),
        }
        yield (
            topic,
            bag.START_NS + sent * period_ns,
            TYPES.types[kind](*fields.get(kind, (header, label, data))),
        )


def write_ros2(folder, records, storage=StoragePlugin.MCAP, compression=CompressionMode.NONE):
    """Returns the bag's one file."""
    writer = Writer(folder, version=8, storage_plugin=storage)
    if compression != CompressionMode.NONE:
        writer.set_compression(compression, CompressionFormat.ZSTD)
    with writer:
        _write(writer, records, TYPES, TYPES.serialize_cdr)
    return next(file for file in folder.iterdir() if file.name != "metadata.yaml")


def write_ros1(file, records, compression=None):
    writer, types = rosbag1.Writer(file), get_typestore(Stores.ROS1_NOETIC)
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with writer:
        _write(
            writer, records, types, lambda one, kind: TYPES.cdr_to_ros1(TYPES.serialize_cdr(one, kind), kind)
        )
    return file


def _write(writer, records, types, serialize):
    connections = {}
    for topic, time_ns, message in records:
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=types)
        writer.write(connections[topic], time_ns, serialize(message, message.__msgtype__))


def damage_last_chunk(file):
    """Of a finished MCAP file with compressed chunks. Its index stays whole."""
    data = file.read_bytes()
    start = data.rindex(b"\x28\xb5\x2f\xfd")
    file.write_bytes(data[:start] + b"lost" + data[start + 4 :])
