"""What a frame's localization gives."""

import math
from dataclasses import dataclass, field
from typing import Literal

# Of x and y, in m². The mean of its two variances is `sigma_m` squared.
Covariance = tuple[tuple[float, float], tuple[float, float]]

_UNKNOWN: Covariance = ((math.nan, math.nan), (math.nan, math.nan))


@dataclass(frozen=True)
class Tracked:
    """The vehicle's pose from all frames so far and the odometry. It is no measurement: do not fuse it."""

    latitude: float
    longitude: float
    heading_deg: float
    sigma_m: float
    heading_sigma_deg: float
    confidence: float
    x_m: float = math.nan  # in the map frame: east of the map's datum
    y_m: float = math.nan  # and north of it
    covariance_m2: Covariance = _UNKNOWN


@dataclass(frozen=True)
class Solved:
    """What only a pose that was solved against landmarks has. Pitch lifts the nose; roll lowers the right."""

    z_m: float  # above the camera that took the panorama nearest the map's datum
    z_sigma_m: float
    pitch_deg: float  # of the optical axis
    roll_deg: float
    vehicle_pitch_deg: float | None  # known where the camera has a placement
    vehicle_roll_deg: float | None
    tilt_sigma_deg: float  # of each of those


@dataclass(frozen=True)
class Fix:
    """The best guess for a frame, measured from that frame alone. Act on it only if `status` is "fix".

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
    altitude_m: float | None  # from the one recorded with that panorama, so often above sea level
    azimuth_deg: float = field(repr=False)  # where the optical axis points in that panorama
    ranked: tuple[int, ...] = field(repr=False)  # the candidates' indices in the map, best first
    inliers: int = 0  # 0 where no pose was solved, and the position is the candidates'
    tracked: Tracked | None = None  # in a sequence, while a track is as sure as a fix must be
    # For each of `ranked`: similarity, agreement, semantic and depth where the map has them, and fused.
    scores: dict[str, list[float]] = field(default_factory=dict, repr=False, hash=False)
    # The likeliest places' probabilities, best first. "none" is always among them.
    places: dict[str, float] = field(default_factory=dict, repr=False, hash=False)
    code: list[float] = field(
        default_factory=list, repr=False, hash=False
    )  # in the place model's latent space
    problem: str = ""  # what is wrong with the camera or the odometry, whether or not that cost the fix
    x_m: float = math.nan  # in the map frame: east of the map's datum
    y_m: float = math.nan  # and north of it
    covariance_m2: Covariance = _UNKNOWN
    solved: Solved | None = None
    # From 0 to 1: the share of its error that earlier fixes lacked. Divide variances by it before fusing.
    independence: float = 1.0
    odometry_scale: float = 1.0  # what the tracker multiplied the odometry's steps by; 0 if it distrusts them

    @property
    def place(self) -> str:
        """The likeliest place's name, "none", or "" with a map that has no places."""
        return next(iter(self.places), "")
