"""What the launch files share. It needs only ROS's own packages: the nodes check the settings."""

from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, RegisterEventHandler, Shutdown
from launch.conditions import IfCondition
from launch.event_handlers import OnProcessExit
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext
from panoloc_ros.main import BAD_SETUP, OVERRIDE

CONFIG = Path(get_package_share_directory("panoloc"), "config")
SETTINGS = tuple(yaml.safe_load((CONFIG / "panoloc.yaml").read_bytes())["/**"]["ros__parameters"])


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


def parameters(context: LaunchContext, *names: str) -> list[Any]:
    """The parameter file, then the launch arguments that were given, as text for the node to convert."""
    given = context.launch_configurations
    if not (file := Path(given["config"]).expanduser()).is_file():
        raise RuntimeError(f"{file}: no such parameter file")
    texts = {
        OVERRIDE + name: ParameterValue(LaunchConfiguration(name), value_type=str)
        for name in ("map", *SETTINGS, *names)
        if given[name]
    }
    return [str(file), texts]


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


def stages(context: LaunchContext, use_sim_time: bool) -> list[Any]:
    """The two nodes, each restarted if it dies, and RViz if it was asked for."""
    clock = {"use_sim_time": use_sim_time}
    nodes = [
        panoloc_node(name, [*parameters(context), clock], respawn=True, respawn_delay=1.0)
        for name in ("retrieval_node", "verification_node")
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
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return [*watchers, *nodes, viewer]
