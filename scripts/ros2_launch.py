"""`ros2 launch panoloc FILE NAME:=VALUE...`, for builds of ROS 2 that lack the verb."""

import sys
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

from launch import LaunchDescription, LaunchService

source = PythonLaunchDescriptionSource(
    str(Path(get_package_share_directory("panoloc"), "launch", sys.argv[1]))
)
arguments = [tuple(argument.split(":=", 1)) for argument in sys.argv[2:]]
service = LaunchService(noninteractive=not sys.stdin.isatty())
service.include_launch_description(
    LaunchDescription([IncludeLaunchDescription(source, launch_arguments=arguments)])
)
sys.exit(service.run())
