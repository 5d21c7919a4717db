"""A ROS domain for a replay alone. A vehicle's nodes must never take a bag's clock, odometry or fixes."""

import random
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_DOMAINS = range(
    1, 101
)  # 0 is everyone's default, and the ports of those over 100 are the kernel's to give out
_FIRST_PORT, _PORTS_A_DOMAIN = 7400, 250  # as the RTPS standard assigns them
# These can tie a process to other machines, or to a vehicle's discovery server whatever its domain.
_LINKS = {
    "CYCLONEDDS_URI",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "ROS2_EASY_MODE",
    "ROS_AUTOMATIC_DISCOVERY_RANGE",
    "ROS_DISCOVERY_SERVER",
    "ROS_LOCALHOST_ONLY",
    "ROS_STATIC_PEERS",
    "ROS_SUPER_CLIENT",
}

_reservations: list[socket.socket] = []  # kept as long as the launch runs


def isolated(environment: Mapping[str, str]) -> dict[str, str]:
    """That environment, on a domain that nothing on this machine uses, and with no other machine in reach."""
    own = environment.get("ROS_DOMAIN_ID", "").strip()
    taken = _domains_in_use() | {int(own) if own.isdecimal() else 0}
    kept = {name: value for name, value in environment.items() if name not in _LINKS}
    if environment.get("ROS_DISTRO") == "humble":
        kept["ROS_LOCALHOST_ONLY"] = "1"
    else:
        kept["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    for domain in random.sample(_DOMAINS, len(_DOMAINS)):
        if domain not in taken and _reserve(domain):
            return kept | {"ROS_DOMAIN_ID": str(domain)}
    raise RuntimeError("no ROS domain is free on this machine; name one with domain:=NUMBER")


def _domains_in_use() -> set[int]:
    """By the UDP ports that Linux lists as open."""
    ports = []
    for table in ("udp", "udp6"):
        with suppress(OSError):
            lines = Path("/proc/net", table).read_text().splitlines()[1:]
            ports += [int(line.split()[1].rpartition(":")[2], 16) for line in lines]
    return {(port - _FIRST_PORT) // _PORTS_A_DOMAIN for port in ports}


def _reserve(domain: int) -> bool:
    """Holds the domain's last port, so that two replays that start together do not meet. Nothing is sent."""
    holder = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        holder.bind(("127.0.0.1", _FIRST_PORT + _PORTS_A_DOMAIN * (domain + 1) - 1))
    except OSError:
        holder.close()
        return False
    _reservations.append(holder)
    return True
