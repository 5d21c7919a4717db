"""Play a bag through the nodes on simulated time, write the report, and stop."""

from launch.actions import DeclareLaunchArgument, OpaqueFunction

from launch import LaunchContext, LaunchDescription
from panoloc_ros import launching

_ARGUMENTS = [
    DeclareLaunchArgument("bag", description="A bag of ROS 2 or ROS 1"),
    DeclareLaunchArgument("out", default_value="", description="For the results; by default panoloc-replay"),
    DeclareLaunchArgument(
        "rate", default_value="", description="Speed; 0, the default, waits for each answer"
    ),
    DeclareLaunchArgument("truth_topic", default_value="", description="The NavSatFix topic, if several"),
]


def _nodes(context: LaunchContext) -> list[object]:
    parameters = launching.parameters(context, "player", *(argument.name for argument in _ARGUMENTS))
    player = launching.panoloc_node("bag_player", parameters, on_exit=launching.stop_when_done)
    return [*launching.stages(context, use_sim_time=True), player]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([*launching.arguments(), *_ARGUMENTS, OpaqueFunction(function=_nodes)])
