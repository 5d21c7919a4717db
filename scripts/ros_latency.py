"""Image-to-fix latency and memory of the live nodes under 720p at 30 Hz, beside the core's own latency.

    PANOLOC_DEMO=panoloc-demo scripts/with_ros.sh python scripts/ros_latency.py MINUTES

This process is the camera. FASTRTPS_DEFAULT_PROFILES_FILE applies to it alone.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import psutil
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import Image, NavSatFix

from panoloc_core import Localizer
from panoloc_core.inputs.images import read_rgb
from panoloc_core.inputs.messages import decode_image, stamp_ns
from panoloc_core.town import bag
from panoloc_ros.status import read_result

sys.path.insert(0, str(Path(__file__).parents[1] / "test/ros"))
from vehicle import DEMO, FRONT, Vehicle, launch_command, live, raw_image

PERIOD_S = 1 / 30
CAMERA = FRONT.resized(1280, 720)
WARM_UP = 10


def make_images() -> list[Image]:
    frames = (cv2.resize(read_rgb(path), CAMERA.size) for path in sorted(DEMO.glob("town/drive/*.jpg"))[:20])
    return [raw_image(live(bag.header(0, "camera_optical")), rgb[..., ::-1], "bgr8") for rgb in frames]


def core_ms() -> list[float]:
    localizer, times = Localizer.open(DEMO / "map"), []
    for image in make_images() * 30:
        start = time.perf_counter()
        localizer.localize(decode_image(image), CAMERA)
        times.append(1000 * (time.perf_counter() - start))
    return times[WARM_UP:]


class Rig:
    """Publishes the camera, and times each fix from the moment before its image was published."""

    def __init__(self) -> None:
        self.total_ms: dict[int, float] = {}
        self._stage_ms: dict[int, dict[str, float]] = {}
        self._images, self._car = make_images(), Vehicle()
        self._car.mount("camera")
        self._info = self._car.messages("camera", decode_image(self._images[0]), CAMERA)[0]
        for subscription in list(self._car.subscriptions):
            self._car.destroy_subscription(subscription)
        self._car.create_subscription(NavSatFix, "/panoloc/fix", self._on_fix, 10)
        self._car.create_subscription(DiagnosticArray, "/panoloc/result", self._on_result, 10)
        self._car.create_timer(PERIOD_S, self._shoot)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._car)

    def run_until(self, done: Callable[[], bool]) -> None:
        while not done():
            self._executor.spin_once(timeout_sec=0.1)

    def stages(self) -> list[dict[str, float]]:
        timed = [
            (ms, self._stage_ms[stamp]) for stamp, ms in self.total_ms.items() if stamp in self._stage_ms
        ]
        return [stages | {"transport": ms - sum(stages.values())} for ms, stages in timed[WARM_UP:]]

    def _shoot(self) -> None:
        image = self._images[int(time.monotonic() / PERIOD_S) % len(self._images)]
        image.header.stamp.sec, image.header.stamp.nanosec = divmod(time.time_ns(), 10**9)
        self._car.send("/camera/image_raw", image, 1)
        self._car.send("/camera/camera_info", self._info)

    def _on_fix(self, fix: NavSatFix) -> None:
        self.total_ms[stamp_ns(fix.header)] = (time.time_ns() - stamp_ns(fix.header)) / 1e6

    def _on_result(self, result: DiagnosticArray) -> None:
        self._stage_ms[stamp_ns(result.header)] = read_result(result)[2]


def main(minutes: float) -> None:
    rclpy.init()
    rig = Rig()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        cores = {"core, idle machine": pool.submit(core_ms).result()}
        rig.run_until((beside := pool.submit(core_ms)).done)
        cores["core, beside the camera"] = beside.result()

    environment = {name: value for name, value in os.environ.items() if not name.startswith("FASTRTPS")}
    with subprocess.Popen(
        launch_command("localize.launch.py"), stdin=subprocess.DEVNULL, env=environment
    ) as launch:
        try:
            start_s = time.monotonic()
            for minute in np.linspace(0, minutes, 11)[1:]:
                rig.run_until(lambda end_s=start_s + 60 * minute: time.monotonic() > end_s)
                nodes = psutil.Process(launch.pid).children()
                memory = " and ".join(f"{node.memory_info().rss / 1e6:.1f}" for node in nodes)
                print(f"{minute:.1f} min: {len(rig.total_ms)} fixes, {memory} MB", flush=True)
        finally:
            launch.send_signal(signal.SIGINT)

    rows = rig.stages()
    print(
        "median stages:",
        ", ".join(f"{name} {np.median([row[name] for row in rows]):.1f}" for name in rows[0]),
    )
    ours = np.percentile([sum(row.values()) - row["wait"] for row in rows], [50, 99])
    print(f"median and p99: nodes, less the wait: {ours.round(1)} ms")
    for name, times in cores.items():
        own = np.percentile(times, [50, 99])
        print(f"median and p99: {name}: {own.round(1)} ms, ratios {(ours / own).round(2)}")


if __name__ == "__main__":
    main(float(sys.argv[1]))
