from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis.strategies import floats, integers

from panoloc_core import Camera, PanolocError, Placement, read_camera
from panoloc_core.inputs.messages import camera_from_info, decode_image, matrix_from_transform, mount
from panoloc_core.inputs.topics import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE, choose_cameras
from panoloc_core.town import bag

RGB = np.full((8, 12, 3), (200, 120, 40), np.uint8)
LENS = Camera(400, 410, 320, 240, (640, 480))


def mosaic(pattern):
    return np.tile(RGB[0, 0, ["rgb".index(colour) for colour in pattern]].reshape(2, 2), (4, 6))


def semi_planar(order):
    y, u, v = np.split(cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_I420).ravel(), [96, 120])
    return np.append(y, np.column_stack([u, v][::order])).reshape(12, 12)


def raw(pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    return bag.message(
        "sensor_msgs/Image", None, 8, 12, encoding, pixels.dtype.byteorder == ">", rows.shape[1], rows.ravel()
    )


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "pixels"),
    {
        "rgb8": RGB,
        "bgr8": RGB[..., ::-1].copy(),
        "8UC3": RGB[..., ::-1].copy(),
        "bgra8": cv2.cvtColor(RGB, cv2.COLOR_RGB2BGRA),
        "rgb16": (RGB.astype(int) << 8).astype(">u2"),
        "bayer_rggb16": mosaic("rggb").astype(np.uint16) << 4,
        **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
        "yuv422": cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_UYVY),
        "yuv422_yuy2": cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_YUY2),
        "nv12": semi_planar(1),
        "nv21": semi_planar(-1),
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_raw_encodings(encoding, pixels, padding):
    assert np.abs(decode_image(raw(pixels, encoding, padding)) - RGB.astype(int)).max() <= 2


@pytest.mark.parametrize(
    ("label", "pixels", "expected"),
    [
        ("rgb8; png compressed bgr8", RGB[..., ::-1], RGB),
        ("bayer_grbg8; png compressed ", mosaic("grbg"), RGB),
        ("", RGB[..., 0], 200),
        ("mono16; png compressed ", RGB[..., 0].astype(np.uint16) << 4, 200),
        ("rgb16; png compressed bgr16", RGB[..., ::-1].astype(np.uint16) << 4, RGB),
        ("bayer_grbg16; png compressed ", mosaic("grbg").astype(np.uint16) << 4, RGB),
        ("bayer_grbg16; jpeg compressed bayer_grbg16", mosaic("grbg"), RGB),
        ("bayer_grbg8; jpeg compressed mono8", mosaic("grbg"), mosaic("grbg")[..., None]),
    ],
)
def test_compressed_images(label, pixels, expected):
    assert (
        decode_image(SimpleNamespace(format=label, data=cv2.imencode(".png", pixels)[1].tobytes()))
        == expected
    ).all()


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw(RGB[:4], "rgb8"), "bytes do not make"),
        (raw(RGB, "h264"), "not supported"),
        (raw(RGB, "16UC1"), "depth"),
        (SimpleNamespace(format="jpeg", data=b"junk"), "corrupt"),
        (SimpleNamespace(format="jpeg", data=b""), "cannot decode"),
        (SimpleNamespace(format="zstd", data=b"junk"), "use the raw or the compressed topic"),
        (SimpleNamespace(format="16UC1; compressedDepth png", data=b"junk"), "use the raw"),
        (SimpleNamespace(format="h264", data=b"junk"), "only from bags"),
    ],
)
def test_bad_images(message, cause):
    with pytest.raises(PanolocError, match=cause):
        decode_image(message)


def test_rectified_topics_use_the_projection_matrix_and_a_region_moves_the_centre():
    info = next(bag.camera_records("a", 0, LENS, b""))[2]
    info.d[0], info.p[0] = -0.3, 350
    assert camera_from_info(info, rectified=True) == replace(LENS, fx=350)
    info.roi = SimpleNamespace(x_offset=100, y_offset=40, width=400, height=300)
    assert camera_from_info(info, rectified=False) == Camera(
        400, 410, 220, 200, (400, 300), distortion=(-0.3, 0, 0, 0, 0)
    )


