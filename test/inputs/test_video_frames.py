import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from panoloc_core import Camera
from panoloc_core.inputs.video_frames import video_frames

PINHOLE = Camera.from_hfov(90)


def write(path, pixel_aspect, on_its_side=False):
    """One frame of 96x96 pixels, with a white square of 48."""
    picture = np.zeros((96, 96, 3), np.uint8)
    picture[:48, :48] = 255
    with av.open(str(path), "w") as video:
        stream = video.add_stream("mpeg4", 1, width=96, height=96)
        stream.codec_context.sample_aspect_ratio = pixel_aspect
        video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        video.mux(stream.encode())
    if on_its_side:  # a quarter turn in the track's matrix, as a phone writes it
        data, one = bytearray(path.read_bytes()), 1 << 16
        struct.pack_into(">5i", data, data.index(b"tkhd") + 44, 0, one, 0, -one, 0)
        path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("pixel_aspect", "on_its_side", "camera", "height", "width"),
    [
        (Fraction(1), False, PINHOLE, 96, 96),
        (Fraction(4, 3), False, PINHOLE, 96, 128),
        (Fraction(3, 4), False, PINHOLE, 128, 96),
        (Fraction(4, 3), True, PINHOLE, 128, 96),
        (Fraction(4, 3), False, PINHOLE.resized(640, 480), 96, 128),
        (Fraction(4, 3), False, Camera(240, 320, 240, 240, (480, 480)), 96, 96),
    ],
)
def test_pixels_are_made_square_unless_the_calibration_is_of_the_stored_ones(
    tmp_path, pixel_aspect, on_its_side, camera, height, width
):
    (frame,) = video_frames(write(tmp_path / "a.mp4", pixel_aspect, on_its_side), camera)
    white = frame.load()[..., 0] > 128
    assert white.shape == (height, width)
    assert (white.any(axis=1).sum(), white.any(axis=0).sum()) == (height // 2, width // 2)
