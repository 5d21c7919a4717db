"""From frames on a map to their camera's lens, tilt and yaw, and the odometry's scale.

Each frame is localized with a guess of the camera, and its pose is solved again with the lens free. The
frames' median is the next guess.
"""

import math
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.calibration.sampling import Sample
from panoloc_core.config import Config
from panoloc_core.errors import PanolocError
from panoloc_core.estimation.estimator import find_poses, weigh
from panoloc_core.estimation.fusion import scene_weights
from panoloc_core.estimation.hypotheses import Hypothesis, lens_of
from panoloc_core.estimation.lens import LensMeasurement
from panoloc_core.estimation.retrieval import Retriever
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.mounting import Placement
from panoloc_core.geometry.rotations import attitudes_deg
from panoloc_core.maps.map import Map
from panoloc_core.progress import track
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.tracking.health.lens import PARAMS as LENS_WATCH
from panoloc_core.tracking.health.lens import is_same_place, robust_mean
from panoloc_core.tracking.health.odometry import Steps, split_ratio
from panoloc_core.tracking.health.pictures import MirrorWatch


@dataclass(frozen=True)
class CalibrationParams:
    first_hfov_deg: float = 75.0  # with which lenses from 45° to 120° still find their places
    tried_hfovs_deg: tuple[float, ...] = (
        30,
        42,
        56,
        75,
        95,
        115,
    )  # any lens is within 18% of one's focal length
    tried_pitches_deg: tuple[float, ...] = (-15, 0, 15)
    tried_frames: int = 5
    most_frames: int = 60  # the best ones, in the later passes
    most_passes: int = 5
    converged: float = (
        0.01  # a pass changes `log_focal`, `radial` and the pitch in radians less, or by a sigma
    )
    least_inliers: int = 10
    least_frames: int = 6
    widest_sigma: float = 0.08  # of `log_focal`; a lens that is farther off than this counts as wrong
    tilt_sigma_deg: float = 1.0  # of one frame's: the road's camber, and the map's own tilt
    least_steps: int = 6


PARAMS = CalibrationParams()


class Measured(NamedTuple):
    value: float
    sigma: float


@dataclass(frozen=True)
class CameraCalibration:
    camera: Camera  # in the frames' pixels, with its tilt
    frames: int  # that it rests on
    hfov_deg: Measured
    k1: Measured
    pitch_deg: Measured
    roll_deg: Measured
    yaw_deg: Measured | None  # None without odometry, or with too few steps on the map
    odometry_scale: Measured | None


@dataclass(frozen=True)
class _Guess:
    """What the image has at p, in focal lengths, a pinhole camera has at p * (1 + radial * |p|²)."""

    focal: float  # in image widths
    radial: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0

    def camera(self, size: tuple[int, int]) -> Camera:
        """ROS's polynomial goes the other way, so it is fitted to this one, out to the corners."""
        distorted = np.linspace(0.02, 1, 50) * math.hypot(*size) / 2 / size[0] / self.focal
        pinhole = distorted * (1 + self.radial * distorted**2)
        powers = pinhole[:, None] ** (3, 5, 7)
        k1, k2, k3 = np.linalg.lstsq(powers, distorted - pinhole, rcond=None)[0].tolist()
        lens = Camera(self.focal, self.focal, distortion=(k1, k2, 0, 0, k3))
        return replace(lens.resized(*size), pitch_deg=self.pitch_deg, roll_deg=self.roll_deg)


@dataclass(frozen=True)
class _Solved:
    sample: Sample
    pose: Hypothesis
    lens: LensMeasurement
    pitch_deg: float
    roll_deg: float


class _FrameSolver:
    def __init__(self, map_: Map, config: Config) -> None:
        self._map, self._retriever = map_, Retriever(map_, config)
        self._scene_weights = scene_weights(map_.meta, config)
        self.mirror = MirrorWatch()

    def __call__(self, samples: list[Sample], guess: _Guess, label: str) -> list[_Solved]:
        """Those of the frames that have a pose with that camera."""
        database, camera, solved = self._map.database, guess.camera(samples[0].size), []
        for sample in track(samples, label, len(samples)):
            retrieval = self._retriever.retrieve(sample.rgb, camera)
            with limit_threads(1):
                frame = find_poses(database, retrieval, self._scene_weights)
                estimate = weigh(database, self._map.meta.calibration, frame, None)
                self.mirror.add(frame.scored)
                pose = frame.poses[estimate.best]
                if (
                    pose.inliers >= PARAMS.least_inliers
                    and estimate.confidence >= LENS_WATCH.least_confidence
                ):
                    lens = lens_of(database, retrieval, frame.scored, pose)
                    _, pitch_deg, roll_deg = attitudes_deg(lens.enu_from_level @ retrieval.level_from_camera)
                    solved.append(_Solved(sample, pose, lens, float(pitch_deg), float(roll_deg)))
        return solved


