import csv
import json
import os
import subprocess
import time

import numpy as np
import pytest
import rclpy
from rosbags.convert import convert
from rosbags.rosbag2 import CompressionMode
from rosgraph_msgs.msg import Clock
from vehicle import DEMO, FRONT, launch, launch_command

from panoloc_core import Localizer
from panoloc_core.evaluate.run import evaluate
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.images import read_rgb
from panoloc_core.town import bag

from recordings import VIDEO, damage_last_chunk, encode, video_records, write_ros2


def rows(folder):
    with (folder / "fixes.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def assert_same_fixes_as_the_command(map_path, recording, tmp_path):
    status, output = launch("replay.launch.py", map=map_path, bag=recording, out=tmp_path / "ros")
    assert status == 0, output
    assert "Runtime: ONNX Runtime" in output
    evaluate(Localizer.open(map_path), FrameReader(CameraOptions()), recording, None, tmp_path / "core")
    assert rows(tmp_path / "ros") == rows(tmp_path / "core")
    assert "Worst frames" in (tmp_path / "ros/report.html").read_text()
    return json.loads((tmp_path / "ros/metrics.json").read_text())


def short_drive(path, corrupt=None):
    records = [bag.mounting_record("camera", FRONT)]
    for number in range(6):
        jpeg = b"corrupt" if number == corrupt else (DEMO / f"town/drive/{number:04}.jpg").read_bytes()
        records += list(bag.camera_records("camera", bag.START_NS + number * bag.PERIOD_NS, FRONT, jpeg))[
            ::-1
        ]
    bag.write_bag(path, records)
    return path


def replay_beside_a_vehicle(tmp_path, **arguments):
    """The launch's output, and what a node on the shell's own domain saw of it: topics and clock ticks."""
    rclpy.init()
    node, topics, ticks = rclpy.create_node("bystander"), set(), []
    node.create_subscription(Clock, "/clock", ticks.append, 100)
    command = launch_command("replay.launch.py", out=tmp_path / "out", **arguments)
    try:
        with (log := tmp_path / "log").open("w") as file:
            replay = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        deadline_s = time.monotonic() + 200
        while replay.poll() is None:
            if time.monotonic() > deadline_s:
                replay.terminate()
            rclpy.spin_once(node, timeout_sec=0.1)
            topics |= {topic for topic, _ in node.get_topic_names_and_types()}
    finally:
        node.destroy_node()
        rclpy.shutdown()
    assert replay.returncode == 0, log.read_text()
    return log.read_text(), topics - {"/clock", "/parameter_events", "/rosout"}, ticks


def test_a_video_bag_that_breaks_off_is_played_out_of_a_vehicles_sight(tmp_path):
    frames = [read_rgb(DEMO / f"town/drive/{number:04}.jpg") for number in range(9)]
    sent = encode(frames, settings="keyint=3:bframes=1:b-adapt=0")[1:]  # it begins after a keyframe
    with (DEMO / "town/drive.csv").open() as file:
        positions = [(float(row["latitude"]), float(row["longitude"])) for row in csv.DictReader(file)]
    records = [bag.mounting_record("cam", FRONT), next(bag.camera_records("cam", bag.START_NS, FRONT, b""))]
    records += [bag.truth_record(bag.START_NS + n * bag.PERIOD_NS, *positions[n]) for n in range(9)]
    records += video_records("/cam/image_raw/h264", sent, VIDEO, "h264")
    filler = bag.message("sensor_msgs/CompressedImage", bag.header(0, ""), "", np.zeros(2**20, np.uint8))
    records.insert(-3, ("/depth", records[-3][1], filler))  # the last keyframe begins a chunk
    records.append(bag.truth_record(bag.START_NS + 9 * bag.PERIOD_NS, *positions[9]))
    damage_last_chunk(write_ros2(recording := tmp_path / "bag", records, compression=CompressionMode.STORAGE))

    output, topics, ticks = replay_beside_a_vehicle(tmp_path, bag=recording)
    assert (topics, ticks) == (set(), [])
    assert "Playing on ROS_DOMAIN_ID=" in output
    evaluate(Localizer.open(DEMO / "map"), FrameReader(CameraOptions()), recording, None, tmp_path / "core")
    assert rows(tmp_path / "out") == rows(tmp_path / "core")
    assert [row["status"] for row in rows(tmp_path / "out")] == ["no_fix"] * 2 + ["fix"] * 3 + ["no_fix"]
    assert "4 messages are damaged" in rows(tmp_path / "out")[-1]["problem"]
    assert (tmp_path / "out/report.html").exists()


def test_the_town(tmp_path):
    metrics = assert_same_fixes_as_the_command(DEMO / "map", DEMO / "town/drive-bag", tmp_path)
    assert metrics["share_answered"] > 0.8
    assert metrics["wrong_fixes"] == 0
    assert max(metrics["fix_error_m"]["p50"], metrics["tracked_error_m"]["p50"]) < 0.3


@pytest.mark.parametrize("model", ["sfrs", "gem"])
def test_the_cnns_run_through_both_nodes(tmp_path, model):
    numbers, recording = range(75, 79), tmp_path / "bag"
    truths, records = (
        list(csv.DictReader((DEMO / "town/drive.csv").open())),
        [bag.mounting_record("camera", FRONT)],
    )
    for number in numbers:
        time_ns, truth = bag.START_NS + number * bag.PERIOD_NS, truths[number]
        records += bag.camera_records("camera", time_ns, FRONT, (DEMO / "town" / truth["image"]).read_bytes())
        records.append(bag.truth_record(time_ns, float(truth["latitude"]), float(truth["longitude"])))
    bag.write_bag(recording, records)
    metrics = assert_same_fixes_as_the_command(DEMO / f"map-{model}", recording, tmp_path)
    assert metrics["error_m"]["p50"] < 1


def test_tensorrt_fails_the_launch_rather_than_fall_back():
    status, output = launch("localize.launch.py", runtime="tensorrt")  # this environment has none
    assert status != 0
    assert "runtime is tensorrt" in output


def test_a_ros1_bag_without_truth_and_with_a_corrupt_frame_in_real_time_on_a_named_domain(tmp_path):
    source, old = short_drive(tmp_path / "new", corrupt=2), tmp_path / "old.bag"
    convert([source], old, "mcap", 8, None, "file", None, None, (), (), (), ())
    domain = os.environ.get("ROS_DOMAIN_ID") or 0
    output, topics, ticks = replay_beside_a_vehicle(
        tmp_path, bag=old, rate=0.5, min_confidence=0.5, domain=domain
    )
    assert ticks
    assert topics >= {"/panoloc/fix", "/camera/image_raw/compressed"}
    assert "a report needs a NavSatFix topic" in output
    assert [row["problem"][:9] or row["status"] for row in rows(tmp_path / "out")] == ["fix"] * 2 + [
        "bad frame"
    ] + ["fix"] * 3


def test_a_bag_that_cannot_be_read_fails_the_launch(tmp_path):
    (tmp_path / "a.mcap").write_text("not a bag")
    status, output = launch("replay.launch.py", bag=tmp_path / "a.mcap", out=tmp_path / "out")
    assert status != 0
    assert "a.mcap: cannot read the bag" in output


def test_a_setting_in_one_nodes_section_holds_for_the_pipeline(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "/panoloc/retrieval:\n  ros__parameters:\n    min_confidence: 1.0\n"
        f"/panoloc/player:\n  ros__parameters:\n    out: {tmp_path / 'out'}\n"
        '/**:\n  ros__parameters:\n    min_confidence: 0.5\n    cameras: ""\n'
    )
    status, output = launch(
        "replay.launch.py", bag=short_drive(tmp_path / "bag"), config=tmp_path / "mine.yaml"
    )
    assert status == 0, output
    sure = [row["status"] for row in rows(tmp_path / "out") if 0.5 < float(row["confidence"]) < 1]
    assert set(sure) == {"no_fix"}
