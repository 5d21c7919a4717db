"""What the retrieval node hands to the verification node: a frame's candidates and its features."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
from builtin_interfaces.msg import Time
from message_filters import SimpleFilter, Subscriber, TimeSynchronizer
from pydantic import TypeAdapter
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError
from panoloc_core.estimation.retrieval import Candidates, Retrieval
from panoloc_core.features.keypoints import Keypoints
from panoloc_core.geometry import grid
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.mounting import Placement
from panoloc_core.maps import landmarks
from panoloc_core.maps.map import Map
from panoloc_core.maps.schema import MODALITIES
from panoloc_ros.clouds import from_cloud, to_cloud
from panoloc_ros.node import PanolocNode
from panoloc_ros.poses import panorama_points

QUEUE = 4
STAGES = ("wait", "decode", "warp", "backbone", "scene", "keypoints", "search", "places")
PREVIEW_HEIGHT = 180
_CAMERA = TypeAdapter(Camera)

Columns = dict[str, Array]


@dataclass(frozen=True)
class Handoff:
    header: Header  # the image's
    camera: str  # its topic
    retrieval: Retrieval
    ms: dict[str, float]
    preview: Array | None  # the frame, small, while someone watches the debug image


def to_messages(handoff: Handoff, map_: Map, map_frame: str) -> tuple[PointCloud2, PointCloud2]:
    retrieval, found = handoff.retrieval, handoff.retrieval.candidates
    ticket = np.array([divmod(time.monotonic_ns(), 10**9)], np.uint32)
    candidates = to_cloud(
        Header(stamp=handoff.header.stamp, frame_id=map_frame),
        **panorama_points(map_, found.panoramas),
        window=found.windows.astype(np.int32),
        similarity=found.similarities,
        ticket=ticket.repeat(len(found.panoramas), axis=0),
    )
    features = to_cloud(
        handoff.header,
        tokens=retrieval.tokens[None],
        descriptor=retrieval.descriptor[None],
        keypoints=_packed(retrieval.keypoints)[None],
        centre_deg=np.array([retrieval.centre_deg]),
        grid=np.array([[*grid.GRIDS.values()].index(retrieval.grid)], np.uint8),
        lens=np.frombuffer(_CAMERA.dump_json(retrieval.camera), np.uint8)[None],
        ms=np.array([[handoff.ms[stage] for stage in STAGES]]),
        ticket=ticket,
        map=np.array([map_.fingerprint], np.uint32),
        camera=np.frombuffer(handoff.camera.encode(), np.uint8)[None],
        **retrieval.embeddings,
        **({} if retrieval.code is None else {"code": retrieval.code[None]}),
        **({} if handoff.preview is None else {"preview": handoff.preview[None]}),
    )
    return candidates, features


def _packed(keypoints: Keypoints | None) -> Array:
    """A row each, after a row of zeros, because a cloud's field cannot be empty."""
    rows = [np.hstack([keypoints.angles_deg, keypoints.descriptors])] if keypoints else []
    return np.vstack([np.zeros((1, 2 + landmarks.WIDTH), np.float32), *rows])


class HandoffListener:
    """Joins the two messages of each frame.

    The join is by their ticket, a time on the retrieval node's steady clock. Stamps would not do:
    synchronized cameras share them, and after a jump backwards the synchronizer drops the newest.
    """

    def __init__(
        self, node: PanolocNode, on_frame: Callable[[Handoff], None], on_problem: Callable[[str], None]
    ) -> None:
        self._node, self._on_frame, self._on_problem = node, on_frame, on_problem
        self._inputs = {topic: SimpleFilter() for topic in ("candidates", "features")}
        for topic in self._inputs:
            Subscriber(node, PointCloud2, topic, qos_profile=QUEUE).registerCallback(self._on_cloud, topic)
        self._join = TimeSynchronizer(list(self._inputs.values()), 4 * QUEUE)
        self._join.registerCallback(self._on_pair)

    def _on_cloud(self, cloud: PointCloud2, topic: str) -> None:
        try:
            columns = from_cloud(cloud)
            sec, nanosec = columns["ticket"][0].tolist()
        except (KeyError, IndexError, ValueError):
            self._on_problem(f"a message on {topic} is not from the retrieval node")
            return
        ticket = Header(stamp=Time(sec=sec, nanosec=nanosec))
        self._inputs[topic].signalMessage(SimpleNamespace(header=ticket, columns=columns, image=cloud.header))

    def _on_pair(self, candidates: SimpleNamespace, features: SimpleNamespace) -> None:
        try:
            self._on_frame(self._handoff(features.image, candidates.columns, features.columns))
        except PanolocError as error:
            self._on_problem(str(error))

    def _handoff(self, header: Header, candidates: Columns, features: Columns) -> Handoff:
        frame = {name: values[0] for name, values in features.items()}
        if frame["map"][0] != self._node.map.fingerprint:
            raise PanolocError("the two nodes have different maps")
        camera = _CAMERA.validate_json(frame["lens"].tobytes())
        retrieval = Retrieval(
            frame["tokens"].reshape(grid.ROWS, -1, self._node.map.database.token_width),
            float(frame["centre_deg"][0]),
            frame["descriptor"],
            Keypoints(*np.hsplit(frame["keypoints"].reshape(-1, 2 + landmarks.WIDTH)[1:], [2])),
            Candidates(*(candidates[name][:, 0] for name in ("panorama", "window", "similarity"))),
            [*grid.GRIDS.values()][frame["grid"][0]],
            replace(camera, placement=camera.placement or Placement()),
            {name: features[name] for name in MODALITIES if name in features},
            frame.get("code"),
        )
        preview = frame["preview"].reshape(PREVIEW_HEIGHT, -1, 3) if "preview" in frame else None
        ms = dict(zip(STAGES, frame["ms"].tolist(), strict=True))
        return Handoff(header, frame["camera"].tobytes().decode(), retrieval, ms, preview)
