"""How a camera's true lens differs from the stated one, from the landmarks that one frame matches.

A wrong focal length is mostly made up for by a pose farther along the optical axis. It shows because near
landmarks move with that pose and distant ones do not. So the PnP cost is minimized again, with the focal
length and the radial distortion free.
"""

import math
from dataclasses import astuple, dataclass, replace

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.estimation import pnp
from panoloc_core.estimation.pnp import Correspondences, Solution
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.vectors import cross, rotations_about


@dataclass(frozen=True)
class LensParams:
    widenings: tuple[float, ...] = (6, 4, 3, 2, 1.5, 1)  # of a ray's sigma, in each Gauss-Newton round
    prior_sigmas: tuple[float, float] = (0.5, 0.1)  # of `log_focal` and `radial`, round where they start
    # A longer lens shrinks every angle, and with it the residuals. This share of their noise is the frame's
    # own, and shrinks too. With 0.5, frames that face a flat wall took their lens for 5% too long; with 1,
    # for 3% too short.
    frame_noise_share: float = 0.75
    # Landmarks' depths err together, so estimates from London and Paris scatter this many of their sigmas.
    scatter: float = 5.0


PARAMS = LensParams()
_NUDGE = 1e-4  # for finite differences


@dataclass(frozen=True)
class LensError:
    """What the stated lens puts at p, in focal lengths, is truly at q * (1 + radial * |q|²).

    There, q is p / exp(log_focal).
    """

    log_focal: float = 0.0  # of the true focal length over the stated one
    radial: float = 0.0  # positive for barrel distortion

    def corrected(self, bearings: Array, level_from_camera: Array) -> Array:
        """(N, 3) true rays in the level frame, for those that the stated lens gives."""
        rays = bearings @ level_from_camera
        points = rays[:, :2] / rays[:, 2:] * np.exp(-self.log_focal)
        points *= 1 + self.radial * (points**2).sum(axis=1, keepdims=True)
        return unit(np.column_stack([points, np.ones(len(points))])) @ level_from_camera.T

    def applied_to(self, camera: Camera) -> Camera:
        """The true lens. A fisheye keeps its distortion."""
        scale, distortion = math.exp(self.log_focal), camera.distortion
        if camera.model != "equidistant":
            k1, *others = distortion or (0.0,) * 5
            distortion = (k1 - self.radial, *others)  # to first order
        return replace(camera, fx=scale * camera.fx, fy=scale * camera.fy, distortion=distortion)


NO_LENS_ERROR = LensError()


@dataclass(frozen=True)
class LensMeasurement:
    error: LensError
    sigmas: tuple[float, float]  # of its two values
    shift_m: float  # how far that lens moves the pose
    enu_from_level: Array  # the camera's attitude with that lens, beyond its stated tilt
    inliers: int


def measure_lens(
    matches: Correspondences, solution: Solution, start: LensError, level_from_camera: Array
) -> LensMeasurement:
    """`matches` hold the stated lens's bearings, and `solution` is their pose with the lens `start`."""
    position_m, rotation = solution.position_m[None], solution.enu_from_level[None]
    first = lens = np.array(astuple(start))
    prior = np.append(pnp.POSE_PRIOR, np.power(PARAMS.prior_sigmas, -2.0))
    for widening in PARAMS.widenings:
        bearings, *nudged = (
            LensError(*lens + nudge).corrected(matches.bearing, level_from_camera)
            for nudge in _NUDGE * np.eye(3, 2, -1)
        )
        sigma_rad = widening * pnp.RAY_SIGMA_RAD * np.exp(-PARAMS.frame_noise_share * (lens - first)[0])
        at = pnp.linearize(replace(matches, bearing=bearings), position_m, rotation, sigma_rad)

        # A change of the lens turns each ray about an axis of its own, (N, 3, 2).
        turns = np.stack([cross(bearings, other) @ rotation[0].T / _NUDGE for other in nudged], axis=-1)
        by_lens = at.jacobian[..., 3:] @ turns
        by_lens[..., 0] += PARAMS.frame_noise_share * at.residuals
        jacobian = np.concatenate([at.jacobian, by_lens], axis=3)
        (JTJ,), (JTr,) = pnp.normal_equations(at.residuals, jacobian, at.weights)

        off_pose_prior = pnp.pose_prior_residuals(position_m - solution.position_m, rotation)
        covariance = np.linalg.inv(JTJ + np.diag(prior))
        step = -covariance @ (JTr + prior * np.append(off_pose_prior, lens - first))
        position_m, rotation = position_m + step[:3], rotations_about(step[3:6]) @ rotation
        lens = lens + step[6:]
    focal_sigma, radial_sigma = (PARAMS.scatter * np.sqrt(covariance.diagonal()[6:])).tolist()
    shift_m = float(np.hypot(*(position_m[0] - solution.position_m)[:2]))
    return LensMeasurement(
        LensError(*lens.tolist()), (focal_sigma, radial_sigma), shift_m, rotation[0], int(at.inliers.sum())
    )
