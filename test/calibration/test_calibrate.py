import cv2
import numpy as np
import pytest
import yaml

from panoloc_core import Camera, Config, PanolocError, read_camera
from panoloc_core.calibration.sampling import Sample, sample_frames
from panoloc_core.calibration.solver import calibrate_camera
from panoloc_core.geometry.rotations import level_from_camera
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.images import encode_jpeg, read_rgb
from panoloc_core.town import bag
from panoloc_core.town.dataset import drifting_odometry, drive_stations

from support import command, write_csv

SIZE = 480, 240
MATRIX = np.array([[380, 0, 239.5], [0, 380, 119.5], [0, 0, 1]])
DISTORTION = np.array([-0.15, 0.03, 0, 0, 0])


def through_another_lens(rgb):
    """A frame of the demo as a camera with MATRIX and DISTORTION would see it, by OpenCV's own model.

    It is pitched by 4°, rolled by -2° and turned 6° to the left.
    """
    pixels = np.dstack(np.meshgrid(*map(np.arange, SIZE))).astype(float).reshape(-1, 1, 2)
    rays = np.pad(cv2.undistortPoints(pixels, MATRIX, DISTORTION)[:, 0], ((0, 0), (0, 1)), constant_values=1)
    demo_from_camera = cv2.Rodrigues(np.radians([0.0, -6, 0]))[0] @ level_from_camera(4, -2)
    source_px = Camera.from_hfov(90).resized(640, 360).project(rays @ demo_from_camera.T)[0]
    return cv2.remap(rgb, source_px.reshape(*SIZE[::-1], 2).astype(np.float32), None, cv2.INTER_CUBIC)


def test_a_drive_gives_the_lens_the_mounting_and_the_odometrys_scale(demo, town, tmp_path):
    stated = Camera.from_hfov(110).resized(*SIZE)
    records, stations = [], drive_stations(town)[:14]  # with no transform
    for number, (x_m, y_m, yaw_rad) in enumerate(drifting_odometry(stations)):
        time_ns = bag.START_NS + number * bag.PERIOD_NS
        jpeg = encode_jpeg(through_another_lens(read_rgb(demo / f"town/drive/{number:04}.jpg")), 95)
        records += bag.camera_records("camera", time_ns, stated, jpeg)
        records.append(bag.odometry_record(time_ns, 1.2 * x_m, 1.2 * y_m, yaw_rad))
    bag.write_bag(tmp_path / "bag", records)

    said = command("calibrate", demo / "map", tmp_path / "bag", "--out", out := tmp_path / "camera.yaml")
    found, true = read_camera(out), Camera(380, 380, 239.5, 119.5, SIZE, distortion=DISTORTION)
    assert found.hfov_deg == pytest.approx(true.hfov_deg, rel=0.02)
    assert (found.fx, found.distortion[0]) == (pytest.approx(380, rel=0.03), pytest.approx(-0.15, abs=0.06))
    saved = yaml.safe_load(out.read_text(encoding="utf-8"))
    assert saved["mounting"] == pytest.approx({"pitch_deg": 4, "roll_deg": -2, "yaw_deg": 6}, abs=1)
    assert saved["odometry_scale"] == pytest.approx(1 / 1.2 / 1.02, rel=0.02)
    assert said.count("±") == 6

    frame = next(iter(FrameReader(CameraOptions(camera_info=out, roll_deg=0)).open([tmp_path / "bag"])))
    assert frame.moment.odometry
    camera = frame.camera
    assert (camera.pitch_deg, camera.roll_deg, camera.placement.yaw_deg) == pytest.approx((4, 0, 6), abs=1)


def test_a_vehicle_that_stands_cannot_tell(demo, localizer):
    standing = [Sample(read_rgb(demo / "town/drive/0003.jpg"), (640, 360))] * 2
    with pytest.raises(PanolocError, match="cannot tell the lens: 1 of the 2 frames"):
        calibrate_camera(localizer.map, standing, Config())


def test_mirrored_photos_are_refused(demo, localizer):
    photos = [read_rgb(demo / f"town/drive/{number:04}.jpg") for number in (2, 5, 8, 11)]
    mirrored = [Sample(np.ascontiguousarray(rgb[:, ::-1]), (640, 360)) for rgb in photos]
    with pytest.raises(PanolocError, match="its frames are mirrored"):
        calibrate_camera(localizer.map, mirrored, Config())


def test_a_file_from_elsewhere_is_not_replaced(demo, tmp_path):
    (out := tmp_path / "camera.yaml").write_text("image_width: 640\n")
    with pytest.raises(PanolocError, match="left alone"):
        command("calibrate", demo / "map", demo / "town/drive", "--out", out)
    assert out.read_text() == "image_width: 640\n"


def test_a_long_drive_is_sampled_in_runs_from_end_to_end(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encode_jpeg(np.zeros((40, 60, 3), np.uint8), 50))
    rows = [{"image": "a.jpg", "time": number / 4} for number in range(4000)]
    times_s = [
        sample.moment.time_s for sample in sample_frames([write_csv(tmp_path / "a.csv", rows)], Config())
    ]
    assert 100 < len(times_s) <= 192
    assert (times_s[:6], np.median(np.diff(times_s))) == ([0, 0.5, 1, 1.5, 2, 2.5], 0.5)
    assert times_s[-1] > 950

    rows[7]["camera"], rows[0]["camera"] = "rear", "front"
    with pytest.raises(PanolocError, match="several cameras"):
        sample_frames([write_csv(tmp_path / "a.csv", rows)], Config())
