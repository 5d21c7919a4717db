import json
import sqlite3
from contextlib import closing
from copy import deepcopy
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rosbags.convert import convert
from rosbags.rosbag2 import CompressionMode, StoragePlugin

from panoloc_core import Camera, PanolocError, Placement
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.inputs.bags.bag import Bag
from panoloc_core.inputs.bags.truth import BagTruth
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.images import encode_jpeg
from panoloc_core.inputs.messages import decode_image
from panoloc_core.town import bag
from panoloc_core.town.dataset import DATUM, Station, panorama_stations, render_frame

from recordings import damage_last_chunk, write_ros2
from support import panoloc, read_csv

REAR_LEFT = replace(Camera.from_hfov(90, 8, 0).resized(640, 360), placement=Placement(6, 1, 1.8, 160))


@pytest.fixture(scope="module")
def drive(town):
    """A vehicle that goes east with its camera far from its origin: the records, and its positions."""
    records, positions = [bag.mounting_record("cam", REAR_LEFT)], []
    for number, at in enumerate(panorama_stations(town)[15:19]):
        time_ns, rgb = (
            bag.START_NS + number * bag.PERIOD_NS,
            render_frame(town, Station(at.east_m, at.north_m, 290), REAR_LEFT).rgb,
        )
        positions.append(DATUM.to_geodetic(at.east_m - 6, at.north_m - 1))
        records += [
            *bag.camera_records("cam", time_ns, REAR_LEFT, encode_jpeg(rgb, 92)),
            bag.truth_record(time_ns, *positions[-1]),
        ]
    return records, positions


def write(path, records, without="nothing"):
    bag.write_bag(path, [record for record in records if without not in record[0]])
    return path


def read(path, **options):
    return [(f.name, f.camera, f.load().sum()) for f in FrameReader(CameraOptions(**options)).open([path])]


def test_every_kind_of_bag_gives_the_same_frames(drive, tmp_path):
    expected = read(write(tmp_path / "mcap", drive[0]))
    assert expected[1][:2] == ("1800000000.500000000", replace(REAR_LEFT, distortion=(0,) * 5))
    assert read(tmp_path / "mcap/mcap.mcap") == expected

    bag.write_bag(tmp_path / "sql", drive[0], StoragePlugin.SQLITE3)
    assert read(tmp_path / "sql") == expected
    with closing(sqlite3.connect(tmp_path / "sql/sql.db3")) as database:  # as Humble records
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    assert read(tmp_path / "sql/sql.db3") == read(tmp_path / "sql") == expected

    convert([tmp_path / "mcap"], tmp_path / "one.bag", "mcap", 8, None, "file", None, None, (), (), (), ())
    assert read(tmp_path / "one.bag") == expected


def test_fixes_are_the_vehicles_and_removing_the_truth_changes_none(demo, drive, localizer, tmp_path):
    records, positions = drive
    run = panoloc("eval", demo / "map", write(tmp_path / "with", records), "--out", tmp_path / "eval")
    assert run.returncode == 0, run.stderr
    panoloc(
        "localize",
        demo / "map",
        write(tmp_path / "without", records, "gnss"),
        "--out",
        tmp_path / "fixes.csv",
    )
    rows = read_csv(tmp_path / "fixes.csv")
    assert rows == read_csv(tmp_path / "eval/fixes.csv")
    assert json.loads((tmp_path / "eval/metrics.json").read_text())["within_m"]["5"] == 1
    assert [float(row["heading"]) for row in rows] == pytest.approx([290] * 4, abs=4)
    assert [float(row["vehicle_heading"]) for row in rows] == pytest.approx([90] * 4, abs=4)

    tum = np.loadtxt(tmp_path / "fixes.tum")
    assert tum[:, 0].tolist() == [float(row["image"]) for row in rows]
    assert tum[:, 1:3] == pytest.approx(localizer.map.datum.to_enu(to_ecef(*np.transpose(positions))), abs=3)
    assert tum[:, 3:] == pytest.approx(np.tile([0, 0, 0, 0, 1], (4, 1)), abs=0.05)
    line, *points = json.loads((tmp_path / "fixes.geojson").read_text())["features"]
    assert line["geometry"]["coordinates"] == [
        [float(row["longitude"]), float(row["latitude"])] for row in rows
    ]
    assert len(points) == 4