@given(integers(0, 4), integers(0, 4))
def test_a_binned_pixel_looks_where_the_middle_of_its_own_pixels_do(tmp_path_factory, across, down):
    info = next(bag.camera_records("a", 0, LENS, b""))[2]
    roi = {"x_offset": 100, "y_offset": 40, "width": 480, "height": 360}
    info.binning_x, info.binning_y, info.roi = across, down, SimpleNamespace(**roi)
    factors, ray = np.maximum([across, down], 1), np.array([0.2, -0.1, 1])
    camera = camera_from_info(info, rectified=False)
    pixel, _ = camera.resized(*np.array([480, 360]) // factors).project(ray)
    assert pixel * factors + (factors - 1) / 2 + (100, 40) == pytest.approx(LENS.project(ray)[0])

    echoed = {"width": 640, "height": 480, "k": info.k.tolist(), "d": [], "roi": roi}
    file = tmp_path_factory.getbasetemp() / "info.yaml"
    file.write_text(yaml.dump(echoed | {"binning_x": across, "binning_y": down}))
    assert read_camera(file) == camera


def transform(*quaternion):
    return bag.message(
        "geometry_msgs/Transform",
        SimpleNamespace(x=1, y=2, z=3),
        bag.message("geometry_msgs/Quaternion", *quaternion),
    )


def test_rep_103s_optical_frame_is_a_level_camera_that_looks_ahead():
    assert mount(LENS, matrix_from_transform(transform(-0.5, 0.5, -0.5, 0.5))) == replace(
        LENS, placement=Placement(1, 2, 3, 0)
    )
    assert mount(LENS, matrix_from_transform(transform(-1, 0, 0, 1))).placement.yaw_deg == 90  # to the left
    with pytest.raises(PanolocError, match="optical frame"):
        mount(LENS, matrix_from_transform(transform(0, 0, 0, 1)))


@given(floats(-179, 179), floats(-50, 50), floats(-179, 179))
def test_mountings_survive_tf(yaw, pitch, roll):
    sent = replace(LENS, pitch_deg=pitch, roll_deg=roll, placement=Placement(1, -2, 3, yaw))
    found = mount(LENS, matrix_from_transform(bag.mounting_record("a", sent)[2].transforms[0].transform))
    assert (found.placement.yaw_deg, found.pitch_deg, found.roll_deg) == pytest.approx(
        (yaw, pitch, roll), abs=0.02
    )


def test_one_topic_of_each_calibrated_camera_is_chosen():
    types = dict.fromkeys(
        [
            "/a/image_raw",
            "/a/image_rect",
            "/b/edges",
            "/depth/image_raw",
            "/overlay/image",
            "/panoloc/debug_image",
        ],
        IMAGE,
    )
    types |= dict.fromkeys(["/a/image_raw/compressed", "/b/image_rect_color/compressed"], COMPRESSED_IMAGE)
    types |= dict.fromkeys(["/a/camera_info", "/b/camera_info", "/depth/camera_info"], CAMERA_INFO)
    assert [(c.image, c.rectified) for c in choose_cameras(types, [])] == [
        ("/a/image_raw", False),
        ("/b/image_rect_color/compressed", True),
    ]
    assert [c.info for c in choose_cameras(types, ["/b/image_rect_color"])] == ["/b/camera_info"]


def test_other_transports_are_no_cameras_and_video_comes_last():
    video = "foxglove_msgs/msg/CompressedVideo"
    types = {f"/a/image_raw/{name}": COMPRESSED_IMAGE for name in ("compressed", "compressedDepth", "zstd")}
    types |= {"/a/image_raw/foxglove": video, "/b/image_raw/h264": video, "/c/ffmpeg": video}
    assert len(choose_cameras({"/a/image_raw/zstd": COMPRESSED_IMAGE}, [])) == 0
    types |= dict.fromkeys([f"/{name}/camera_info" for name in ("a", "a/image_raw", "b", "c")], CAMERA_INFO)
    assert {camera.image: camera.info for camera in choose_cameras(types, [])} == {
        "/a/image_raw/compressed": "/a/camera_info",
        "/b/image_raw/h264": "/b/camera_info",
        "/c/ffmpeg": "/c/camera_info",
    }
    assert [camera.image for camera in choose_cameras(types, ["/c"])] == ["/c/ffmpeg"]
