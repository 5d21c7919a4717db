import cv2
import numpy as np
import pytest
import yaml

from panoloc_core import Camera, Config, PanolocError, read_camera
from panoloc_core.inputs.frames import CameraOptions, FrameReader

MATRIX = np.array([[400.0, 0, 320], [0, 410, 240], [0, 0, 1]])
FOUR = [-0.3, 0.1, 0.002, -0.001]


def lens(model, *distortion):
    return Camera(400, 410, 320, 240, (640, 480), model, distortion)


def kalibr_camera(**changes):
    return {
        "T_cam_imu": np.eye(4).tolist(),
        "camera_model": "pinhole",
        "intrinsics": [400.0, 410.0, 320.0, 240.0],
        "distortion_model": "radtan",
        "distortion_coeffs": list(FOUR),
        "resolution": [640, 480],
        "rostopic": "/left/image_raw",
    } | changes


def camchain(folder, *cameras, header=""):
    chain = {f"cam{number}": camera for number, camera in enumerate(cameras)}
    (folder / "camchain.yaml").write_text(header + yaml.safe_dump(chain))
    return folder / "camchain.yaml"


def opencv(path, distortion, **more):
    """As OpenCV's calibration sample writes it."""
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    fields = {
        "calibration_time": "Fri May  1 09:30:00 2026",
        "image_width": 640,
        "image_height": 480,
        "camera_matrix": MATRIX,
        "distortion_coefficients": np.array([distortion]).T,
    }
    for name, value in (fields | more).items():
        storage.write(name, value)
    storage.release()
    return path


@pytest.mark.parametrize("header", ["", "%YAML:1.0\n", "%YAML:1.0\n---\n"])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, lens("plumb_bob", *FOUR, 0)),
        ({"distortion_model": "equidistant"}, lens("equidistant", *FOUR)),
        ({"distortion_model": "none", "distortion_coeffs": []}, lens("plumb_bob", 0, 0, 0, 0, 0)),
    ],
)
def test_kalibr(tmp_path, header, changes, expected):
    assert read_camera(camchain(tmp_path, kalibr_camera(**changes), header=header)) == expected


@pytest.mark.parametrize("changes", [{"camera_model": "omni"}, {"distortion_model": "fov"}])
def test_kalibrs_other_models_are_refused(tmp_path, changes):
    with pytest.raises(PanolocError, match=r"camchain\.yaml: Kalibr's model.*pinhole-radtan"):
        read_camera(camchain(tmp_path, kalibr_camera(**changes)))


def test_one_of_several_cameras_is_chosen_by_its_topic(tmp_path):
    right = kalibr_camera(rostopic="/right/image_raw", distortion_model="equidistant")
    options = CameraOptions(camera_info=camchain(tmp_path, kalibr_camera(), right))
    (frame,) = FrameReader(options, Config(cameras="right/image_raw/compressed")).open([options.camera_info])
    assert frame.camera == lens("equidistant", *FOUR)
    for cameras in ("", "/left/image_raw,/right/image_raw", "/rear/image_raw"):
        with pytest.raises(PanolocError, match=r"cam1 on /right/image_raw.*--cameras"):
            FrameReader(options, Config(cameras=cameras))


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize(
    ("distortion", "more", "expected"),
    [
        ([*FOUR, 0.05], {}, lens("plumb_bob", *FOUR, 0.05)),
        ([*FOUR, *FOUR, *[0] * 6], {}, lens("rational_polynomial", *FOUR, *FOUR)),
        (FOUR, {"fisheye_model": 1}, lens("equidistant", *FOUR)),
        (FOUR, {"fisheye_model": 0}, lens("plumb_bob", *FOUR, 0)),
    ],
)
def test_opencv(tmp_path, suffix, distortion, more, expected):
    assert read_camera(opencv(tmp_path / f"c{suffix}", distortion, **more)) == expected


def test_opencvs_interactive_calibration(tmp_path):
    (tmp_path / "c.yml").write_text(
        "%YAML:1.0\n---\ncameraResolution: [ 640, 480 ]\n"
        "cameraMatrix: !!opencv-matrix\n   rows: 3\n   cols: 3\n   dt: d\n"
        "   data: [ 4.e+02, 0., 320., 0., 410., 240., 0., 0., 1. ]\n"
        "dist_coeffs: !!opencv-matrix\n   rows: 1\n   cols: 5\n   dt: d\n   data: [ -0.3, 0., 0., 0., 0. ]\n"
    )
    assert read_camera(tmp_path / "c.yml") == lens("plumb_bob", -0.3, 0, 0, 0, 0)


def test_bad_opencv_files(tmp_path):
    with pytest.raises(PanolocError, match=r"a\.yml: four distortion.*fisheye_model"):
        read_camera(opencv(tmp_path / "a.yml", FOUR))
    with pytest.raises(PanolocError, match=r"b\.yml: its camera matrix has 4 numbers"):
        read_camera(opencv(tmp_path / "b.yml", [*FOUR, 0], camera_matrix=np.eye(2)))
    cut = opencv(tmp_path / "c.xml", [*FOUR, 0])
    cut.write_text(cut.read_text()[:-60])
    with pytest.raises(PanolocError, match=r"c\.xml: OpenCV cannot read it"):
        read_camera(cut)
