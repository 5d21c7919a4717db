"""The ways that sources state a position's accuracy, as a standard deviation along one horizontal axis."""

import math
from typing import Any

# EXIF gives its "horizontal positioning error" no confidence level. It is taken as the RMS distance, whose
# circle holds 63% of the positions: close to the 68% circle that Android calls accuracy.
SIGMAS_IN_STATED_ERROR = math.sqrt(2)
SIGMAS_IN_95_CIRCLE = math.sqrt(-2 * math.log(0.05))
_COVARIANCE_TYPE_UNKNOWN = 0


def sigma_from_radius(radius_m: float | None, sigmas: float) -> float | None:
    """None for 0 or less, which devices write when they do not know."""
    return radius_m / sigmas if radius_m is not None and 0 < radius_m < math.inf else None


def sigma_from_navsat(fix: Any) -> float | None:
    """Of a `NavSatFix`, along the worse of east and north."""
    variance_m2 = float(max(fix.position_covariance[0], fix.position_covariance[4]))
    if fix.position_covariance_type == _COVARIANCE_TYPE_UNKNOWN or not 0 < variance_m2 < math.inf:
        return None
    return math.sqrt(variance_m2)
