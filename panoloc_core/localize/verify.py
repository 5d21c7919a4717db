"""Stage two: re-rank the candidates, and say how far the answer can be trusted."""

import math
from dataclasses import dataclass, field
from typing import Literal

from panoloc_core.config import Config
from panoloc_core.geometry.geodesy import Datum, from_ecef
from panoloc_core.localize.estimate import estimate_pose
from panoloc_core.localize.retrieve import Retrieval
from panoloc_core.maps.map import Map
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.stopwatch import Stopwatch


@dataclass(frozen=True)
class Fix:
    """The best guess for a frame. Act on it only if `status` is "fix".

    The position is the vehicle's where the camera has a placement, and else the camera's.
    """

    status: Literal["fix", "no_fix"]
    latitude: float
    longitude: float
    heading_deg: float  # of the optical axis, clockwise from true north
    sigma_m: float  # standard deviation along one horizontal axis, if the place is right
    heading_sigma_deg: float
    confidence: float  # the probability of being within 25 m
    panorama: str
    vehicle_heading_deg: float | None  # known where the camera has a placement
    altitude_m: float | None  # as recorded with that panorama, less the camera's height on the vehicle
    azimuth_deg: float = field(repr=False)  # where the optical axis points in that panorama
    ranked: tuple[int, ...] = field(repr=False)  # the candidates' indices in the map, best first


class Verifier:
    def __init__(self, map_: Map, config: Config) -> None:
        self._map, self._config = map_, config

    def verify(self, retrieval: Retrieval, watch: Stopwatch | None = None) -> Fix:
        with (watch or Stopwatch())("verify"), limit_threads(1):
            estimate = estimate_pose(self._map.places, retrieval)
        calibration = self._map.meta.calibration
        logit = calibration.bias + sum(w * estimate.evidence[name] for name, w in calibration.weights.items())
        confidence = 0.5 + 0.5 * math.tanh(logit / 2)
        position, sigma_m = from_ecef(estimate.ecef_m), calibration.sigma_scale * estimate.spread_m
        altitude_m, vehicle_heading_deg = (
            float(self._map.places.poses["altitude_m"][estimate.ranked[0]]),
            None,
        )
        heading_sigma_deg = calibration.heading_sigma_scale * estimate.heading_spread_deg
        if placement := retrieval.placement:
            vehicle_heading_deg = (estimate.heading_deg + placement.yaw_deg) % 360
            east_m, north_m = placement.offset_enu_m(vehicle_heading_deg)
            position, altitude_m = (
                Datum(*position).to_geodetic(-east_m, -north_m),
                altitude_m - placement.up_m,
            )
            swing_m = math.hypot(east_m, north_m) * math.radians(heading_sigma_deg)
            sigma_m = math.sqrt(sigma_m**2 + swing_m**2 / 2)
        return Fix(
            "fix" if confidence >= self._config.min_confidence else "no_fix",
            *position,
            heading_deg=estimate.heading_deg,
            sigma_m=sigma_m,
            heading_sigma_deg=heading_sigma_deg,
            confidence=confidence,
            panorama=self._map.meta.names[estimate.ranked[0]],
            vehicle_heading_deg=vehicle_heading_deg,
            altitude_m=None if math.isnan(altitude_m) else altitude_m,
            azimuth_deg=estimate.azimuth_deg,
            ranked=tuple(estimate.ranked.tolist()),
        )
