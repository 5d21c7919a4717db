"""What the nodes share: the core's configuration as parameters, the map, and timers on the wall clock."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import Field
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import NameValidationException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node

from panoloc_core.config import Config
from panoloc_core.errors import PanolocError, explain
from panoloc_core.maps.map import Map, read_manifest
from panoloc_ros.main import OVERRIDE

_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides.")


class NodeConfig(Config):
    map: str = Field(min_length=1, description="The map's folder, from 'panoloc map build'")


class _ToRos(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._logger.warning(record.getMessage())
        else:
            self._logger.info(record.getMessage())


class PanolocNode(Node):
    finished = False

    def __init__(self, name: str) -> None:
        super().__init__(name, namespace="panoloc", automatically_declare_parameters_from_overrides=True)
        self._wall_clock = Clock(clock_type=ClockType.STEADY_TIME)
        # Topics are looked for, and relative names resolved, in the namespace that holds panoloc's.
        self.scope: str = self.get_namespace().rpartition("/")[0]
        core = logging.getLogger("panoloc_core")
        core.setLevel(logging.INFO)
        core.addHandler(_ToRos(self))

    def configure(self, settings: type[NodeConfig]) -> Any:
        """Check the parameters, a misspelt name too, and declare them with descriptions and ranges."""
        given = {
            name: p.value
            for name, p in self.get_parameters_by_prefix("").items()
            if not name.startswith(_OF_ROS)
        }
        overrides = {name.removeprefix(OVERRIDE): v for name, v in given.items() if name.startswith(OVERRIDE)}
        config = settings(
            **{name: v for name, v in given.items() if not name.startswith(OVERRIDE)} | overrides
        )
        for name in given:
            self.undeclare_parameter(name)
        for name, schema in settings.model_json_schema()["properties"].items():
            self.declare_parameter(name, getattr(config, name), _descriptor(schema), ignore_override=True)
        self.map = Map.open(Path(config.map).expanduser())
        return config

    def follow_map(self, use: Callable[[Map], None]) -> None:
        """Use the map, and each one that is built in its place. So do the other node and its restarts."""

        def check() -> None:
            try:
                if read_manifest(path := self.map.folder.parent).data != self.map.folder.name:
                    use(new := Map.open(path))
                    self.map = new
                    self.get_logger().info(f"{path} was built anew; using the new map")
            except (PanolocError, OSError) as error:
                self.get_logger().warning(
                    f"Keeping the map that is open: {error}", throttle_duration_sec=60.0
                )

        use(self.map)
        self.every(2.0, check)

    def outside_topic(self, setting: str, name: str) -> str:
        try:
            return str(
                self.resolve_topic_name(
                    expand_topic_name(name, "panoloc", self.scope or "/"), only_expand=True
                )
            )
        except (NameValidationException, RuntimeError, ValueError) as error:
            raise PanolocError(f"bad setting: {setting}: {explain(error)}") from error

    def published_types(self, package: str, scope: str = "") -> dict[str, str]:
        """The topics under `scope` on which someone publishes a type of that package."""
        topics = ((topic, kinds[0]) for topic, kinds in self.get_topic_names_and_types())
        return {
            topic: kind
            for topic, kind in topics
            if kind.startswith(package) and topic.startswith(f"{scope}/") and self.count_publishers(topic)
        }

    def every(self, period_s: float, callback: Callable[[], object]) -> None:
        """On the wall clock, which goes on while simulated time stands still or runs backwards."""
        self.create_timer(period_s, callback, clock=self._wall_clock)


def _descriptor(schema: dict[str, Any]) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=schema["description"], read_only=True)
    if schema["type"] == "integer":
        descriptor.integer_range = [
            IntegerRange(from_value=schema["minimum"], to_value=schema["maximum"], step=1)
        ]
    elif schema["type"] == "number":
        limits = FloatingPointRange(from_value=float(schema["minimum"]), to_value=float(schema["maximum"]))
        descriptor.floating_point_range = [limits]
    return descriptor