def test_a_mounting_through_a_chain_with_a_moving_link(drive, tmp_path):
    _, _, turret = bag.mounting_record("cam", REAR_LEFT)
    turret.transforms[0].header.frame_id = "/roof"
    vector, level = (
        bag.message("geometry_msgs/Vector3", 1, 0, 0),
        bag.message("geometry_msgs/Quaternion", 0, 0, 0, 1),
    )
    link = bag.message(
        "geometry_msgs/TransformStamped",
        bag.header(0, "base_link"),
        "roof",
        bag.message("geometry_msgs/Transform", vector, level),
    )
    links = [
        ("/tf_static", bag.START_NS, turret),
        ("/tf", bag.START_NS + 1, bag.message("tf2_msgs/TFMessage", [link])),
    ]
    assert {camera.placement for _, camera, _ in read(write(tmp_path / "bag", links + drive[0][1:]))} == {
        Placement(7, 1, 1.8, 160)
    }


def test_a_bag_without_tf_gives_the_cameras_own_pose(drive, tmp_path, caplog):
    camera = read(write(tmp_path / "bag", drive[0], "tf"), pitch_deg=3)[0][1]
    assert (camera.placement, camera.pitch_deg) == (None, 3)
    assert "no transform from base_link" in caplog.text


def test_what_a_bag_lacks_is_named(drive, tmp_path):
    with pytest.raises(PanolocError, match=r"no /cam/camera_info.*--hfov"):
        read(write(tmp_path / "a", drive[0], "camera_info"))
    assert len(read(tmp_path / "a", hfov_deg=90)) == 4
    with pytest.raises(PanolocError, match="no images"):
        read(write(tmp_path / "b", drive[0], "image"))
    file = tmp_path / "a/a.mcap"
    file.write_bytes(file.read_bytes()[:5000])  # the mounting is whole, and the first image is not
    with pytest.raises(PanolocError, match=r"a\.mcap: no images"):
        read(file)
    assert list(Bag(file).types) == ["/tf_static"]
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(PanolocError, match=r"a\.mcap: cannot read the bag: it was cut off before any"):
        read(file)


def test_truth_is_interpolated_over_the_antimeridian_but_not_over_an_outage(tmp_path):
    second = 10**9
    records = [
        bag.truth_record(t * second, 10, longitude)
        for t, longitude in ((1, 179.9999), (2, -179.9997), (3, 5), (9, 5))
    ]
    records[2][2].status.status = -1
    records += [(topic, *records[0][1:]) for topic in ("/panoloc/fix", "/other")]
    recording = Bag(write(tmp_path / "bag", records))
    with pytest.raises(PanolocError, match="name one of /gnss/fix, /other as"):
        BagTruth(recording)
    truth = BagTruth(recording, "gnss/fix")
    assert truth.at(3 * second // 2).longitude == pytest.approx(-179.9999, abs=1e-7)
    assert truth.at(0) is truth.at(3 * second) is None
    assert truth.at(9 * second).longitude == pytest.approx(5)


def test_a_bag_that_breaks_off_keeps_its_earlier_frames_and_their_truth(drive, tmp_path):
    records = drive[0].copy()
    filler = bag.message("sensor_msgs/CompressedImage", bag.header(0, ""), "", np.zeros(2**20, np.uint8))
    records.insert(7, ("/depth", records[6][1], filler))  # which ends the first chunk
    damage_last_chunk(write_ros2(tmp_path / "bag", records, compression=CompressionMode.STORAGE))
    (*whole, rest), truth = FrameReader(CameraOptions()).with_truth(tmp_path / "bag")
    assert [frame.load().shape for frame in whole] == [(360, 640, 3)] * 2
    assert truth(1, whole[1]).latitude == pytest.approx(drive[1][1][0], abs=1e-9)
    with pytest.raises(PanolocError, match="6 messages are damaged"):
        rest.load()


def test_unequal_binning_gives_the_same_fix(drive, localizer, tmp_path):
    records = deepcopy(drive[0][:3])
    (_, _, info), (_, _, image) = records[1:]
    info.binning_x, info.binning_y = 1, 2
    binned = cv2.resize(decode_image(image), (640, 180), interpolation=cv2.INTER_AREA)
    image.data = np.frombuffer(encode_jpeg(binned, 95), np.uint8)
    (frame,) = FrameReader(CameraOptions()).open([write(tmp_path / "bag", records)])
    fix = localizer.localize(frame.load(), frame.camera)
    assert fix.status == "fix"
    assert distance_m(to_ecef(fix.latitude, fix.longitude), to_ecef(*drive[1][0])) < 1
