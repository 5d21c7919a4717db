#!/usr/bin/env bash
# The launch tests, on the demo that PANOLOC_DEMO names. In CI, a missing ROS 2 is a failure.
set -e
cd "$(dirname "$0")/.."
pytest=(scripts/with_ros.sh python -m pytest -c test/ros/pytest.ini --confcutdir test/ros)

if [ -n "$ROS_DISTRO" ]; then
    "${pytest[@]}" test/ros
elif [ "$FETCH_ROS" = 1 ]; then
    FETCH_DISTRO=jazzy "${pytest[@]}" test/ros
    FETCH_DISTRO=humble "${pytest[@]}" test/ros/test_vehicle.py test/ros/test_replay.py -k "vehicle or ros1"
else
    echo "The ROS tests were skipped: source ROS 2, or set FETCH_ROS=1." >&2
    [ -z "$CI" ]
fi
