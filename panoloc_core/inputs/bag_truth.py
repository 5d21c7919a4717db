"""True positions from a bag's `NavSatFix` topic. Only evaluation reads them."""

import numpy as np

from panoloc_core.errors import PanolocError
from panoloc_core.geometry.geodesy import from_ecef, to_ecef
from panoloc_core.inputs.bags import Bag, absolute
from panoloc_core.inputs.frame import Truth
from panoloc_core.inputs.messages import stamp_ns
from panoloc_core.inputs.motion import MAX_GAP_NS, NAVSAT, has_position

_NEAR_NS = 5 * 10**7


def truth_topics(bag: Bag) -> list[str]:
    """Without panoloc's own fixes, which a recording of the running nodes holds too."""
    fixes = (topic for topic, kind in bag.types.items() if kind == NAVSAT)
    return sorted(topic for topic in fixes if not topic.endswith("/panoloc/fix"))


class BagTruth:
    def __init__(self, bag: Bag, topic: str | None = None, gnss_topic: str = "") -> None:
        """`gnss_topic` reaches the localizer, so it cannot be the truth."""
        topics, prior = truth_topics(bag), gnss_topic and absolute(gnss_topic)
        if prior and [prior] == ([absolute(topic)] if topic else topics):
            raise PanolocError(f"{bag.path}: {prior} is the truth, so it cannot also be gnss_topic")
        topics = [one for one in topics if one != prior]
        if not topic and len(topics) == 1:
            topic = topics[0]
        if not topic or (topic := absolute(topic)) not in topics:
            choice = f"name one of {', '.join(topics)} as the truth topic" if topics else "it has none"
            raise PanolocError(f"{bag.path}: the truth comes from a NavSatFix topic; {choice}")
        fixes = sorted(
            (stamp_ns(fix.header), fix.latitude, fix.longitude)
            for fix in bag.messages(topic)
            if has_position(fix)
        )
        if not fixes:
            raise PanolocError(f"{bag.path}: no message on {topic} has a fix")
        stamps_ns, latitudes, longitudes = zip(*fixes, strict=True)
        self._stamps_ns, self._ecef_m = np.array(stamps_ns), to_ecef(latitudes, longitudes)

    def at(self, time_ns: int) -> Truth | None:
        """Interpolated, but never across an outage."""
        index = int(np.searchsorted(self._stamps_ns, time_ns))
        around = slice(max(index - 1, 0), index + 1)
        offsets_ns, points = self._stamps_ns[around] - time_ns, self._ecef_m[around]
        if len(points) == 2 and (gap_ns := offsets_ns[1] - offsets_ns[0]) <= MAX_GAP_NS:
            return Truth(*from_ecef(points[0] - offsets_ns[0] / gap_ns * (points[1] - points[0])))
        nearest = np.abs(offsets_ns).argmin()
        return Truth(*from_ecef(points[nearest])) if abs(offsets_ns[nearest]) <= _NEAR_NS else None
