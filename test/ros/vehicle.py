"""A vehicle in the town, made of real publishers, and a listener to all that panoloc says."""

import importlib.util
import itertools
import os
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from rosidl_runtime_py.utilities import get_message
from sensor_msgs.msg import Image, NavSatFix, PointCloud2

from panoloc_core import Camera, Placement
from panoloc_core.inputs.images import encode_jpeg
from panoloc_core.inputs.messages import stamp_ns
from panoloc_core.town import bag

ROOT = Path(__file__).parents[2]
DEMO = Path(os.environ["PANOLOC_DEMO"])
HAS_GEOPOSE = importlib.util.find_spec("geographic_msgs") is not None
ARGUMENTS = {"map": str(DEMO / "map"), "publish_geopose": str(HAS_GEOPOSE).lower()}
LATCHED = QoSProfile(depth=20, durability=DurabilityPolicy.TRANSIENT_LOCAL)
FRONT = replace(Camera.from_hfov(90).resized(640, 360), placement=Placement(up_m=1.8))
_APART_NS = 10**13
_STARTS_NS = itertools.count(bag.START_NS, _APART_NS)


def launch_command(file, **arguments):
    words = (f"{name}:={value}" for name, value in (ARGUMENTS | arguments).items())
    return [sys.executable, ROOT / "scripts/ros2_launch.py", file, *words]


def launch(file, **arguments):
    command = launch_command(file, **arguments)
    run = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    return run.returncode, run.stdout


def live(recorded):
    kind = recorded.__msgtype__
    return deserialize_message(bytes(bag.TYPES.serialize_cdr(recorded, kind)), get_message(kind))


def raw_image(header, pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1), ((0, 0), (0, padding)))
    image = Image(
        header=header, height=len(pixels), width=pixels.shape[1], encoding=encoding, step=rows.shape[1]
    )
    image.data.frombytes(rows.tobytes())
    return image


class Vehicle(Node):
    def __init__(self):
        super().__init__("vehicle")
        self.heard = defaultdict(list)
        self.health = {}
        self.time_ns = self._start_ns = next(_STARTS_NS)
        self._outlets, self._links = {}, {}
        self.listen("fix", NavSatFix)
        self.listen("pose", PoseWithCovarianceStamped)
        self.listen("result", DiagnosticArray)
        self.listen("candidates", PointCloud2)
        if HAS_GEOPOSE:
            self.listen("geopose", get_message("geographic_msgs/msg/GeoPoseStamped"))
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def listen(self, topic, kind, qos=100):
        def hear(message):
            """But not a late answer to the test before."""
            time_ns = stamp_ns(message.header) if hasattr(message, "header") else 0
            if not time_ns or abs(time_ns - self._start_ns) < _APART_NS / 2:
                self.heard[topic].append(message)

        return self.create_subscription(kind, f"/panoloc/{topic}", hear, qos)

    def _on_diagnostics(self, array):
        self.health |= {status.name.split(": ")[1]: status.message for status in array.status}

    def send(self, topic, message, qos=10):
        if topic not in self._outlets:
            self._outlets[topic] = self.create_publisher(type(message), topic, qos)
        self._outlets[topic].publish(message)

    def mount(self, name, camera=FRONT):
        message = live(bag.mounting_record(name, camera)[2])
        self._links[name] = message.transforms[0]
        message.transforms = list(self._links.values())
        self.send("/tf_static", message, LATCHED)

    def messages(self, name, rgb, camera=FRONT):
        """The camera_info and the compressed image, at the vehicle's time."""
        return [live(m) for _, _, m in bag.camera_records(name, self.time_ns, camera, encode_jpeg(rgb, 92))]

    def shoot(self, name, rgb, camera=FRONT, raw=None, qos=10):
        """Publish a frame: compressed, or with `raw`, what that makes of the header."""
        info, image = self.messages(name, rgb, camera)
        self.send(f"/{name}/camera_info", info, qos)
        if raw:
            self.send(f"/{name}/image_raw", raw(image.header), qos)
        else:
            self.send(f"/{name}/image_raw/compressed", image, qos)

    def at_now(self, topic):
        return [message for message in self.heard[topic] if stamp_ns(message.header) == self.time_ns]

    def spin(self, duration_s):
        end_s = time.monotonic() + duration_s
        while time.monotonic() < end_s:
            rclpy.spin_once(self, timeout_sec=0.005)

    def until(self, condition, repeat=lambda: None, timeout_s=90):
        end_s = time.monotonic() + timeout_s
        while not (outcome := condition()):
            assert time.monotonic() < end_s, f"timed out; diagnostics: {self.health}"
            repeat()
            self.spin(0.25)
        return outcome

    def answer(self, topic, *frame, **options):
        """Send a frame with a new stamp until `topic` answers it."""
        self.time_ns += bag.PERIOD_NS
        return self.until(lambda: self.at_now(topic), lambda: self.shoot(*frame, **options))[-1]

    def until_health(self, part, cause, repeat=lambda: None):
        self.health.clear()
        return self.until(lambda: self.health.get(part, "").startswith(cause) and self.health[part], repeat)
