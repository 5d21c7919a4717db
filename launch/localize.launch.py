"""Localize the cameras of a running vehicle."""

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration

from launch import LaunchContext, LaunchDescription
from panoloc_ros import launching


def _nodes(context: LaunchContext) -> list[object]:
    return launching.stages(context, IfCondition(LaunchConfiguration("use_sim_time")).evaluate(context))


def generate_launch_description() -> LaunchDescription:
    clock = DeclareLaunchArgument("use_sim_time", default_value="false", description="Follow /clock")
    return LaunchDescription([*launching.arguments(), clock, OpaqueFunction(function=_nodes)])
