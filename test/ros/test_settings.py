import os
import signal
import subprocess

import pytest
import rclpy
from nav_msgs.msg import Odometry
from vehicle import DEMO, Vehicle, launch, launch_command

from launch import LaunchContext
from panoloc_core import Moment
from panoloc_core.inputs.images import read_rgb
from panoloc_ros.launching import uses_sim_time
from panoloc_ros.node import NodeConfig
from panoloc_ros.odometry import OdometryOutput


@pytest.mark.parametrize(
    ("arguments", "file", "message"),
    [
        (
            {"min_confidence": 90},
            "min_confidence: 0.5",
            "min_confidence: Input should be less than or equal to 1",
        ),
        ({}, "min_confidense: 0.5", "min_confidense: Extra inputs are not permitted"),
        ({"map": "/absent"}, "threads: 1", "/absent: not a map"),
        ({}, "threads: [", "parse"),
        ({"cameras": "/a?b"}, "threads: 1", "bad setting: cameras"),
    ],
)
def test_a_wrong_setting_stops_the_launch(tmp_path, arguments, file, message):
    (tmp_path / "mine.yaml").write_text(f"/**:\n  ros__parameters:\n    {file}\n")
    status, output = launch("localize.launch.py", config=tmp_path / "mine.yaml", **arguments)
    assert status != 0
    assert message in output


def test_named_cameras_too_slow_and_ctrl_c_from_a_terminal():
    command = launch_command(
        "localize.launch.py", cameras="chosen/image_raw", max_latency_s=0.001, min_confidence=0
    )
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, start_new_session=True
    )
    rclpy.init()
    car, rgb = Vehicle(), read_rgb(DEMO / "town/drive/0001.jpg")
    try:
        for name in ("chosen", "other"):
            car.mount(name)

        def shoot():
            car.shoot("chosen", rgb)
            car.shoot("other", rgb)

        car.until_health("fixes", "too slow", shoot)
        car.until_health("/chosen/image_raw/compressed", "too slow", shoot)
        assert {result.status[0].name for result in car.heard["result"]} == {"/chosen/image_raw/compressed"}
    finally:
        car.destroy_node()
        rclpy.shutdown()
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate(timeout=90)[0]
    assert process.returncode == 0
    assert output.count("process has finished cleanly") == 2, output


def test_nodes_that_disagree_stop_the_launch(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "/panoloc/retrieval:\n  ros__parameters:\n    track: true\n"
        "/panoloc/verification:\n  ros__parameters:\n    track: false\n"
    )
    status, output = launch("localize.launch.py", config=tmp_path / "mine.yaml")
    assert status != 0
    assert "track is True under /panoloc/retrieval but False under /panoloc/verification" in output


@pytest.mark.parametrize(
    ("in_file", "argument", "expected"), [("true", "", True), ("true", "false", False), ("false", "", False)]
)
def test_the_file_chooses_the_clock_unless_the_argument_does(tmp_path, in_file, argument, expected):
    (file := tmp_path / "mine.yaml").write_text(f"/**:\n  ros__parameters:\n    use_sim_time: {in_file}\n")
    context = LaunchContext()
    context.launch_configurations.update(config=str(file), use_sim_time=argument)
    assert uses_sim_time(context) is expected


@pytest.mark.parametrize(
    ("track", "publish_tf", "warns"), [(True, False, True), (False, False, False), (False, True, True)]
)
def test_without_tracking_the_continuous_pose_is_missed_only_if_it_was_asked_for(track, publish_tf, warns):
    rclpy.init()
    node = rclpy.create_node("untracked")
    try:
        output = OdometryOutput(node, NodeConfig(map="any", track=track, publish_tf=publish_tf))
        output.on_odometry(Odometry(), Moment(1, (0, 0, 0)))
        assert bool(output.health()) == warns
    finally:
        node.destroy_node()
        rclpy.shutdown()
