"""What the launch files share. It needs only ROS's own packages: the nodes check the settings."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, RegisterEventHandler, Shutdown
from launch.conditions import IfCondition
from launch.event_handlers import OnProcessExit
from launch.logging import get_logger
from launch.substitutions import LaunchConfiguration, TextSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext
from panoloc_core.parameter_files import ParameterFile, ParameterFileError
from panoloc_ros.main import BAD_SETUP, OVERRIDE

CONFIG = Path(get_package_share_directory("panoloc"), "config")
SETTINGS = tuple(yaml.safe_load((CONFIG / "panoloc.yaml").read_bytes())["/**"]["ros__parameters"])

_Values = dict[str, Any]


def arguments() -> list[DeclareLaunchArgument]:
    return [
        DeclareLaunchArgument("map", description="The map's folder"),
        DeclareLaunchArgument(
            "config", default_value=str(CONFIG / "panoloc.yaml"), description="A parameter file"
        ),
        DeclareLaunchArgument("rviz", default_value="false", description="Also start RViz"),
        *(
            DeclareLaunchArgument(name, default_value="", description="Overrides the parameter file")
            for name in SETTINGS
        ),
    ]


def _from_file(context: LaunchContext, node: str, overridden: Collection[str]) -> tuple[list[str], _Values]:
    """The parameter file, if ROS can take it as it is, and the settings that it has for a node."""
    path = Path(context.launch_configurations["config"]).expanduser()
    if not path.is_file():
        raise RuntimeError(f"{path}: no such parameter file")
    try:
        file = ParameterFile(path, SETTINGS, context.launch_configurations.get("ros_namespace", ""))
        values = file.values(node, overridden)
    except ParameterFileError as error:
        raise RuntimeError(f"{path}: {error}") from error
    if file.unused and node == "retrieval":  # once a launch
        get_logger("panoloc").warning(
            f"{path}: not using the sections for other nodes: {', '.join(file.unused)}"
        )
    return [str(path)] if file.has_sections else [], values


def parameters(context: LaunchContext, node: str, *names: str) -> list[Any]:
    """The parameter file, then its settings and the launch arguments as text for the node to convert.

    ROS alone would give a node only its own sections, and so lose a setting that another node acts on.
    """
    arguments = context.launch_configurations
    given = {name: arguments[name] for name in ("map", *SETTINGS, *names) if arguments[name]}
    files, values = _from_file(context, node, (*given, "use_sim_time"))
    texts = {
        OVERRIDE + name: ParameterValue(TextSubstitution(text=str(value)), value_type=str)
        for name, value in (values | given).items()
    }
    return [*files, texts]


def uses_sim_time(context: LaunchContext) -> bool:
    """By the launch argument, or else by the parameter file."""
    if context.launch_configurations["use_sim_time"]:
        return bool(IfCondition(LaunchConfiguration("use_sim_time")).evaluate(context))
    _, values = _from_file(context, "verification", SETTINGS)
    return values.get("use_sim_time") is True


def _stop_on_bad_setup(event: Any, _: LaunchContext) -> None:
    if event.returncode == BAD_SETUP:
        raise RuntimeError(f"{event.process_name} cannot run; its message above says why")


def stop_when_done(event: Any, _: LaunchContext) -> Shutdown:
    if event.returncode:
        raise RuntimeError(f"{event.process_name} failed; its message above says why")
    return Shutdown(reason="the bag has ended")


def panoloc_node(executable: str, node_parameters: list[Any], **options: Any) -> Node:
    return Node(
        package="panoloc",
        executable=executable,
        namespace="panoloc",
        parameters=node_parameters,
        output="screen",
        **options,
    )


def stages(context: LaunchContext, use_sim_time: bool, env: dict[str, str] | None = None) -> list[Any]:
    """The two nodes, each restarted if it dies, and RViz if it was asked for. `env` replaces the launch's."""
    clock = {"use_sim_time": use_sim_time}
    nodes = [
        panoloc_node(
            f"{name}_node", [*parameters(context, name), clock], respawn=True, respawn_delay=1.0, env=env
        )
        for name in ("retrieval", "verification")
    ]
    watchers = [
        RegisterEventHandler(OnProcessExit(target_action=node, on_exit=_stop_on_bad_setup)) for node in nodes
    ]
    layout = ["-d", str(CONFIG / "panoloc.rviz")]
    viewer = Node(
        package="rviz2",
        executable="rviz2",
        arguments=layout,
        parameters=[clock],
        env=env,
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return [*watchers, *nodes, viewer]
