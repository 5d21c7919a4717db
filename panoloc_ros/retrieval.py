"""The retrieval node. Callbacks only keep each camera's newest frame; one worker takes them in turn."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image, PointCloud2
from tf2_ros import Buffer, TransformListener

from panoloc_core.errors import PanolocError, about
from panoloc_core.estimation.retrieval import Retriever
from panoloc_core.evaluate.pictures import fit_height
from panoloc_core.inputs.messages import decode_image
from panoloc_core.inputs.topics import choose_cameras, image_topics
from panoloc_core.labels import MASK_COLOURS
from panoloc_core.maps.map import Map
from panoloc_core.runtime.cuda import GpuError
from panoloc_core.stopwatch import Stopwatch
from panoloc_ros import handoff
from panoloc_ros.cameras import Arrival, CameraInput, NotReadyError
from panoloc_ros.clouds import to_image
from panoloc_ros.node import NodeConfig, PanolocNode
from panoloc_ros.status import ERROR, Diagnostics, Health, result_message

_PATIENCE_S = 1.0  # how long a frame waits for its calibration or transform
_VERIFY_TIMEOUT_S = 0.2
_ENCODINGS = {"mask": "mono8", "mask_color": "rgb8", "depth": "32FC1"}


class RetrievalNode(PanolocNode):
    def __init__(self) -> None:
        super().__init__("retrieval")
        self._config: NodeConfig = self.configure(NodeConfig)
        self.follow_map(self._use_map)
        self._wanted = [self.outside_topic("cameras", topic) for topic in self._config.camera_topics]
        self._cameras: dict[str, CameraInput] = {}
        self._images_seen: list[str] = []
        self._transforms = Buffer()
        self._listener = TransformListener(self._transforms, self)
        self._candidates = self.create_publisher(PointCloud2, "candidates", handoff.QUEUE)
        self._features = self.create_publisher(PointCloud2, "features", handoff.QUEUE)
        self._results = self.create_publisher(DiagnosticArray, "result", 10)
        self._pictures = {name: self.create_publisher(Image, name, 2) for name in _ENCODINGS}
        self._diagnostics = Diagnostics(self)
        self._debug_topic = self.resolve_topic_name("debug_image")
        self._work, self._verified = threading.Event(), threading.Event()
        self.create_subscription(DiagnosticArray, "result", lambda _: self._verified.set(), 1, raw=True)
        self._pool = ThreadPoolExecutor(1)
        self._worker = self._pool.submit(self._serve)
        self.every(0.25, self._find_cameras)
        self.every(1.0, self._report)

    def destroy_node(self) -> None:
        self.finished = True
        self._pool.shutdown()
        super().destroy_node()

    def _use_map(self, map_: Map) -> None:
        self._retriever = Retriever(map_, self._config)

    def _find_cameras(self) -> None:
        own = {self._debug_topic, *map(self.resolve_topic_name, _ENCODINGS)}
        types = {
            topic: kind for topic, kind in self.published_types("sensor_msgs/").items() if topic not in own
        }
        self._images_seen = list(image_topics(types))
        in_scope = {topic: kind for topic, kind in types.items() if topic.startswith(f"{self.scope}/")}
        chosen = {
            camera.image: camera
            for camera in choose_cameras(types if self._wanted else in_scope, self._wanted)
        }
        # A camera that has gone stays, to be reported, unless another of its topics takes its place.
        infos, cameras = {camera.info for camera in chosen.values()}, dict(self._cameras)
        for topic, camera in self._cameras.items():
            if topic not in chosen and (camera.topics.info in infos or topic in types):
                cameras.pop(topic).close()
        for topic in chosen.keys() - cameras.keys():
            cameras[topic] = CameraInput(self, chosen[topic], self._work.set)
        self._cameras = cameras
        for camera in cameras.values():
            camera.connect()

    def _report(self) -> None:
        if self._worker.done():
            self._worker.result()  # a bug in the worker ends the node, and the launch restarts it
        parts = {topic: camera.health(self._config.max_latency_s) for topic, camera in self._cameras.items()}
        if not parts.keys() & set(self._images_seen):
            found = ", ".join(self._images_seen) or "none"
            parts["cameras"] = Health(
                ERROR, f"no images: no camera is publishing; the image topics are: {found}"
            )
        self._diagnostics.publish(parts)

    def _serve(self) -> None:
        while not self.finished:
            self._work.wait(0.05)
            self._work.clear()
            for camera in sorted(self._cameras.values(), key=lambda one: one.served_s):
                if camera.newest:
                    self._take(camera, camera.newest.pop())

    def _take(self, camera: CameraInput, arrival: Arrival) -> None:
        camera.served_s = time.monotonic()
        try:
            self._retrieve(camera, arrival)
        except GpuError as error:  # no fault of the frame or the set-up: the launch restarts the node
            raise RuntimeError(error) from error
        except PanolocError as error:
            camera.problem = str(error)
            if isinstance(error, NotReadyError) and camera.served_s - arrival.at_s < _PATIENCE_S:
                camera.newest.insert(0, arrival)
                del camera.newest[:-1]  # unless a newer one has come
            else:
                self._results.publish(
                    result_message(arrival.message.header, camera.topics.image, str(error), {})
                )
        else:
            camera.problem, camera.work_s = "", time.monotonic() - camera.served_s
            camera.used += 1
            # One frame in flight: if the stages overlap, they take each other's cores and latency doubles.
            self._verified.wait(_VERIFY_TIMEOUT_S)

    def _retrieve(self, camera: CameraInput, arrival: Arrival) -> None:
        watch, retriever = Stopwatch(), self._retriever
        watch.ms["wait"] = 1000 * (camera.served_s - arrival.at_s)
        with watch("decode"):
            image = arrival.message
            lens = camera.camera(image, self._transforms, self._config.base_frame)
        with about("bad frame"):
            with watch("decode"):
                rgb = decode_image(image)
            retrieval = retriever.retrieve(rgb, lens, watch)
        preview = (
            fit_height(rgb, handoff.PREVIEW_HEIGHT) if self.count_subscribers(self._debug_topic) else None
        )
        frame = handoff.Handoff(image.header, camera.topics.image, retrieval, watch.ms, preview)
        candidates, features = handoff.to_messages(frame, retriever.map, self._config.map_frame)
        self._verified.clear()
        self._candidates.publish(candidates)
        self._features.publish(features)
        if scene := retrieval.scene:
            pictures = {"mask": scene.mask, "mask_color": MASK_COLOURS[scene.mask], "depth": scene.depth_m}
            for name, publisher in self._pictures.items():
                if publisher.get_subscription_count():
                    publisher.publish(to_image(image.header, pictures[name], _ENCODINGS[name]))