def calibrate_camera(map_: Map, samples: list[Sample], config: Config) -> CameraCalibration:
    solve = _FrameSolver(map_, config)
    guess = _first_guess(solve, samples)
    for number in range(1, PARAMS.most_passes + 1):
        solved = _one_for_each_place(solve(samples, guess, f"Calibrating, pass {number}"))
        _require_frames(solved, len(samples))
        log_focal, radial, pitch_deg, roll_deg = _medians(solved)
        # A distortion or a tilt that the frames cannot tell from none would only add their noise.
        focal = guess.focal * math.exp(log_focal.value)
        radial = radial._replace(value=guess.radial + radial.value)
        radial, pitch_deg, roll_deg = map(_zero_if_doubtful, (radial, pitch_deg, roll_deg))
        changes = (
            log_focal.value,
            radial.value - guess.radial,
            math.radians(pitch_deg.value - guess.pitch_deg),
        )
        guess = _Guess(focal, radial.value, pitch_deg.value, roll_deg.value)
        if (np.abs(changes) < np.maximum((log_focal.sigma, radial.sigma, 0), PARAMS.converged)).all():
            break
        if number == 2 or len(solved) > PARAMS.most_frames:  # a better lens may find more in the second pass
            samples = [frame.sample for frame in _best(solved, PARAMS.most_frames)]

    # What the last pass still changed is a doubt as well.
    sigma = max(log_focal.sigma, abs(log_focal.value))
    if sigma > PARAMS.widest_sigma:
        raise PanolocError(
            f"the frames cannot tell the focal length to better than {sigma:.0%}; they must be of one camera "
            "at one zoom, and show both near and distant buildings, as a view along a street does"
        )
    camera = guess.camera(samples[0].size)
    wider = replace(guess, focal=guess.focal * math.exp(-sigma)).camera(samples[0].size)
    return CameraCalibration(
        camera,
        len(solved),
        Measured(camera.hfov_deg, wider.hfov_deg - camera.hfov_deg),
        Measured(camera.distortion[0], radial.sigma),
        pitch_deg,
        roll_deg,
        *_yaw_and_scale(solved),
    )


def _first_guess(solve: _FrameSolver, samples: list[Sample]) -> _Guess:
    """The lens and the pitch with which the frames that are surest to be on the map have the most inliers."""

    def pinhole(hfov_deg: float, pitch_deg: float = 0.0) -> _Guess:
        return _Guess(Camera.from_hfov(hfov_deg).fx, pitch_deg=pitch_deg)

    found = solve(samples, pinhole(PARAMS.first_hfov_deg), "Finding the frames on the map")
    if solve.mirror.is_mirrored:
        raise PanolocError(
            "its frames are mirrored: they match the map with left and right swapped; flip them"
        )
    tried = [frame.sample for frame in _best(_one_for_each_place(found), PARAMS.tried_frames)]
    others = [sample for sample in samples if not any(sample is known for known in tried)]
    tried += others[:: len(others) // PARAMS.tried_frames + 1][: PARAMS.tried_frames - len(tried)]

    def inliers(guess: _Guess) -> int:
        try:
            return sum(frame.lens.inliers for frame in solve(tried, guess, "Trying lenses"))
        except PanolocError:  # such a camera would see too little of the horizon
            return -1

    hfov_deg = max(PARAMS.tried_hfovs_deg, key=lambda hfov_deg: inliers(pinhole(hfov_deg)))
    return max((pinhole(hfov_deg, pitch_deg) for pitch_deg in PARAMS.tried_pitches_deg), key=inliers)


def _zero_if_doubtful(measured: Measured) -> Measured:
    return measured._replace(value=0.0) if abs(measured.value) < measured.sigma else measured


def _best(solved: list[_Solved], count: int) -> list[_Solved]:
    """Those with the most inliers, in their own order."""
    rows = np.argsort([-frame.pose.inliers for frame in solved], kind="stable")[:count]
    return [solved[row] for row in np.sort(rows)]


def _one_for_each_place(solved: list[_Solved]) -> list[_Solved]:
    """A vehicle that stands would otherwise repeat one frame's errors."""
    kept: list[_Solved] = []
    for frame in solved:
        if not any(is_same_place(frame.pose, earlier.pose) for earlier in kept):
            kept.append(frame)
    return kept


def _require_frames(solved: list[_Solved], tried: int) -> None:
    if len(solved) < PARAMS.least_frames:
        raise PanolocError(
            f"it cannot tell the lens: {len(solved)} of the {tried} frames tried show different places of "
            f"the map clearly, and {PARAMS.least_frames} are needed; drive farther on the map, by daylight"
        )


def _medians(solved: list[_Solved]) -> list[Measured]:
    """Of `log_focal`, `radial`, the pitch and the roll."""
    values = np.array([(*astuple(frame.lens.error), frame.pitch_deg, frame.roll_deg) for frame in solved])
    lens_sigmas = np.hypot([frame.lens.sigmas for frame in solved], LENS_WATCH.least_sigma)
    sigmas = np.column_stack([lens_sigmas, np.full((len(solved), 2), PARAMS.tilt_sigma_deg)])
    return [Measured(*robust_mean(*columns)) for columns in zip(values.T, sigmas.T, strict=True)]


def _yaw_and_scale(solved: list[_Solved]) -> tuple[Measured | None, Measured | None]:
    stated = solved[0].sample.placement or Placement()
    poses = [(frame.pose, frame.sample.moment) for frame in solved if frame.sample.moment]
    steps = Steps.among(poses, stated)
    ratio, agree = steps.consensus()
    if agree.sum() < max(PARAMS.least_steps, len(agree) / 2):
        return None, None
    scale, yaw_deg = split_ratio(ratio, float(steps.measured.real.sum()), stated.yaw_deg)
    # The steps overlap, so there are only as many independent errors as poses, and neighbours share theirs.
    misses: Array = (steps.seen / (ratio * steps.measured + 1e-9) - 1)[agree]
    independent = max(min(len(poses), int(agree.sum())) / 3, 1)
    scale_sigma, yaw_sigma_rad = np.array([misses.real.std(), misses.imag.std()]) / math.sqrt(independent)
    return Measured(yaw_deg, math.degrees(yaw_sigma_rad)), Measured(scale, abs(scale) * float(scale_sigma))
