"""How a bag's messages are laid out."""

from functools import cache

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

# The fields of the two packages' .msg files.
_VIDEO_TYPES = {
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": """
        std_msgs/Header header
        int32 width
        int32 height
        string encoding
        uint64 pts
        uint8 flags
        bool is_bigendian
        uint8[] data
    """,
    "foxglove_msgs/msg/CompressedVideo": """
        builtin_interfaces/Time timestamp
        string frame_id
        uint8[] data
        string format
    """,
}


@cache
def ros2_types() -> Typestore:
    """All that panoloc reads. Bags recorded on Humble carry no definitions of their own."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    for kind, definition in _VIDEO_TYPES.items():
        store.register(get_types_from_msg(definition, kind))
    return store


@cache
def types_for(kind: str, definition: str) -> Typestore:
    """A type is parsed only once it is needed, so that an odd one on another topic does no harm."""
    if not definition:
        return ros2_types()
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(definition, kind))
    return store
