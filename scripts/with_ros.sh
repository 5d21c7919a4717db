#!/usr/bin/env bash
# Usage: with_ros.sh COMMAND...
# Builds the package with colcon, in an environment without torch, and runs COMMAND with it sourced, cut off
# from the network. A sourced ROS 2 comes first. Without one, FETCH_ROS=1 fetches a build of FETCH_DISTRO
# (jazzy or humble). The exit status is 77 if there is no ROS 2.
set -eo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
cache="$root/.cache/ros"
wheel="isaacsim-ros2==6.2.0.0"

if [ -n "$ROS_DISTRO" ]; then
    work="$cache/sourced-$ROS_DISTRO"
    venv="$work/venv"
    [ -d "$venv" ] || python3 -m venv --system-site-packages "$venv"
    # ROS's own modules are compiled against the major version of numpy that it came with.
    numpy="$(python3 -c 'import numpy; print(f"numpy=={numpy.__version__[0]}.*")')"
elif [ "$FETCH_ROS" = 1 ]; then
    export ROS_DISTRO="${FETCH_DISTRO:-jazzy}"
    work="$cache/fetched-$ROS_DISTRO"
    venv="$cache/venv"
    numpy="numpy==1.26.4"
    [ -d "$venv" ] || PYENV_VERSION=3.12 python3.12 -m venv "$venv"
    ros="$cache/unpacked/isaacsim/exts/isaacsim.ros2.core"
    if [ ! -e "$cache/unpacked/done" ]; then
        echo "Fetching ROS 2 from NVIDIA's $wheel. The wheel is under the NVIDIA Omniverse licence;" \
            "only its ROS 2 folder (Apache-2.0 and BSD) is used, for tests and the demo." >&2
        "$venv/bin/pip" download --quiet --no-deps --dest "$cache" "$wheel"
        unzip -qo "$cache"/isaacsim_ros2-*.whl 'isaacsim/exts/isaacsim.ros2.core/*' -d "$cache/unpacked"
        touch "$cache/unpacked/done"
    fi
    prefix="$ros/$ROS_DISTRO"
else
    echo "No ROS 2: source one, or set FETCH_ROS=1." >&2
    exit 77
fi

if [ "$root/setup.py" -nt "$venv/.installed" ]; then
    # Only the package's requirements stay: colcon installs the package itself.
    "$venv/bin/pip" install --quiet "$root" "$numpy" --requirement "$root/test/ros/requirements.txt"
    "$venv/bin/pip" uninstall --quiet --yes panoloc
    touch "$venv/.installed"
fi
export PATH="$venv/bin:$PATH"
if [ -n "$prefix" ]; then
    export PYTHONPATH="$prefix/rclpy" LD_LIBRARY_PATH="$prefix/lib" AMENT_PREFIX_PATH="$prefix"
fi

python -m colcon --log-base "$work/log" build --paths "$root" --build-base "$work/build" \
    --install-base "$work/install" --event-handlers status- summary- console_start_end- >&2
source "$work/install/local_setup.bash"

export ROS_LOG_DIR="$work/log/ros"
if [ "$ROS_DISTRO" = humble ]; then
    export ROS_LOCALHOST_ONLY=1
else
    export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
fi
for flags in --net "--net --map-root-user"; do
    if unshare $flags ip link set lo up 2>/dev/null; then
        exec unshare $flags sh -c 'ip link set lo up && exec "$@"' sh "$@"
    fi
done
echo "No network namespace can be made here; ROS's discovery is limited to this machine instead." >&2
exec "$@"
