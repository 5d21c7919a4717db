"""Localize the cameras of a running vehicle."""

from launch.actions import DeclareLaunchArgument, OpaqueFunction

from launch import LaunchContext, LaunchDescription
from panoloc_ros import launching


def _nodes(context: LaunchContext) -> list[object]:
    return launching.stages(context, launching.uses_sim_time(context))


def generate_launch_description() -> LaunchDescription:
    clock = DeclareLaunchArgument("use_sim_time", default_value="", description="true follows /clock")
    return LaunchDescription([*launching.arguments(), clock, OpaqueFunction(function=_nodes)])
