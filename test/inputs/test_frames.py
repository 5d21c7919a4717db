import cv2
import numpy as np
import pytest
import yaml
from PIL import ExifTags, Image

from panoloc_core import Camera, PanolocError, read_camera
from panoloc_core.errors import UnreadableImageError
from panoloc_core.inputs.calibration import camera_from_exif
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.images import as_rgb, read_rgb

MATRIX = [400, 0, 320, 0, 410, 240, 0, 0, 1]


def calibration(**changes):
    fields = {
        "image_width": 640,
        "image_height": 480,
        "camera_matrix": {"rows": 3, "cols": 3, "data": MATRIX},
        "distortion_model": "plumb_bob",
        "distortion_coefficients": {"data": [-0.3, 0.1, 0, 0, 0]},
    }
    return yaml.safe_dump(fields | changes)


def photo(path, orientation=1, **tags):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in tags.items()}
    Image.new("RGB", (360, 240)).save(path, exif=exif)
    return path


@pytest.mark.parametrize(
    ("text", "model", "distortion"),
    [
        (calibration(), "plumb_bob", (-0.3, 0.1, 0, 0, 0)),
        (calibration(distortion_model="fisheye"), "equidistant", (-0.3, 0.1, 0, 0)),
        (
            f"width: 640\nheight: 480\nK: {MATRIX}\nd: [1e-3]\ndistortion_model: equidistant\n---\n",
            "equidistant",
            (0.001, 0, 0, 0),
        ),
    ],
)
def test_calibration_files(tmp_path, text, model, distortion):
    (tmp_path / "c.yaml").write_text(text)
    assert read_camera(tmp_path / "c.yaml") == Camera(400, 410, 320, 240, (640, 480), model, distortion)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a ROS calibration"),
        ("a: 1", "image_width"),
        (calibration(camera_matrix={"data": [0] * 9}), "not calibrated"),
        (calibration(distortion_model="omni"), "unknown distortion model"),
    ],
)
def test_bad_calibration_files(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(PanolocError, match=rf"c\.yaml.*{message}"):
        read_camera(tmp_path / "c.yaml")


def test_exif_focal_lengths(tmp_path):
    sensor = {
        "FocalLength": 9.0,
        "FocalPlaneXResolution": 2000.0,
        "FocalPlaneResolutionUnit": 3,
        "ExifImageWidth": 3600,
    }
    for path in (photo(tmp_path / "a.jpg", FocalLengthIn35mmFilm=18), photo(tmp_path / "b.jpg", **sensor)):
        assert camera_from_exif(path).resized(360, 240).fx == pytest.approx(180)
    upright = photo(tmp_path / "c.jpg", orientation=6, FocalLengthIn35mmFilm=18)
    assert camera_from_exif(upright).resized(*read_rgb(upright).shape[1::-1]).fx == pytest.approx(180)


def test_a_focal_length_without_the_sensors_size_is_not_guessed_from(tmp_path):
    with pytest.raises(PanolocError, match=r"a\.jpg.*--hfov"):
        FrameReader(CameraOptions()).open([photo(tmp_path / "a.jpg", FocalLength=4.2)])


def test_a_rows_hfov_comes_before_the_option(tmp_path):
    (tmp_path / "t.csv").write_text("image,hfov\na.jpg,60\nb.jpg,")
    frames = FrameReader(CameraOptions(hfov_deg=100, pitch_deg=5)).open([tmp_path / "t.csv"])
    assert [frame.camera for frame in frames] == [Camera.from_hfov(60, 5), Camera.from_hfov(100, 5)]


def test_sixteen_bit_images_keep_their_contrast(tmp_path):
    ramp = np.arange(256, dtype=np.uint16).reshape(16, 16)
    for shift in (4, 8):
        cv2.imwrite(str(tmp_path / "a.png"), ramp << shift)
        assert (read_rgb(tmp_path / "a.png") == ramp[..., None]).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("channels", [3, 4])
def test_twelve_bit_colour_keeps_its_contrast(tmp_path, name, channels):
    rgb = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint16)
    bgra = cv2.cvtColor(rgb << 4, cv2.COLOR_RGB2BGRA)
    cv2.imwrite(str(file := tmp_path / name), bgra[..., :channels])
    assert (read_rgb(file) == rgb).all()
    assert (as_rgb(bgra[..., :channels]) == rgb[..., ::-1]).all()
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(UnreadableImageError):
        read_rgb(file)


def test_a_truncated_image_is_not_half_read(tmp_path):
    data = cv2.imencode(".jpg", np.random.default_rng(0).integers(0, 255, (99, 99, 3), np.uint8))[1].tobytes()
    (tmp_path / "a.jpg").write_bytes(data[: len(data) // 2])
    with pytest.raises(UnreadableImageError, match="truncated"):
        read_rgb(tmp_path / "a.jpg")


def test_video_frames_come_in_order_as_rgb(tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "v.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for red in (50, 150, 250):
        video.write(np.full((48, 64, 3), (0, 0, red), np.uint8))
    video.release()
    frames = FrameReader(CameraOptions(hfov_deg=90)).open([tmp_path / "v.avi"])
    assert [int(frame.load()[0, 0, 0]) for frame in frames] == pytest.approx([50, 150, 250], abs=6)
