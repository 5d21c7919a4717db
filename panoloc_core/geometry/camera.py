"""Camera models, with ROS's names for them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.polynomial import polyval

from panoloc_core.arrays import Array, unit
from panoloc_core.errors import PanolocError
from panoloc_core.geometry.mounting import Placement

_COEFFICIENTS = {"plumb_bob": (0, 4, 5), "rational_polynomial": (0, 8), "equidistant": (0, 4)}


@dataclass(frozen=True)
class Camera:
    """A lens, and how it is tilted against the horizon (pitch up and right side down are positive).

    With a `size` (width, height), focal lengths and centre are in its pixels, and images of the same shape
    at any resolution fit. Without one, they are in image widths, the centre counts from the image's middle,
    and every image fits.
    """

    fx: float
    fy: float
    cx: float = 0.0
    cy: float = 0.0
    size: tuple[int, int] | None = None
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()
    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    placement: Placement | None = None  # with one, fixes are the vehicle's

    def __post_init__(self) -> None:
        object.__setattr__(self, "distortion", tuple(map(float, self.distortion)))
        object.__setattr__(self, "size", self.size and tuple(self.size))
        numbers = (self.fx, self.fy, self.cx, self.cy, self.pitch_deg, self.roll_deg, *self.distortion)
        if not all(map(math.isfinite, numbers)):
            raise PanolocError("the camera's calibration or tilt holds a value that is not a finite number")
        if min(self.fx, self.fy, *(self.size or ())) <= 0:
            raise PanolocError("the camera is not calibrated: its focal length or image size is not positive")
        if self.model not in _COEFFICIENTS:
            raise PanolocError(f"unknown distortion model {self.model!r}; known: {', '.join(_COEFFICIENTS)}")
        if len(self.distortion) not in (counts := _COEFFICIENTS[self.model]):
            raise PanolocError(f"{self.model} takes {counts[-1]} coefficients, not {len(self.distortion)}")

    @classmethod
    def from_hfov(cls, hfov_deg: float, pitch_deg: float = 0.0, roll_deg: float = 0.0) -> Camera:
        """A pinhole camera with square pixels, from its horizontal field of view."""
        if not 10 <= hfov_deg <= 170:
            raise PanolocError(f"a horizontal field of view must be 10 to 170 degrees, not {hfov_deg}")
        focal = 0.5 / math.tan(math.radians(hfov_deg) / 2)
        return cls(focal, focal, pitch_deg=pitch_deg, roll_deg=roll_deg)

    @property
    def hfov_deg(self) -> float:
        """Between the rays through the middles of the left and right edges."""
        angles_rad = np.linspace(0, self._widest_angle(), 500)
        half_width = (self.size[0] if self.size else 1) / 2 / self.fx
        return 2 * math.degrees(np.interp(half_width, self._radius(angles_rad), angles_rad))

    def resized(self, width: int, height: int) -> Camera:
        """The same lens in the pixels of another image."""
        if self.size is None:
            x = y = float(width)
            cx, cy = self.cx * x + (width - 1) / 2, self.cy * y + (height - 1) / 2
        else:
            x, y = width / self.size[0], height / self.size[1]
            if abs(x / y - 1) > 0.02:
                raise PanolocError(
                    f"the image is {width}x{height} but the calibration is for another shape, "
                    f"{self.size[0]}x{self.size[1]}; calibrate the camera in the mode that it runs in"
                )
            cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy, size=(width, height))

    def project(self, directions: Array) -> tuple[Array, Array]:
        """The pixel (x, y) of each direction in the optical frame, and whether the image has it."""
        assert self.size, "call resized() first"
        x, y, z = np.moveaxis(directions, -1, 0)
        off_axis = np.maximum(np.hypot(x, y), 1e-9)
        angle, limit = np.arctan2(off_axis, z), self._widest_angle()
        clipped = np.minimum(angle, limit)
        points = np.stack([x, y], axis=-1) / off_axis[..., None]
        distorted = points * self._radius(clipped)[..., None]
        if self.model != "equidistant" and self.distortion:
            flat = points * np.tan(clipped)[..., None]
            skew = np.array([self.distortion[3], self.distortion[2]])
            distorted += 2 * flat * (flat @ skew)[..., None] + (flat**2).sum(-1, keepdims=True) * skew
        pixels = distorted * (self.fx, self.fy) + (self.cx, self.cy)
        inside = ((pixels >= -0.5) & (pixels <= np.subtract(self.size, 0.5))).all(axis=-1)
        return pixels, inside & (angle <= limit)

    def pinhole_rays(self) -> Array:
        """(height, width, 3): the direction of each pixel of a lens without distortion."""
        assert self.size, "call resized() first"
        x, y = np.meshgrid(*map(np.arange, self.size))
        return unit(np.stack([(x - self.cx) / self.fx, (y - self.cy) / self.fy, np.ones(x.shape)], axis=-1))

    def _radius(self, angle_rad: Array) -> Array:
        """How far from the centre a ray lands, in focal lengths."""
        k = (*self.distortion, *[0.0] * 8)
        if self.model == "equidistant":
            return np.asarray(angle_rad * polyval(angle_rad**2, (1, *k[:4])))
        flat = np.tan(angle_rad)
        return np.asarray(flat * polyval(flat**2, (1, k[0], k[1], k[4])) / polyval(flat**2, (1, *k[5:8])))

    def _widest_angle(self) -> float:
        """Past this angle the distortion polynomial folds back, and would put unseen rays in the image."""
        angles = np.radians(np.arange(0, 110 if self.model == "equidistant" else 88, 0.25))
        growing = np.append(np.diff(self._radius(angles)) > 0, False)
        return float(angles[growing.argmin()])
