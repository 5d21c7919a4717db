"""Positions from a bag's `NavSatFix` topic: the truth of an evaluation, or where a map's panoramas were."""

import math
from typing import Any

from panoloc_core.errors import PanolocError
from panoloc_core.inputs.accuracy import sigma_from_navsat
from panoloc_core.inputs.bags.bag import Bag, absolute
from panoloc_core.inputs.frame import Truth
from panoloc_core.inputs.messages import stamp_ns
from panoloc_core.inputs.motion import MAX_GAP_NS, NAVSAT, has_position
from panoloc_core.inputs.route import Route, RoutePoint


def truth_topics(bag: Bag) -> list[str]:
    """Without panoloc's own fixes, which a recording of the running nodes holds too."""
    fixes = (topic for topic, kind in bag.types.items() if kind == NAVSAT)
    return sorted(topic for topic in fixes if not topic.endswith("/panoloc/fix"))


def read_route(bag: Bag, topics: list[str], topic: str | None, role: str) -> Route:
    """Of `topic`, or of the only one of `topics`."""
    if not topic and len(topics) == 1:
        topic = topics[0]
    if not topic or (topic := absolute(topic)) not in topics:
        choice = f"name one of {', '.join(topics)} as the {role} topic" if topics else "it has none"
        raise PanolocError(f"{bag.path}: the {role} comes from a NavSatFix topic; {choice}")
    fixes = [(stamp_ns(fix.header), _point(fix)) for fix in bag.messages(topic) if has_position(fix)]
    if not fixes:
        raise PanolocError(f"{bag.path}: no message on {topic} has a fix")
    return Route(fixes, MAX_GAP_NS)


def _point(fix: Any) -> RoutePoint:
    return RoutePoint(fix.latitude, fix.longitude, fix.altitude, sigma_from_navsat(fix) or math.nan)


class BagTruth:
    def __init__(self, bag: Bag, topic: str | None = None, gnss_topic: str = "") -> None:
        """`gnss_topic` reaches the localizer, so it cannot be the truth."""
        topics, prior = truth_topics(bag), gnss_topic and absolute(gnss_topic)
        if prior and [prior] == ([absolute(topic)] if topic else topics):
            raise PanolocError(f"{bag.path}: {prior} is the truth, so it cannot also be gnss_topic")
        self._route = read_route(bag, [one for one in topics if one != prior], topic, "truth")

    def at(self, time_ns: int) -> Truth | None:
        return Truth(*found[:2]) if (found := self._route.at(time_ns)) else None
