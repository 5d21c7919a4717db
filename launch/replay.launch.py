"""Play a bag through the nodes on simulated time, write the report, and stop."""

import os

from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction

from launch import LaunchContext, LaunchDescription
from panoloc_ros import isolation, launching

_ARGUMENTS = [
    DeclareLaunchArgument("bag", description="A bag of ROS 2 or ROS 1"),
    DeclareLaunchArgument("out", default_value="", description="For the results; by default panoloc-replay"),
    DeclareLaunchArgument(
        "rate", default_value="", description="Speed; 0, the default, waits for each answer"
    ),
    DeclareLaunchArgument("truth_topic", default_value="", description="The NavSatFix topic, if several"),
]


_DOMAIN = DeclareLaunchArgument(
    "domain",
    default_value="",
    description="A ROS domain to play on; by default an unused one, on this machine only",
)


def _environment(context: LaunchContext) -> dict[str, str]:
    if not (domain := context.launch_configurations["domain"]):
        return isolation.isolated(os.environ)
    if not (domain.isdecimal() and int(domain) <= 232):
        raise RuntimeError(f"bad setting: domain: {domain!r} is no ROS domain from 0 to 232")
    return {**os.environ, "ROS_DOMAIN_ID": str(int(domain))}


def _nodes(context: LaunchContext) -> list[object]:
    parameters = launching.parameters(context, "player", *(argument.name for argument in _ARGUMENTS))
    env = _environment(context)
    return [
        LogInfo(msg=f"Playing on ROS_DOMAIN_ID={env['ROS_DOMAIN_ID']}"),
        *launching.stages(context, use_sim_time=True, env=env),
        launching.panoloc_node("bag_player", parameters, on_exit=launching.stop_when_done, env=env),
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription([*launching.arguments(), *_ARGUMENTS, _DOMAIN, OpaqueFunction(function=_nodes)])
