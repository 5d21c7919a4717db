"""Image-to-fix latency and memory of the live nodes under 720p at 30 Hz, beside the core's own latency.

PANOLOC_DEMO=panoloc-demo scripts/with_ros.sh python scripts/ros_latency.py MINUTES
"""

import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import NavSatFix

from panoloc_core import Localizer
from panoloc_core.inputs.images import read_rgb
from panoloc_core.inputs.messages import decode_image, stamp_ns
from panoloc_core.town import bag
from panoloc_ros.status import read_result

sys.path.insert(0, str(Path(__file__).parents[1] / "test/ros"))
from vehicle import DEMO, FRONT, Vehicle, launch_command, live, raw_image

PERIOD_S = 1 / 30
CAMERA = FRONT.resized(1280, 720)


def core_ms(images: list[object]) -> list[float]:
    localizer, times = Localizer.open(DEMO / "map"), []
    for image in images * 15:
        start = time.perf_counter()
        localizer.localize(decode_image(image), CAMERA)
        times.append(1000 * (time.perf_counter() - start))
    return times[10:]


def node_ms(images: list[object], minutes: float, launch: psutil.Process) -> list[float]:
    """From publishing an image to receiving its fix, less the time that it waited for the worker."""
    car, node, executor = Vehicle(), rclpy.create_node("stopwatch"), SingleThreadedExecutor()
    car.mount("camera")
    info = car.messages("camera", decode_image(images[0]), CAMERA)[0]
    for subscription in list(car.subscriptions):
        car.destroy_subscription(subscription)
    total_ms, wait_ms = {}, {}

    def on_fix(fix: NavSatFix) -> None:
        total_ms[stamp_ns(fix.header)] = (time.time_ns() - stamp_ns(fix.header)) / 1e6

    def on_result(result: DiagnosticArray) -> None:
        wait_ms[stamp_ns(result.header)] = read_result(result)[2].get("wait", 0)

    def shoot() -> None:
        image = images[int(time.monotonic() / PERIOD_S) % len(images)]
        image.header.stamp.sec, image.header.stamp.nanosec = divmod(time.time_ns(), 10**9)
        car.send("/camera/image_raw", image, 1)
        car.send("/camera/camera_info", info)

    node.create_subscription(NavSatFix, "/panoloc/fix", on_fix, 10)
    node.create_subscription(DiagnosticArray, "/panoloc/result", on_result, 10)
    node.create_timer(PERIOD_S, shoot)
    executor.add_node(node)
    start_s = time.monotonic()
    for part in range(1, 11):
        while time.monotonic() < start_s + 6 * minutes * part:
            executor.spin_once(timeout_sec=0.1)
        memory = " and ".join(f"{child.memory_info().rss / 1e6:.1f}" for child in launch.children())
        print(f"{minutes * part / 10:.1f} min: {len(total_ms)} fixes, {memory} MB", flush=True)
    return [total_ms[stamp] - wait_ms[stamp] for stamp in total_ms if stamp in wait_ms][10:]


def main() -> None:
    rclpy.init()
    frames = (cv2.resize(read_rgb(path), CAMERA.size) for path in sorted(DEMO.glob("town/drive/*.jpg"))[:20])
    images = [raw_image(live(bag.header(0, "camera_optical")), rgb[..., ::-1], "bgr8") for rgb in frames]
    core = core_ms(images)
    with subprocess.Popen(launch_command("localize.launch.py"), stdin=subprocess.DEVNULL) as launch:
        try:
            nodes = node_ms(images, float(sys.argv[1]), psutil.Process(launch.pid))
        finally:
            launch.send_signal(signal.SIGINT)
    core += core_ms(images)
    for name, rank in (("median", 50), ("p99", 99)):
        ours, own = np.percentile(nodes, rank), np.percentile(core, rank)
        print(f"{name}: nodes {ours:.1f} ms, core {own:.1f} ms, ratio {ours / own:.2f}")


main()
